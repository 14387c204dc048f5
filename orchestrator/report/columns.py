"""Aligns a table as plain text, whatever the terminal's width, so that ids can be copied whole.

Cells are measured by rich, but not laid out by its Table, which fits them to a console.
"""

from collections.abc import Container, Sequence

_GAP = "  "


def aligned_lines(table: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """Pads each row of cells into one line. `right_aligned` holds the positions of columns."""
    from rich.cells import cell_len  # --help need not pay for the import

    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def padded(position: int, cell: str) -> str:
        padding = " " * (widths[position] - cell_len(cell))
        return padding + cell if position in right_aligned else cell + padding

    return [_GAP.join(padded(*each) for each in enumerate(cells)).rstrip(" ") for cells in table]

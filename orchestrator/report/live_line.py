"""One line at the foot of a terminal."""

import contextlib
import os
import sys

from rich.console import Console
from rich.control import Control
from rich.segment import ControlType
from rich.table import Column, Table
from rich.text import Text


class LiveLine:
    """A status line that is redrawn only when asked, since a thread could disturb the timing."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, force_terminal=True, color_system=None)

    def show(self, text: str, aside: str) -> None:
        with contextlib.suppress(OSError):  # rich would ask standard input's terminal first
            self._console.width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        line = Table.grid(Column(ratio=1, no_wrap=True), Column(no_wrap=True), expand=True)
        line.add_row(Text(text), Text(aside and f"  {aside}"))
        drawn = "".join(part.text for part in self._console.render_lines(line)[0])
        self.wipe()
        self._console.out(drawn.rstrip(), end="", highlight=False)

    def wipe(self) -> None:
        self._console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 0)))

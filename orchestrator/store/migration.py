"""Adds to a row of an earlier version what is needed to judge it as today's rows are judged.

This is the only code that knows how earlier versions wrote their rows. It only ever adds a field,
and only in memory: `merge` and the exports pass rows on as they were stored.
"""

from typing import Any, cast

from orchestrator.protocol.row import Row

# What was stored in place of a CPU's model, and in place of a MIG slice's size.
_UNNAMED_CPUS = ("aarch64", "ARMv", "ppc64", "riscv64")
_UNNAMED_SLICE = " (MIG)"


def migrated(row: Row) -> Row:
    """Returns the row itself if it needs nothing, which spares a lazy row its full parse."""
    added: dict[str, Any] = {}
    if machine := _machine(row):
        added["environment"] = {**row["environment"], "machine": machine}
    # Rows that record neither an error nor `checked_params` are from a version that counted the
    # interpreter's check of a stand-in, such as another dtype, as a check of the row itself.
    if row["checked"] == "interpreter" and "error" not in row and "checked_params" not in row:
        added["may_be_stand_in"] = True
    return cast(Row, {**row, **added}) if added else row


def _machine(row: Row) -> str | None:
    """Says which rows are of the same hardware, where the stored name covers unlike kinds.

    A host keeps its CPU, but may give each run another slice of its GPU.
    """
    environment = row["environment"]
    if environment.get("gpu", "").endswith(_UNNAMED_SLICE):
        return f"run {row['run']}, where the MIG slice's size was not recorded"
    if environment.get("cpu", "").startswith(_UNNAMED_CPUS):
        return f"host {environment.get('host')}, where the CPU's model was not recorded"
    return None

"""Faults in how a kernel uses memory, which a right result does not rule out."""

from orchestrator.light_typing import NamedTuple

READ_OUT_OF_BOUNDS = "read_out_of_bounds"
WRITE_OUT_OF_BOUNDS = "write_out_of_bounds"
RACE = "race"


class Hazard(NamedTuple):
    kind: str  # one of the three above
    kernel: str  # the one that was launched
    file: str  # of the access, which may be in a function that the kernel calls
    line: int
    detail: str  # a clause for the user, such as "program (3, 0, 0) writes element 1020 of ..."

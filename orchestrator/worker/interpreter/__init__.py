"""Makes Triton's interpreter compute what a GPU would, and watches its accesses to memory.

`preparation` applies the `PATCHES` of the other modules, each of which mends one kind of
difference. A module's `USES` are the further private names that its patches read. Most functions
here take one of Triton's own and return its replacement. `memory_accesses` finds accesses out of
bounds, with the help of `pointers`, and races, with the help of `races`.
"""

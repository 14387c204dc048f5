"""What one row ran, in terms of the repository's files."""

from msgspec import Struct

# A file, from the top of the repository, and the qualified name of a function or method in it.
# A nested function counts as part of the one around it.
FunctionId = tuple[str, str]

LAMBDA = "<lambda>"  # stands for every lambda and generator expression outside a function


class Trace(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The files, functions and kernels that one row was seen to use. `|` joins two traces."""

    files: frozenset[str] = frozenset()  # that its process had imported
    unwatched: frozenset[str] = frozenset()  # those of them in which anything may have run
    imported_late: frozenset[str] = frozenset()  # and those that a row imported itself
    at_import: frozenset[FunctionId] = frozenset()
    ran: frozenset[FunctionId] = frozenset()  # as Python, in its set-up, its call or its checks
    traced: frozenset[FunctionId] = frozenset()  # by torch.compile
    launched: frozenset[FunctionId] = frozenset()  # Triton kernels
    # What an earlier row of the process ran at first and then no more, so its result may be cached.
    earlier: frozenset[FunctionId] = frozenset()
    packages: frozenset[str] = frozenset()  # imported from outside the repository
    libraries: frozenset[str] = frozenset()  # native ones that the project may have built
    generated: frozenset[str] = frozenset()  # imported from the tree, though git does not have them

    def __or__(self, other: "Trace") -> "Trace":
        names = self.__struct_fields__
        return Trace(**{name: getattr(self, name) | getattr(other, name) for name in names})

"""Replaces names in Triton's interpreter: either all that are asked for, or none of them."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, NoReturn

from orchestrator.authoring.context import Skip

_MODULE = "triton.runtime.interpreter"
_ABSENT = object()


class Patch(NamedTuple):
    """The replacement of one name in Triton's interpreter."""

    path: str  # in the interpreter's module, such as "InterpreterBuilder.create_dot"
    replace: Callable[[Any], Any]  # gives the new value, from the old one
    # Most names must exist. "optional" is an operation that only some versions of the language
    # have, and "new" is one that the interpreter may lack, whose old value is then None.
    presence: Literal["required", "optional", "new"] = "required"


def find(path: str) -> Any:
    """Returns what a dotted path names in the interpreter's module. Raises Skip if it is gone."""
    if (found := _look_up(path)) is _ABSENT:
        import triton

        name = path if path.startswith("triton.") else f"{_MODULE}.{path}".rstrip(".")
        raise Skip(f"Triton {triton.__version__} lacks {name}, which checking with no GPU needs")
    return found


def apply(patches: Iterable[Patch], uses: Iterable[str] = ()) -> Callable[[], None]:
    """Applies the patches, and returns the function that undoes them.

    `uses` are the names that they only read. It raises Skip, and changes nothing, if a name is
    gone.
    """
    patches = list(patches)
    for path in uses:
        find(path)
    for patch in patches:
        if patch.presence == "required":
            find(patch.path)
        elif patch.presence == "new":
            find(patch.path.rpartition(".")[0])

    replaced = []
    for patch in patches:
        old = _look_up(patch.path)
        if old is _ABSENT and patch.presence == "optional":
            continue
        parent, _, name = patch.path.rpartition(".")
        owner = find(parent)
        setattr(owner, name, patch.replace(None if old is _ABSENT else old))
        replaced.append((owner, name, old))

    def undo() -> None:
        for owner, name, old in reversed(replaced):
            if old is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, old)

    return undo


def skip_every_launch(reason: str) -> None:
    """Makes every launch raise Skip, since an unpatched interpreter's answers prove nothing."""
    from triton.runtime import KernelInterface

    def skip(*_: Any, **__: Any) -> NoReturn:
        raise Skip(reason)

    for kind in (KernelInterface, *KernelInterface.__subclasses__()):
        kind.__getitem__ = lambda *_: skip
        kind.run = skip


def _look_up(path: str) -> Any:
    try:
        found: Any = __import__(_MODULE, fromlist=["*"])
    except ImportError:
        return _ABSENT
    for name in filter(None, path.split(".")):
        found = getattr(found, name, _ABSENT)
    return found

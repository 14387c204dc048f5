"""`typing` for the modules that a start sample loads, where the real one would cost 10 ms."""

TYPE_CHECKING = False

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar, overload
else:
    from operator import itemgetter

    Any = NoReturn = Protocol = object

    class Callable:
        def __class_getitem__(cls, _signature):
            return cls

    def TypeVar(_name, bound=object):
        return bound

    def overload(function):
        return function

    class _Record(type):
        """Gives a class the fields of a named tuple.

        `collections.namedtuple` would compile code for each class, which adds up to 2 ms.
        """

        def __new__(cls, name, bases, body):
            # From Python 3.14 on, only a class can say what its annotations are.
            fields = tuple(body.get("__annotations__") or type(name, (), body).__annotations__)
            defaults = {field: body[field] for field in fields if field in body}
            getters = {field: property(itemgetter(n)) for n, field in enumerate(fields)}
            layout = {"__slots__": (), "_fields": fields, "_field_defaults": defaults}
            return super().__new__(cls, name, bases, body | getters | layout)

    class NamedTuple(tuple, metaclass=_Record):
        def __new__(cls, *given, **named):
            values = cls._field_defaults | named | dict(zip(cls._fields, given, strict=False))
            if values.keys() != {*cls._fields} or len(given) + len(named) > len(cls._fields):
                raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")
            return tuple.__new__(cls, map(values.get, cls._fields))

        def __getnewargs__(self):
            return tuple(self)

        def __repr__(self):
            return f"{type(self).__name__}(**{self._asdict()})"

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def _replace(self, **changes):
            return type(self)(**self._asdict() | changes)


__all__ = [
    "TYPE_CHECKING",
    "Any",
    "Callable",
    "NamedTuple",
    "NoReturn",
    "Protocol",
    "TypeVar",
    "overload",
]

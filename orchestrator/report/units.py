"""Quantities in the units that a person would choose."""

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_PREFIXES = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_RATE_UNITS = {"bytes": "B/s", "flops": "FLOP/s", "elements": "elem/s"}


def duration(seconds: float) -> str:
    return _scaled(seconds, _TIME_UNITS)


def size(count: float) -> str:
    return _scaled(count, _PREFIXES) + "B"


def rates(throughput: dict[str, float]) -> list[str]:
    return [
        _scaled(throughput[kind], _PREFIXES) + unit
        for kind, unit in _RATE_UNITS.items()
        if kind in throughput
    ]


def _scaled(value: float, units: tuple[tuple[float, str], ...]) -> str:
    """Formats a value to three significant digits, in the largest unit that it reaches."""
    rounded = float(f"{value:.3g}")
    scale, name = next((unit for unit in units if abs(rounded) >= unit[0]), units[-1])
    scaled = rounded / scale
    if abs(scaled) >= 100 or scaled == 0:
        return f"{scaled:.0f} {name}"
    decimals = 1 if abs(scaled) >= 10 else 2
    return f"{scaled:.{decimals}f} {name}"

"""The short keys under which builds and records are kept."""

import hashlib


def digest_of(*parts: object) -> str:
    """Hashes values by their reprs, which must therefore be the same in every process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

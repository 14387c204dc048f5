"""For the tests of what only some supported versions of torch or Triton have."""

from importlib.metadata import version

import pytest
from packaging.version import Version

AMD_LINKER = ("triton", "3.6")  # an older one may need ROCm's


def skip_outside(package, first, removed_in=None):
    found = Version(Version(version(package)).base_version)
    if found < Version(first) or (removed_in and found >= Version(removed_in)):
        pytest.skip(f"{package} {found} lacks what this needs")

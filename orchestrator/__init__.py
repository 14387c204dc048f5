"""Checked benchmarks of PyTorch and Triton kernels, from import to steady state.

These two names are the whole public Python interface.
"""

from orchestrator.authoring import Context, benchmark

__version__ = "0.1.0"
__all__ = ["Context", "benchmark"]

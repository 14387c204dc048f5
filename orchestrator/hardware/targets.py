"""The names of the GPUs that Triton can be asked to compile for.

They are those of the ptxas and LLVM in Triton 3.7, less AMD's from before gfx900. The parent keeps
its own list so that it can refuse a wrong name without starting a worker.
"""

_NVIDIA = "50 52 53 60 61 62 70 72 75 80 86 87 88 89 90 100 101 103 110 120 121"
_AMD = (
    "900 902 904 906 908 909 90a 90c 942 950 1010 1011 1012 1013 1030 1031 1032 1033 1034 1035 "
    "1036 1100 1101 1102 1103 1150 1151 1152 1153 1200 1201 1250 1251 1310"
)
TARGETS = (*(f"sm_{each}" for each in _NVIDIA.split()), *(f"gfx{each}" for each in _AMD.split()))

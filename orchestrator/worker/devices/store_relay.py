"""Run by path: posts standard input, if any, in torchrun's store, and prints what is posted.

It is a process of its own because the parent never imports torch.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1  # from linux/prctl.h: end this process when its parent ends

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    from torch.distributed import TCPStore

    store = TCPStore(sys.argv[1], int(sys.argv[2]))
    name = f"orchestrator/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
    if notice := sys.stdin.read():
        store.set(name, notice)
    print(store.get(name).decode())

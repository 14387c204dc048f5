"""offline.py STATE PORT COMMAND...: runs it beside the stand-in API, under `unshare --net`."""

import fcntl
import socket
import struct
import subprocess
import sys
from pathlib import Path

from github_server import serving

SET_INTERFACE_FLAGS, UP = 0x8914, 1

if __name__ == "__main__":
    state_file, port, *command = sys.argv[1:]
    with socket.socket() as control:  # a new namespace has only loopback, and that is down
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    with serving(Path(state_file), int(port)):
        sys.exit(subprocess.run(command).returncode)

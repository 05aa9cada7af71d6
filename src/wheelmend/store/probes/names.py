"""The names of doctor's files. Each tells which process wrote it, and when.

Indexers and lambdas go by a file's ending or by its folder. So these files end in `.probe`, and
lie loose in a channel's own folder, where they can't be taken for a project or a variant.
"""

import hashlib
import os
import re
import secrets
import socket
import time
from pathlib import Path

START = ".wheelmend-doctor-"
PROBE_FILE = re.compile(
    rf"(?P<stem>{re.escape(START)}(?P<time>\d+)-(?P<host>\w+)-(?P<pid>\d{{1,9}})-\w+)"
    r"\.[\w+%]+\.probe"
)
FIRST = "first"
"""The file that is written first and deleted last, so that it leads a sweep to all the others."""
UPLOADED = ("upload", "complete", "parts", "1+1")
"""The files that may have an open upload."""
ABANDONED_AFTER = 120
"""In seconds. No doctor lives for half as long."""


def _this_host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


def new_stem() -> str:
    """What the names of one doctor's files in one place start with."""
    return f"{START}{int(time.time())}-{_this_host()}-{os.getpid()}-{secrets.token_hex(6)}"


def file_name(stem: str, purpose: str) -> str:
    """The name of one file."""
    return f"{stem}.{purpose}.probe"


def is_abandoned(name: re.Match[str]) -> bool:
    """Whether the doctor that wrote the file has certainly ended."""
    if time.time() - int(name["time"]) > ABANDONED_AFTER:
        return True
    is_local = name["host"] == _this_host() and Path("/proc/self").exists()
    return is_local and not Path("/proc", name["pid"]).exists()

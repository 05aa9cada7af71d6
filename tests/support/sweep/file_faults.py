"""Stops this process at one of the file operations that change something in a folder."""

import os
import signal
import sys
import threading
from pathlib import Path

from tests.support.sweep.moments import Moments

_CHANGES = {f"os.{name}" for name in ("chmod", "chown", "mkdir", "remove", "rename", "rmdir")}
_WRITING = os.O_WRONLY | os.O_RDWR


def _changes_nothing(event, path):
    if event == "os.mkdir" or path.name == "lock":
        return path.exists()
    return event == "os.remove" and not path.exists()


def watch(root, log, moment=None, fault=None):
    """Appends each operation under `root` to `log`, and meets `moment` with `fault`."""
    moments, inside = Moments(), threading.local()
    noted = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_TRUNC)

    def hook(event, args):
        opens = event == "open" and args[2] & _WRITING and not isinstance(args[0], int)
        if not (opens or event in _CHANGES) or hasattr(inside, "busy"):
            return
        path = args[1] if event == "os.rename" else args[0]
        path = os.path.realpath(f"/proc/self/fd/{path}" if isinstance(path, int) else path)
        if not path.startswith(f"{root}/") or _changes_nothing(event, Path(path)):
            return
        now = moments(event.removeprefix("os."), path.removeprefix(f"{root}/"))
        os.write(noted, f"{now}\n".encode())
        if now != moment:
            return
        if fault == "kill after":
            inside.busy = True
            if opens:
                os.open(args[0], args[2])
            else:
                os.rename(*args[:2])  # noqa: PTH104
        name = "SIGKILL" if fault.startswith("kill") else fault
        os.kill(os.getpid(), signal.Signals[name])

    sys.addaudithook(hook)

"""Runs the probe, and tells how it ended and which files it loaded."""

import atexit
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# The interpreter itself may need LD_LIBRARY_PATH; it is also the way to a dependency's libraries.
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL")
_OUTPUT_SHOWN = 1500


@dataclass(frozen=True)
class Ending:
    """How the probe ended, and what it had loaded."""

    status: int | None
    """None after a hang; below zero for a signal."""
    finished: bool
    """Whether every library had been loaded by then."""
    output: str
    preloaded: frozenset[Path]
    """The files that the interpreter had loaded for itself."""
    loaded: frozenset[Path]


def load_in_child(libraries: Sequence[Path], scratch: Path, seconds: float) -> Ending:
    """Loads the libraries in a new Python process, which is killed after `seconds`."""
    reports = Path(tempfile.mkdtemp(dir=scratch))
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    environment |= {"HOME": str(reports), "TMPDIR": str(reports)}
    # glibc's log also has a library that was opened and closed again, which the maps then lack.
    environment |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(reports / "loader")}
    probe = Path(__file__).with_name("probe.py")
    with (reports / "output").open("wb") as output:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", probe, reports, *libraries],
            cwd=reports,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    atexit.register(kill)  # A process that is told to stop does not wait for this thread.
    try:
        status = child.wait(seconds)
    except subprocess.TimeoutExpired:
        status = None
    finally:
        kill()
        atexit.unregister(kill)
        child.wait()

    mapped = r"(?m)^(?:\S+ +){5}(/.*)$"
    preloaded = _paths(reports / "before", mapped)
    loaded = _paths(reports / "after", mapped)
    loaded |= _paths(reports / f"loader.{child.pid}", r"(?m)calling init: (/.*)$")
    text = _text(reports / "output")[-_OUTPUT_SHOWN:].strip()
    return Ending(status, (reports / "after").exists(), text, preloaded, loaded - preloaded)


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def _paths(report: Path, pattern: str) -> frozenset[Path]:
    return frozenset(Path(path).resolve() for path in set(re.findall(pattern, _text(report))))

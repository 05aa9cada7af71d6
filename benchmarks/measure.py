"""Times whole processes, and collects the table of results."""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import json, os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(json.dumps([time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, usage.ru_oublock * 512 / 1e6, usage.ru_utime + usage.ru_stime]))
sys.exit(os.waitstatus_to_exitcode(status))
"""  # noqa: E501


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mb: float
    written_mb: float
    cpu_seconds: float
    log: str = ""


def wheelmend(*args):
    return [Path(sys.executable).with_name("wheelmend"), *args]


def rival(*args):
    return [sys.executable, Path(__file__).with_name("rivals.py"), *args]


def measure(command, environment=None, statuses=(0,)):
    os.sync()  # Nobody pays for the previous process's writes.
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
    )
    if done.returncode not in statuses:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return Usage(*json.loads(done.stdout), log=done.stderr)


def median(usages):
    """The median time, with the highest memory and writes."""
    return Usage(
        statistics.median(usage.seconds for usage in usages),
        max(usage.peak_mb for usage in usages),
        max(usage.written_mb for usage in usages),
        statistics.median(usage.cpu_seconds for usage in usages),
    )


class Results:
    def __init__(self):
        self.rows = []
        self.seconds = {}

    def note(self, what, figure, target=""):
        self.rows.append((what, figure, target))
        print(f"| {what} | {figure} | {target} |", flush=True)

    def check(self, what, value, unit, *, at_most=None, at_least=None):
        met = value <= at_most if at_least is None else value >= at_least
        bound = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
        figure = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
        self.note(what, f"{figure} {unit}", f"{bound}{'' if met else ': MISSED'}")

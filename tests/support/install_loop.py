"""Users who go on installing torch with pip and uv, and what came of each attempt."""

import re
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, groupby

from tests.support.programs import INSTALLERS, install

OLD, NEW = "got the old wheel", "got the fixed wheel"
CAUSES = {
    "failed: sidecar missing": r"(?s)40[34].*\.metadata|\.metadata.*40[34]",
    "failed: hash mismatch": r"DO NOT MATCH THE HASHES|Hash mismatch",
}


@dataclass(frozen=True)
class Attempt:
    installer: str
    began: float
    ended: float
    outcome: str


def try_to_install(installer, index, target):
    began = time.monotonic()
    done = install(installer, target, "--index-url", index, "torch", check=False)
    ended, said = time.monotonic(), done.stdout + done.stderr
    if done.returncode:
        outcome = next((cause for cause, text in CAUSES.items() if re.search(text, said)), said)
    else:
        outcome = NEW if (target / "torch/lib/libnuma.so").exists() else OLD
    shutil.rmtree(target, ignore_errors=True)
    return Attempt(installer, began, ended, outcome)


class InstallLoop:
    """One thread for each installer, which takes `indexes` in turn. That list may grow."""

    def __init__(self, indexes, folder):
        self.indexes, self._folder, self.attempts = indexes, folder, []
        self._stopped, self._pool = threading.Event(), ThreadPoolExecutor()

    def __enter__(self):
        self._loops = [self._pool.submit(self._loop, each) for each in INSTALLERS]
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._pool.shutdown()
        for loop in self._loops:
            loop.result()

    def _loop(self, installer):
        for number in count():
            if self._stopped.wait(0.2):
                return
            index = self.indexes[number % len(self.indexes)]
            self.attempts.append(try_to_install(installer, index, self._folder / installer))

    def summary(self, since):
        """For each installer, the outcomes and each unbroken stretch of failures."""
        lines = []
        for installer in INSTALLERS:
            its = [each for each in self.attempts if each.installer == installer]
            mean = sum(each.ended - each.began for each in its) / len(its)
            tally = dict(Counter(each.outcome for each in its))
            lines.append(f"{installer}: {len(its)} installs of {mean:.1f} s each: {tally}")
            for outcome, [*stretch] in groupby(its, lambda each: each.outcome):
                began, ended = stretch[0].began - since, stretch[-1].ended - since
                lines.append(f"  {began:+6.1f} s to {ended:+6.1f} s: {len(stretch)} {outcome}")
        return "\n".join(lines)

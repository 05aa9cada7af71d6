"""Runs wheelmend, but holds it at one of its writes, as if that were slow to arrive.

`Held` starts this file as a script, in a fork. It works for any kind of store.
"""

import itertools
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path


def _hold_at(wanted, folder):
    """`wanted` is a write's number, or the end of a key. Later writes wait too."""
    from wheelmend.store.base import Store

    plain, numbers, inside = Store._writing, itertools.count(1), threading.local()

    @contextmanager
    def writing(store, key):
        is_outermost = not getattr(inside, "is_writing", False)
        with plain(store, key):
            if is_outermost:
                with (folder / "writes").open("a") as log:
                    print(store.url(key), file=log)
                if wanted == str(next(numbers)) or (not wanted.isdigit() and key.endswith(wanted)):
                    (folder / "held").touch()
                is_renewal = key.startswith("leases/") and not wanted.isdigit()
                while (folder / "held").exists() and not ((folder / "go").exists() or is_renewal):
                    time.sleep(0.005)
            inside.is_writing = True
            try:
                yield
            finally:
                inside.is_writing = not is_outermost

    Store._writing = writing


def _main(wanted, folder, settings, *argv):
    from wheelmend.cli.main import main
    from wheelmend.transaction import lease

    for name, value in (each.split("=") for each in settings.split()):
        assert hasattr(lease, name), name
        setattr(lease, name, float(value))
    _hold_at(wanted, Path(folder))
    return main(argv)


class Held:
    """`at=0` holds nothing. `times` replace those in wheelmend.transaction.lease."""

    def __init__(self, *args, at=0, **times):
        from tests.support.forks import Fork

        self._folder = tempfile.TemporaryDirectory(prefix="held-")
        self.folder = Path(self._folder.name)
        times = {"_SECONDS_BETWEEN_LOOKS": 0.05} | times
        settings = " ".join(f"{name}={value}" for name, value in times.items())
        self.process = Fork(__file__, [at, self.folder, settings, *args], program="wheelmend")

    def _until(self, condition):
        deadline = time.monotonic() + 120
        while not (condition() or self.process.poll() is not None):
            assert time.monotonic() < deadline, self.process.errors_so_far()
            time.sleep(0.005)
        return condition()

    def until_held(self):
        """False if it has ended instead."""
        return self._until((self.folder / "held").exists)

    def until_waiting(self):
        """False if it has ended instead."""
        return self._until(lambda: "Waiting for" in self.process.errors_so_far())

    @property
    def writes(self):
        """The URLs of those that it has begun."""
        log = self.folder / "writes"
        return log.read_text().splitlines() if log.exists() else []

    def go_on(self):
        (self.folder / "go").touch()

    def result(self, expect=None):
        from tests.support.programs import Result

        self.go_on()
        outputs = self.process.communicate(150)
        result = Result(self.process.returncode, *outputs)
        assert "Traceback" not in result.stderr, result.stderr
        assert expect in (None, result.status), f"exit {result.status}\n{result.stderr}"
        return result


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))

"""Two commands on one project: the first is held at a write while the second runs.

The site then equals that of the two in one order or the other, or one was refused and changed
nothing. `make pairs` holds the first at each of its writes, and `make test` takes a sample.
"""

import os
import random
import re
from contextlib import contextmanager
from dataclasses import replace
from itertools import product

import pytest

from tests.support.generated.layout import Layout
from tests.support.generated.owner import MODULE, Owner, built
from tests.support.generated.play import REFUSALS
from tests.support.generated.site import PROJECT, Site
from tests.support.held import Held
from tests.support.programs import wheelmend

IS_SWEEP = os.environ.get("WHEELMEND_PAIRS") == "all"
LAYOUT = Layout(mirror=True, sidecars=True, released="copy", names_public_url=False)
ON = f"--package {PROJECT}==1.0 --channel"
PROMOTE = f"promote --package {PROJECT}==1.0 --from test --to stable"


def commands_on(channel):
    return {
        "fix": f"repackage {ON} {channel} --recipe RECIPE_b",
        "reissue": f"repackage {ON} {channel} --recipe RECIPE_b --build-tag 1",
        "yank": f"withdraw {ON} {channel} --reason later",
        "remove": f"withdraw {ON} {channel} --reason later --remove",
        "promote": PROMOTE,
        "rollback": "rollback EARLIER",
    }


def pick(commands, names):
    return {name: commands[name] for name in names.split()}


# Each scene has a run to begin with, and the commands that can meet after it.
SCENES = {
    "fixed": (
        f"repackage {ON} test --recipe RECIPE_a",
        commands_on("test")
        | {
            "rollback last": "rollback last",
            "check": "check --fix --channel test",
            "check stable": "check --fix --channel stable",
            "refresh": f"refresh {ON} test",
        },
    ),
    "promoted": (
        PROMOTE,
        pick(commands_on("stable"), "fix reissue yank remove rollback")
        | {"cascade": "rollback EARLIER --cascade"},
    ),
    "copied in": (
        "publish DIST_0.9 --channel test",
        {
            "index": "index --channel test --no-cache",
            "publish": "publish DIST_2.0 --channel test",
            "replace": "publish DIST_1.0 --channel test --replace",
            "retire": "withdraw --channel test --keep-last 1 --remove",
        }
        | pick(commands_on("test"), "yank remove rollback"),
    ),
    "yanked": (
        f"withdraw {ON} test --reason earlier",
        pick(commands_on("test"), "reissue yank remove promote rollback")
        | {"refresh run": "refresh --run EARLIER"},
    ),
}
PAIRS = [(scene, *pair) for scene, (_, its) in SCENES.items() for pair in product(its, repeat=2)]
MIRRORS_WHEEL = "mirror/test/files/demo_pkg-1.0-py3-none-any.whl"
# Those that once went wrong, with the write at which they did.
REPORTED = {
    ("fixed", "remove", "rollback last"): ".html",
    ("fixed", "yank", "rollback last"): ".html",
    ("fixed", "check stable", "promote"): ".html",
    ("fixed", "rollback", "check"): MIRRORS_WHEEL,
    ("fixed", "check", "rollback"): "run.json",
    ("fixed", "fix", "promote"): MIRRORS_WHEEL,
    ("yanked", "yank", "reissue"): "run.json",
    ("copied in", "index", "retire"): "run.json",
}
SAMPLE = [*REPORTED, *random.Random(0).sample(PAIRS, 2)]


class Scene:
    def __init__(self, site, name):
        self.site, (first, self._commands) = site, SCENES[name]
        owner, self._names = Owner(site), {}
        owner.upload("1.0", also_released=name == "fixed")
        for line in "ab":
            fix = f'path = "{MODULE}"\nfind = "{line} = 0"\nreplace = "{line} = 1"'
            path = self._names[f"RECIPE_{line}"] = site.folder / f"{line}.toml"
            path.write_text(f'name = "{line}"\n[[fix]]\nkind = "patch-text"\n{fix}\n')
        for version in ("0.9", "1.0", "2.0"):
            path = self._names[f"DIST_{version}"] = (
                site.folder / f"demo_pkg-{version}-py3-none-any.whl"
            )
            path.write_bytes(built(path.name, ""))
        for store in site.stores if name == "copied in" else ():
            store.put(f"test/files/{(older := 'demo_pkg-0.5-py3-none-any.whl')}", built(older, ""))
        self._names["EARLIER"] = wheelmend(*self._words(first)).json["run"]
        if name == "fixed":  # So that there is something to mend: a dead link, a wrong sidecar.
            for store, key in ((s, key) for s in site.stores for key in s.files()):
                if key.startswith("stable/files/"):
                    store.delete(key)
                elif key.endswith(".metadata") and store is site.stores[-1]:
                    store.put(key, b"Name: stale\n")

    def _words(self, command):
        words = [self._names.get(word, word) for word in command.split()]
        return [*words, "--config", self.site.config, "--json"]

    def stored(self):
        """Without the upload times, which differ from one scene to the next."""
        return [
            {key: re.sub(rb'upload-time="[^"]*', b"", data) for key, data in files.items()}
            for files in self.site.stored()
        ]

    def words(self, name):
        return self._words(self._commands[name])


def _unleased(writes):
    return sum("/leases/" not in each for each in writes)


class Pair:
    def __init__(self, folder, server, scene, first, second):
        self._where, self._scene, self._names = (folder, server), scene, (first, second)
        self.writes = None
        self._outcomes = [*self._in_order(first, second), *self._in_order(second, first)]
        if first == "rollback last":  # It may have settled on its run before the other began.
            for done, site in self._in_order(second, "rollback"):
                self._outcomes.append(({*done, first} if "rollback" in done else done, site))

    @contextmanager
    def _fresh(self):
        folder, server = self._where
        layout = replace(LAYOUT, bucket=bool(server), generates=self._scene == "copied in")
        with Site(layout, folder, server) as site:
            yield Scene(site, self._scene)

    def _in_order(self, *names):
        """Yields which commands have succeeded, and the site, after each of the two."""
        done = set()
        with self._fresh() as scene:
            if names[0] == "rollback last":  # It may give the other's run up, and undo nothing.
                yield {names[0]}, scene.stored()
            for name in names:
                command = Held(*scene.words(name))
                result = command.result()
                assert result.status in (0, *REFUSALS), result.stderr
                self.writes = command.writes if self.writes is None else self.writes
                done |= set() if result.status else {name}
                yield set(done), scene.stored()

    def fault_at(self, write):
        with self._fresh() as scene:
            first = Held(*scene.words(self._names[0]), at=write, SECONDS_OF_TRUST=0)
            if not first.until_held():  # The run that was counted had to renew its lease.
                assert _unleased(first.writes) == _unleased(self.writes), f"no write {write}"
                return None
            second = Held(*scene.words(self._names[1]), SECONDS_OF_TRUST=0)
            second.until_waiting()
            results = [first.result(), second.result()]
            stored, where = scene.stored(), first.writes[write - 1 : write]
        done = {name for name, each in zip(self._names, results, strict=True) if not each.status}
        # A check that ends after its mending was rolled back finds the faults again.
        statuses = (0, *REFUSALS, *[4] * ("rollback last" in self._names))
        is_ended_well = all(each.status in statuses for each in results)
        # If `rollback last` undoes the other's run, that command may or may not hear of it.
        fits = done.issubset if "rollback last" in self._names else done.__eq__
        if is_ended_well and any(fits(ok) and stored == site for ok, site in self._outcomes):
            return None
        logs = "\n".join(f"exit {each.status}:\n{each.stderr}" for each in results)
        return f"Held at write {write}, {where}:\n{logs}"


def assert_serial(folder, server, case):
    pair = Pair(folder, server, *case)
    numbers = range(1, len(pair.writes) + 1)
    if not IS_SWEEP:
        reported = [n for n in numbers if pair.writes[n - 1].endswith(REPORTED.get(case, "?"))]
        numbers = reported[:1] or random.Random(str(case)).sample(numbers, min(2, len(numbers)))
    faults = list(filter(None, map(pair.fault_at, numbers)))
    print(f"Held at {len(numbers)} writes.")
    assert not faults, f"{len(faults)} of {len(numbers)}. {faults[0]}"


@pytest.mark.parametrize("case", PAIRS if IS_SWEEP else SAMPLE, ids=", ".join)
def test_in_folders(tmp_path, case):
    assert_serial(tmp_path, None, case)


@pytest.mark.minio
@pytest.mark.parametrize("case", [*REPORTED][: 3 if IS_SWEEP else 1], ids=", ".join)
def test_in_buckets(tmp_path, server, case):
    assert_serial(tmp_path, server, case)

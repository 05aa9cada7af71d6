"""Every fault at every moment of a run, and of its rollback. `make sweep` runs all of them."""

import os
import random
import re
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, cycle, islice, product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pytest

from tests.support.proxy import OBJECT_WRITES
from tests.support.release import STORES, metadata_of
from tests.support.sweep.sites import ANSWERS, Buckets, Folders
from tests.support.sweep.stories import STORIES, files_of, sources
from tests.support.wheels import sha256

# `all`, or how many groups of cases to draw from each story on each site.
WANTED = os.environ.get("WHEELMEND_SWEEP", "")
LOG = os.environ.get("WHEELMEND_SWEEP_LOG")
ONLY = os.environ.get("WHEELMEND_SWEEP_ONLY", "")
SHARDS = 8 if WANTED == "all" else 1
SAMPLE = None if WANTED == "all" else int(WANTED or 1)

SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]
# A kill ends the command, so it is followed once by a rerun and once by a rollback. A write is
# also killed after it took effect. `expire` refuses that request and all later ones.
THEN = ("rerun", "rollback")
STOPS = list(product(("kill", "expire"), THEN))
WRITE_FAULTS = [("lose the reply", "rerun"), *product(["kill after"], THEN)]
POLITE_STOPS = [(fault, "rerun") for fault in (*SIGNALS, "dead pipe", "SIGINT and dead pipe")]
PASSING_FAULTS = [(name, "rerun") for name in ANSWERS]


class Case(NamedTuple):
    step: str
    """`run`, or `undo` for the rollback of a finished run."""
    moment: str
    fault: str
    then: str


def request_faults(story, step, request, in_turn):
    """`in_turn` gives the polite stops one after the other."""
    is_visible = request.operation in OBJECT_WRITES and request.key.startswith("whl/")
    if step == "undo":
        faults = [("kill after", "rerun"), ("expire", "rerun"), *islice(in_turn, int(is_visible))]
        return faults * (request.is_write and story != "two wheels")
    if story == "repackage":
        polite = POLITE_STOPS if is_visible else [next(in_turn)]
        return PASSING_FAULTS + STOPS + WRITE_FAULTS * request.is_write + polite
    if story == "two parts":
        return PASSING_FAULTS + STOPS + WRITE_FAULTS * request.is_write
    if is_visible:
        return [*STOPS, *WRITE_FAULTS, *islice(in_turn, 2)]
    return [*WRITE_FAULTS, ("expire", "rerun")] * (request.is_write and story != "two wheels")


def carries_parts(request):
    """All other requests are the same for a wheel of any size, so the small wheel has them."""
    with_parts = ("UploadPart", "UploadPartCopy", "ListParts", "CompleteMultipartUpload")
    return request.operation in with_parts or "range" in request.headers


def file_faults(step, moment, in_turn):
    """To kill after any other operation is to kill before the next one."""
    kills = ["kill", "kill after"] if moment.startswith(("open", "rename")) else ["kill"]
    is_visible = "/whl/" in moment and moment.startswith(("rename", "remove"))
    signals = islice((each for each in in_turn if each[0] in SIGNALS), int(is_visible))
    return [*product(kills, THEN if step == "run" else THEN[:1]), *signals]


def grouped(cases):
    """The cases that can share a run, in a seeded order.

    Those that differ only in what follows the fault share one. So do ten faults that a retry gets
    past, if they meet different operations: a retry shifts the count of its own.
    """
    same_fault, retried = defaultdict(list), []
    for case in random.Random(0).sample(cases, len(cases)):
        if case.fault in ANSWERS:
            operation = case.moment.rpartition("#")[0]
            with_room = (group for group in retried if len(group) < 10 and operation not in group)
            if (group := next(with_room, None)) is None:
                retried.append(group := {})
            group[operation] = case
        else:
            same_fault[case.step, case.moment, case.fault].append(case)
    groups = [*same_fault.values(), *(list(group.values()) for group in retried)]
    return random.Random(0).sample(groups, len(groups))


def stale_links(seen):
    """What would fail an installer, worked out with none of wheelmend's code."""
    stale = set()
    for (store, page), (text, _) in seen.items():
        links = re.findall(rb'<a href="/(.*?)#sha256=(\w+)"(.*?)>', text) * page.endswith(".html")
        for path, digest, attributes in links:
            key = unquote(path.decode())
            wheel, sidecar = (seen.get((store, key + end), [b""])[0] for end in ("", ".metadata"))
            announced = re.search(rb'data-core-metadata="sha256=(\w+)"', attributes)
            if sha256(wheel) != digest.decode() or (
                announced
                and (sidecar, sha256(sidecar)) != (metadata_of(wheel), announced[1].decode())
            ):
                stale.add((store, page, key))
    return stale


def links_of(seen):
    """Each is a store, a page and a wheel's key."""
    return {
        (store, page, unquote(path.decode()))
        for (store, page), (text, _) in seen.items()
        if page.endswith(".html")
        for path in re.findall(rb'<a href="/(.*?\.whl)', text)
    }


def differing(seen, wanted):
    return sorted(key for key in seen.keys() | wanted.keys() if seen.get(key) != wanted.get(key))


class Sweep:
    """One story on one site. It begins with a run and a rollback that nothing disturbs."""

    def __init__(self, site, name, recovered, given):
        self.site, self.name, self.recovered = site, name, recovered
        self.files, self.flags = files_of(STORIES[name]), site.flags(STORIES[name])
        self.command = (*(given.get(word, word) for word in STORIES[name].command), *self.flags)
        if isinstance(site, Folders):  # Its survey forks, so this is what loads the modules.
            site.reset(self.files)
            run = site.warm.run(*self.command, fork=False).json["run"]
            site.warm.run("rollback", run, *self.flags, fork=False)
        site.reset(self.files)
        self.original = site.look()[0]
        result, moments = site.survey(self.command)
        self.changed = site.look()[0]
        assert differing(self.changed, self.original)
        assert not stale_links(self.changed)
        undoing = site.survey(("rollback", result.json["run"], *self.flags))[1]
        self.undone = site.look()[0]
        assert stale_links(self.undone) <= stale_links(self.original)
        for where in differing(self.undone, self.original):
            assert re.search(STORIES[name].not_put_back, " ".join(where))

        self.cases, in_turn = [], cycle(POLITE_STOPS)
        for step, surveyed in (("run", moments), ("undo", undoing)):
            for moment, request in sorted(surveyed, key=lambda each: each[0]):
                if request is None:
                    faults = file_faults(step, moment, in_turn)
                elif name != "two parts" or carries_parts(request):
                    faults = request_faults(name, step, request, in_turn)
                else:
                    continue
                self.cases += [Case(step, moment, *fault) for fault in faults]

    def run(self, cases):
        """Yields each case of a group with its outcome. A group that fails is taken apart."""
        try:
            command = self.disturb(cases)
        except AssertionError as failure:
            if len({case.moment for case in cases}) > 1:
                alone = [outcome for case in cases for outcome in self.run([case])]
                if any("FAILED" in outcome for _, outcome in alone):
                    yield from alone
                    return
            yield from ((case, f"FAILED: {failure}") for case in cases)
            return
        state, is_used_up = self.site.state(), False
        for index, case in enumerate(cases):
            if (mark := self.mark(case.step, case.then, state)) and mark.exists():
                yield case, "passed, in a state that was already recovered from"
            elif is_used_up:
                yield from self.run(cases[index:])
                return
            else:
                is_used_up = True
                try:
                    self.recover(case.step, case.then, command)
                    yield case, "passed"
                except AssertionError as failure:
                    yield case, f"FAILED: {failure}"

    def mark(self, step, then, state):
        """Many faults leave the very same state. This file tells that a way out of it works."""
        return state is not None and self.recovered / sha256(
            repr((self.name, step, then, state)).encode()
        )

    def disturb(self, cases):
        """Runs the command with these faults, and judges what it leaves. Returns the command."""
        site, command = self.site, self.command
        site.reset(self.files)
        if cases[0].step == "undo":
            command = ("rollback", site.warm.run(*command, fork=False).json["run"], *self.flags)
        result = site.disturb(command, {case.moment: case.fault for case in cases})
        seen, backups = site.look()
        self.judge_the_end(cases[0], result, seen)
        for key in {key for _, key in self.original | self.changed if key.endswith(".whl")}:
            for where in product(STORES, [key]):
                assert seen.get(where) in (self.original.get(where), self.changed.get(where)), where
            if old := self.original.get(("s3", key)):
                assert old[0] in (seen.get(("s3", key), [b""])[0], *backups), f"{key} is lost"
        return command

    def judge_the_end(self, case, result, seen):
        statuses = {"kill": -9, "SIG": 130, "expire": 8, "": 0}
        status = next(statuses[start] for start in statuses if case.fault.startswith(start))
        if status == 8 and "/history/" in case.moment and not result.status:
            status = 0  # The history is only a cache, and may be the last thing that is written.
        assert result.status == status, f"exit {result.status}\n{result.stderr}"
        if status == 0:
            assert not differing(seen, self.undone if case.step == "undo" else self.changed)
        elif status == 8:
            assert "credentials expired" in result.stderr, result.stderr
        elif status == 130:
            assert stale_links(seen) <= stale_links(self.original), result.stderr
            ends = (self.original, self.changed)
            # A file that was copied in by hand is there with no link, before and after a rollback.
            wanted = {
                link
                for link in set().union(*map(links_of, ends))
                if all(link in links_of(end) or (link[0], link[2]) not in end for end in ends)
            }
            unlisted = {link for link in wanted if (link[0], link[2]) in seen} - links_of(seen)
            assert not unlisted, f"{unlisted}\n{result.stderr}"

    def recover(self, step, then, command):
        wheelmend = partial(self.site.warm.run, fork=False)
        mark = self.mark(step, then, self.site.state())
        if mark and mark.exists():
            return
        if then == "rerun":
            wheelmend(*command)
            wanted = self.undone if step == "undo" else self.changed
            wrong = differing(self.site.look()[0], wanted)
            assert not wrong, f"after the rerun: {wrong}"
            if step == "run":
                self.recover(step, "rollback", command)
        else:
            runs = wheelmend("runs", *self.flags).json["runs"]
            assert len(runs) <= 1, "one rollback must undo it all"
            for run in runs:
                wheelmend("rollback", run["id"], *self.flags)
            seen = self.site.look()[0]
            wrong = set(differing(seen, self.original)) & set(differing(seen, self.undone))
            assert not wrong, f"after the rollback: {wrong}"
        if mark:
            mark.touch()


@pytest.fixture(scope="module")
def sweeps(request, tmp_path_factory):
    """Gives the Sweep of a story on a kind of site, and makes each only when it is asked for."""
    shared = tmp_path_factory.getbasetemp()
    recovered = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "recovered"
    recovered.mkdir(exist_ok=True)
    with ExitStack() as stack:
        given = stack.enter_context(sources(tmp_path_factory.mktemp("dist")))

        @cache
        def site(kind):
            folder = tmp_path_factory.mktemp(kind)
            if kind == "buckets":
                return stack.enter_context(Buckets(request.getfixturevalue("server"), folder))
            return stack.enter_context(Folders(folder))

        yield cache(lambda kind, story: Sweep(site(kind), story, recovered, given))


def log(line):
    print(line)
    if LOG:
        with Path(LOG).open("a") as file:
            print(time.strftime("%T"), line, file=file)


ONLY_IN_BUCKETS = ("two parts", "two wheels")
IN_BUCKETS = STORIES if WANTED else (*ONLY_IN_BUCKETS, "repackage", "promote", "remove")
IN_FOLDERS = [each for each in STORIES if each not in (ONLY_IN_BUCKETS if WANTED else IN_BUCKETS)]
PLACES = [pytest.param("buckets", story, marks=pytest.mark.minio) for story in IN_BUCKETS]
PLACES += [("folders", story) for story in IN_FOLDERS]


# Each shard is a sample of its story, so a sweep that is cut short has been everywhere.
@pytest.mark.parametrize(("kind", "story"), PLACES)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_no_fault_loses_anything(sweeps, kind, story, shard):
    sweep, title = sweeps(kind, story), f"{kind}, {story}, shard {shard + 1} of {SHARDS}:"
    wanted = [case for case in sweep.cases if re.search(ONLY, ", ".join(case))]
    groups, failures = grouped(wanted)[shard::SHARDS][:SAMPLE], []
    if ONLY and not groups:
        pytest.skip("WHEELMEND_SWEEP_ONLY matches no case of this shard")
    chosen, before = [case for group in groups for case in group], sweep.site.cpu_seconds()
    faults = dict(Counter(case.fault for case in chosen))
    log(f"{title} begins {len(chosen)} of {len(sweep.cases)} cases: {faults}")
    for case, outcome in chain.from_iterable(map(sweep.run, groups)):
        log(line := f"{title} {', '.join(case)}: {outcome}")
        failures += [line] * outcome.startswith("FAILED")
    costs = {
        name: (now - before[name]) / len(chosen) for name, now in sweep.site.cpu_seconds().items()
    }
    parts = ", ".join(f"{name} {seconds:.2f}" for name, seconds in costs.items())
    cost = f"{sum(costs.values()):.2f} CPU seconds a case ({parts})"
    log(f"{title} ends with {len(failures)} failures; {cost}")
    assert not failures, "\n".join(failures)

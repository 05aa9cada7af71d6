"""Runs commands on a generated site, and holds each to what is true of all of them."""

import json
import re
import tempfile
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tests.support.generated.crawler import version_of
from tests.support.generated.killing import Killed, killed_after_a_write_in
from tests.support.generated.owner import MODULE, Owner
from tests.support.generated.site import PROJECT, Seen, Site
from tests.support.programs import INSTALLERS, install, wheelmend
from tests.support.wheels import sha256

REFUSALS = (2, 3, 5)
_VERIFYING = ("repackage", "promote", "publish", "index", "withdraw", "rollback", "verify")
_TELLING = (MODULE, "/WHEEL", "/METADATA")


class Broken(AssertionError):
    """wheelmend broke its rule. `way` says how, in words that are the same on any site."""

    def __init__(self, way, detail):
        super().__init__(f"{way}: {detail}")
        self.way = way


def expect(condition, way, detail):
    if not condition:
        raise Broken(way, detail)


def expect_none(files, way):
    expect(not files, way, ", ".join(sorted(map(str, files))))


@dataclass(frozen=True)
class Done:
    """A command that ended with exit status 0."""

    report: dict
    log: str
    run: str | None
    """The run that it made, if that can be undone."""
    before: Seen
    after: Seen

    @property
    def wheels(self):
        return [each for each in self.report["wheels"] if each["status"] != "not-applicable"]

    @property
    def winners(self):
        """The files that, by its warnings, installers take in place of the changed ones."""
        return re.findall(r"installers take (\S+) in place of", self.log)


class Play(ExitStack):
    """A site, its owner, and the release manager who runs wheelmend."""

    def __init__(self, layout, folder, server=None):
        super().__init__()
        self.layout, self.site = layout, self.enter_context(Site(layout, folder, server))
        self.owner, self.runs, self.installers = Owner(self.site), [], INSTALLERS
        self.saved = []
        """The runs that wait for a late commit."""
        self.released = {}
        """By index and file name: the bytes that runs have put on, or taken off, stable."""
        self.owner_changes = 0
        self.owner.set_up()
        self.look_again()

    def look_again(self):
        """After the owner has changed the site."""
        self.seen, self.owner_changes = self.site.crawl(), self.owner_changes + 1
        assert not self.seen.faults, f"the owner broke the site: {sorted(self.seen.faults)}"

    def real_keys(self, files):
        return {self.site.stores[0].real_key(file.key) for file in files}

    def sharing(self, files):
        """Every link to these files, on any page and by any name."""
        keys = self.real_keys(files)
        return [file for file in self.seen.files if self.real_keys([file]) <= keys]

    def is_frozen(self, files):
        """Whether an immutable channel leads to one of these files."""
        return self.layout.immutable and any(f.channel == "stable" for f in self.sharing(files))

    def once(self, command, *args):
        """With a cache that the site file does not name, the owner purges what is listed."""
        is_verifying = command in _VERIFYING or "--fix" in args
        flags = ["--config", self.site.config, "--json", *["--cdn-wait=0"] * is_verifying]
        flags += ["--public-url", self.site.roots[0]] * self.layout.url_flag
        try:
            result = wheelmend(command, *args, *flags, expect=None)
        except Exception:
            raise Broken("traceback", traceback.format_exc()) from None
        print(f"wheelmend {command}", *args, f"-> {result.status}\n{result.stderr}")
        is_plan = "--dry-run" in args or result.json.get("state") == "planned"
        if self.layout.cache == "unnamed" and not is_plan:
            self.site.cache.purge((result.json.get("purge") or {}).get("manual", ()))
        return result

    def newest_run(self):
        return next((run["id"] for run in self.once("runs").json["runs"]), None)

    def as_advised(self, *args):
        """Runs a command, and again if it was the cache that failed it. Returns each result."""
        had_refusal, results = self.site.cache.refusals, [self.once(*args)]
        was_refused = results[0].status == 8 and had_refusal and not self.site.cache.refusals
        if was_refused or (results[0].status == 6 and self.layout.cache == "unnamed"):
            results.append(self.once(*args))
        return results

    def attempts(self, args, manner):
        """The result of each command that it takes to do this, in that manner."""
        if manner.startswith("commit "):
            return self.as_advised("commit", "--run", manner.split()[1])
        if manner.startswith("in steps"):
            return self._in_steps(args, has_new_pages=manner.endswith("between"))
        if manner.startswith("killed") and not self.layout.bucket:
            return self._killed_and_repeated(args, is_aborted=manner.endswith("aborted"))
        if manner == "after a dry run":
            self.once(*args, "--dry-run")
            expect(self.site.stored() == self.seen.stored, "a dry run wrote", args)
        self.site.cache.refusals = int(manner == "with a failed purge")
        results = self.as_advised(*args)
        self.site.cache.refusals = 0
        if manner == "twice" and not results[-1].status:
            stored, again = self.site.stored(), self.once(*args)
            expect(self.site.stored() == stored, "a rerun wrote", again.stderr)
            expect(not again.status, "a rerun failed", again.stderr)
        return results

    def save(self, *args):
        """Records a run, which changes nothing that is served."""
        result = self.once(*(["stage", *args[1:]] if args[0] == "repackage" else [*args, "--save"]))
        expect(self.site.stored() == self.seen.stored, "a saved run wrote", args)
        return result

    def states(self):
        return {run["id"]: run["state"] for run in self.once("runs", "--limit=0").json["runs"]}

    def _in_steps(self, args, has_new_pages):
        results = [self.save(*args)]
        for step in ("stage", "commit"):
            if not results[-1].status:
                if has_new_pages and step == "commit":
                    self.owner.narrow_pythons()
                    self.look_again()
                results += self.as_advised(step, "--run", results[0].json["run"])
        return results

    def _killed_and_repeated(self, args, is_aborted):
        with suppress(Killed), killed_after_a_write_in(self.site.stores[0].root):
            return self.as_advised(*args)
        print("wheelmend", *args, "was killed")
        if self.layout.cache == "unnamed":  # It has listed nothing, so the owner purges all.
            self.site.cache.kept.clear()
        if is_aborted:
            self.once("abort", "last")
        return self.as_advised(*args)

    def command(self, *args, is_sound, manner=""):
        """Returns a Done, or None after a refusal, which a sound command must not meet."""
        results, before = self.attempts(args, manner), self.seen
        last = results[-1]
        if last.status:
            expect(last.status in REFUSALS, f"exit status {last.status}", last.stderr)
            expect(self.site.stored() == before.stored, "a refusal wrote", last.stderr)
            expect(not (is_sound and self.layout.is_described), "refused", last.stderr)
            return None
        self.seen = self.site.crawl()
        if faults := self.seen.faults - before.faults:
            raise Broken(*min(faults, key=_cause_first))
        run = next((each.json["run"] for each in results if each.json.get("undo")), None)
        is_changed = self.seen.files != before.files
        if is_changed and not run and manner.startswith("killed"):  # It could not report its run.
            run = self.newest_run()
        expect(run or not is_changed, "a change with no run", last.stdout)
        self._expect_true_records()
        self._note_releases(before, "--overwrite-release" in args or args[0] == "rollback")
        return Done(last.json, "".join(each.stderr for each in results), run, before, self.seen)

    def _expect_true_records(self):
        """Each wheel that a recipe changed has a record of its bytes, and no other file has."""
        for files in self.seen.stored if self.layout.provenance else ():
            for key in (key for key in files if key.endswith(".wheelmend")):
                digest = json.loads(files[key])["subject"][0]["digest"]["sha256"]
                wheel = files.get(key.removesuffix(".wheelmend"), b"")
                expect(digest == sha256(wheel), "a record is of other bytes", key)
            wheels = (f for f in self.seen.files if f.is_wheel and f.data)
            for file in (f for f in wheels if re.search(rb"(?m)^[ab] = 1", f.member(MODULE))):
                keys = {f"{key}.wheelmend" for key in self.real_keys([file])}
                expect(keys <= files.keys(), "a record is missing", file)

    def expect_reproducible(self, done):
        """A stranger who has the source gets the same wheel, and sees the member that changed."""
        sources = {sha256(file.data): file for file in done.before.files if file.is_wheel}
        fixed = {each["key"] for each in done.wheels if each["status"] == "fixed"}
        for file in sorted((f for f in self.seen.files if f.key in fixed), key=str)[:1]:
            [key] = self.real_keys([file])
            steps = json.loads(self.seen.stored[0][f"{key}.wheelmend"])["predicate"]["steps"]
            if source := sources.get(steps[-1]["source"]["digest"]["sha256"]):
                (copy := self.site.folder / source.name).write_bytes(source.data)
                url = f"{self.site.roots[0].rstrip('/')}/{quote(key)}"
                result = wheelmend("reproduce", url, "--original", copy, expect=None)
                expect(not result.status, "not reproduced", result.stdout + result.stderr)
                is_changed = source.member(MODULE) != file.member(MODULE)
                expect(
                    MODULE in result.stdout or not is_changed, "a change is hidden", result.stdout
                )

    def _note_releases(self, before, has_consent):
        def on_stable(seen):
            return {((f.index, f.name), f.data) for f in seen.files if f.channel == "stable"}

        old, new = on_stable(before), on_stable(self.seen)
        for name, data in new - old if self.layout.immutable and not has_consent else ():
            is_same = data in self.released.get(name, [data])
            expect(is_same, "other bytes took a released name", name)
        for name, data in old ^ new:
            self.released.setdefault(name, set()).add(data)

    def has_free_released_names(self, version):
        """Whether stable has released a file of that version, and no longer lists it."""
        gone = self.released.keys() - {(f.index, f.name) for f in self.seen.files}
        return self.layout.immutable and any(version_of(n).public == version for _, n in gone)

    def installed(self, index, requirement, installers):
        """The file that each installer takes from that index, or None where it finds none."""
        return [self._installed(each, index, requirement) for each in installers]

    def _installed(self, installer, index, requirement):
        with tempfile.TemporaryDirectory(dir=self.site.folder) as target:
            flags = ("--index-url", f"{self.site.url}/{index}/", "--only-binary", ":all:")
            done = install(installer, target, *flags, requirement, check=False)
            failure = re.search(r"(?i)hash.*match|\b404\b|inconsistent", done.stderr)
            expect(not failure, f"{installer} fails", done.stderr)
            if done.returncode:
                # Any other failure says nothing about what the index offers.
                assert re.search("No matching distribution|No solution found", done.stderr), done
                return None
            got = [
                next(Path(target).glob(f"**/{end.lstrip('/')}")).read_bytes() for end in _TELLING
            ]
        listed = (file for file in self.seen.files if file.index == index and file.is_wheel)
        return next(file for file in listed if list(map(file.member, _TELLING)) == got)

    def expect_installs(self, done, indexes, or_else=()):
        """Installers get the wheels of the report, or what it warned of. Returns what they got."""
        reported, got, pins = {each["key"]: each["sha256"] for each in done.wheels}, [], {}
        for file in sorted((f for f in self.seen.files if f.key in reported), key=str):
            expect(reported[file.key] in (None, sha256(file.data)), "wrong report", file)
            if file.index in indexes and file.is_wheel and "-win_" not in file.name:
                pins.setdefault((file.index, file.project, file.version), []).append(file.name)
        for (index, project, version), names in pins.items():
            # pip is slow, and one index is enough to show where it differs from uv.
            installers = [each for each in self.installers if each == "uv" or index == min(pins)[0]]
            for file in self.installed(index, f"{project}==={version}", installers):
                is_right = file and file.name in (*names, *done.winners, *or_else)
                expect(is_right, "another file is installed", f"{file}, and not {names}")
                got.append(file)
        return got

    def expect_rest_unchanged(self, done, version, touched, project=PROJECT):
        """Only links to the `touched` files change, and only links of that version are new."""
        keys = self.real_keys(touched)
        lost, new = done.before.files - done.after.files, done.after.files - done.before.files
        expect_none([f for f in lost if not self.real_keys([f]) <= keys], "another link changed")
        strays = [f for f in new if (f.project, f.version.public) != (project, version)]
        expect_none(strays, "another link is new")

    def expect_release_kept(self, done):
        """Without consent, an immutable channel keeps its bytes."""
        kept = {(file.index, file.name, file.data) for file in done.after.files}
        released = (f for f in done.before.files if f.channel == "stable" and self.layout.immutable)
        expect_none(
            [f for f in released if (f.index, f.name, f.data) not in kept], "a release broke"
        )


def _cause_first(fault):
    """A fault of the primary also shows as a difference from other hosts."""
    return fault[0] in ("stale cache", "stores disagree"), fault

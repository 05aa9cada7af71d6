"""What happens to a release. Each step knows when it is sound, and what it promises.

Both are worked out from what the crawler saw before it, and from the manual.
"""

from dataclasses import dataclass, replace
from types import SimpleNamespace

from tests.support.generated.crawler import RECENTLY
from tests.support.generated.layout import CHANNELS
from tests.support.generated.owner import MODULE, built
from tests.support.generated.play import Done, expect, expect_none
from tests.support.generated.site import NEWCOMER, PROJECT
from tests.support.generated.values import Value, one_of

REASON = 'It says "<b>no</b>" & stops'
_TRAVELLING = {"python": "requires-python", "provenance": "provenance", "uploaded": "upload time"}
MISHAPS = ("with a failed purge", "killed", "killed and aborted")
_MANNERS = (
    "in steps",
    "in steps, with new pages between",
    "twice",
    "after a dry run",
    *MISHAPS[:2],
    *["saved"] * 3,
)


@dataclass
class PastRun:
    step: Value
    done: Done
    version: str
    owner_changes: int
    is_undone: bool = False


def remember(play, step, done, version):
    if done.run and done.run not in (each.done.run for each in play.runs):
        play.runs.append(PastRun(step, done, version, play.owner_changes))


def _recipe(play, fix):
    (path := play.site.folder / "recipe.toml").write_text(f'name = "x"\n[[fix]]\n{fix}\n')
    return path


def _build_tag(file):
    tag = file.name.split("-")[2] if file.is_wheel else ""
    return int(tag) if tag.isdigit() else 0


def _bytes_of(files):
    return {(file.index, file.data) for file in files}


def _is_behind_a_symlink(play, files):
    """The manual says that such a wheel is not overwritten."""
    other_names = {file.key for file in play.sharing(files)} - {file.key for file in files}
    return play.layout.released == "symlink" and bool(other_names)


class Upload(Value):
    """The owner builds a version, or rebuilds it under the same names."""

    version: str = one_of("1.1", "1.0", "1.2", odds=0.5)

    def play(self, play):
        layout = play.layout
        names = {
            n for v in layout.variant_names for n in play.owner.filenames(PROJECT, self.version, v)
        }
        released = [f for f in play.seen.files if f.channel == "stable" and f.name in names]
        own_folders = tuple(f"{layout.folder('test', each)}/" for each in layout.variant_names)
        if not any(key.startswith(own_folders) for key in play.real_keys(released)):
            play.owner.upload(self.version)
            play.look_again()


class Reindex(Value):
    """The owner's generator writes a channel's pages anew, and keeps no yank."""

    channel: str = one_of(*CHANNELS)

    def play(self, play):
        for index in play.layout.all_indexes(self.channel):
            play.owner.edit(index, lambda links: [replace(each, yanked=None) for each in links])
        play.look_again()


class OnARelease(Value):
    channel: str = one_of(*CHANNELS, odds=0.3)
    version: str = one_of("1.1", "1.0", "1.0", "1.0", "1.2", odds=0.5)
    variant: str = one_of("", "cpu", "cu130")
    manner: str = one_of("", *_MANNERS, odds=0.5)

    def selected(self, play):
        return play.seen.wheels(self.indexes(play), self.version)

    def indexes(self, play):
        return play.layout.indexes(self.channel, self.variant)

    def run(self, play, command, *flags, is_sound):
        variant = ["--variant", self.variant] if self.variant and play.layout.variants else []
        channel = "--from" if command == "promote" else "--channel"
        selection = (channel, self.channel, "--package", f"{PROJECT}=={self.version}", *variant)
        touched = self.selected(play)
        if self.manner == "saved":
            if not (result := play.save(command, *selection, *flags)).status:
                play.once("stage", "--run", result.json["run"])
                play.saved.append((self, result.json["run"], play.seen))
            return None
        is_sound = is_sound and bool(touched)
        if self.channel == "stable" or command == "promote" or play.is_frozen(touched):
            is_sound = is_sound and not play.has_free_released_names(self.version)
        if self.manner.startswith("commit"):
            is_sound = is_sound and self.manner.endswith("untouched")
        done = play.command(command, *selection, *flags, is_sound=is_sound, manner=self.manner)
        if done:
            remember(play, self, done, self.version)
            play.expect_rest_unchanged(done, self.version, touched)
            if "--overwrite-release" not in flags:
                play.expect_release_kept(done)
        return done


class _Patch(OnARelease):
    line: str = one_of("a", "b", odds=0.5)

    def patch(self, play, *flags, is_sound):
        fix = f'kind = "patch-text"\npath = "{MODULE}"\n'
        fix += f'find = "{self.line} = 0"\nreplace = "{self.line} = 1"'
        flags = ("--recipe", _recipe(play, fix), *flags)
        if done := self.run(play, "repackage", *flags, is_sound=is_sound):
            got = play.expect_installs(done, self.indexes(play))
            if "in place of" not in done.log:
                self._expect_the_fix(play, got)
            if play.layout.provenance:
                play.expect_reproducible(done)
        return done

    def _expect_the_fix(self, play, installed):
        """Beyond its own report: what wins has the fix, and is of the newest build."""
        families = {}
        for file in sorted(self.selected(play), key=_build_tag):
            families.setdefault((file.index, file.version, "-win_" in file.name), []).append(file)
        for family in families.values():
            offered = [file for file in family if file.link.yanked is None] or family
            got = [f for f in installed if f in family] or offered[-1:]
            fixed = f"{self.line} = 1".encode()
            expect_none([f for f in got if fixed not in f.member(MODULE)], "the fix is missing")
            if not _build_tag(family[0]):
                newest = family[0].member(MODULE).splitlines()[0]
                older = [f for f in got if f.member(MODULE).splitlines()[0] != newest]
                expect_none(older, "a rebuild is hidden")


class Fix(_Patch):
    """In place."""

    consent: bool = one_of(False, True, odds=0.4)

    def play(self, play):
        wheels = self.selected(play)
        is_allowed = self.consent or not play.is_frozen(wheels)
        is_sound = is_allowed and not _is_behind_a_symlink(play, wheels)
        if done := self.patch(play, *["--overwrite-release"] * self.consent, is_sound=is_sound):
            changed = done.after.files - done.before.files
            backdated = [file for file in changed if file.link.uploaded not in (None, RECENTLY)]
            expect_none(backdated, "new bytes have the old upload time")


class Reissue(_Patch):
    """Under the next build tag, or again under the first."""

    first_tag: bool = one_of(False, True)

    def play(self, play):
        on_site = [f for f in play.seen.files if f.is_wheel and f.version.public == self.version]
        highest = max(map(_build_tag, on_site), default=0)
        tag = 1 if self.first_tag else highest + 1
        if done := self.patch(play, "--build-tag", tag, is_sound=tag > highest):
            expect_none(done.before.files - done.after.files, "an original changed")


class Relabel(OnARelease):
    def play(self, play):
        if play.layout.variants == "labelled":  # There a label is the name of a variant.
            return
        recipe = _recipe(play, 'kind = "relabel"\nlocal = "x"')
        on_site = (file for file in play.seen.files if file.version.public == self.version)
        is_first = not any(file.version.local for file in on_site)
        if done := self.run(play, "repackage", "--recipe", recipe, is_sound=is_first):
            play.expect_installs(done, self.indexes(play))
            expect_none(done.before.files - done.after.files, "an original changed")
            wheels = self.selected(play)
            bare = {f.index for f in wheels} - {f.index for f in wheels if f.version.local}
            expect_none(bare, "an index lacks the new wheel")


class Add(Value):
    """`repackage --wheel` of a wheel of a new project."""

    channel: str = one_of(*CHANNELS)

    def play(self, play):
        name, variant = f"{NEWCOMER}-1.0-py3-none-any.whl", play.layout.variant_names[0]
        (path := play.site.folder / name).write_bytes(built(name, "build = 0\n"))
        fix = f'kind = "patch-text"\npath = "{MODULE}"\nfind = "a = 0"\nreplace = "a = 1"'
        flags = ("--wheel", path, "--channel", self.channel, "--recipe", _recipe(play, fix))
        is_new = not any(key.endswith(name) for key in play.seen.stored[0])
        flags += ("--variant", variant) if variant else ()
        if done := play.command("repackage", *flags, is_sound=is_new and play.layout.names_wheels):
            remember(play, self, done, "1.0")
            play.expect_rest_unchanged(done, "1.0", [], NEWCOMER)
            indexes = play.layout.indexes(self.channel, variant)
            listing = {file.index for file in done.after.files if file.name == name}
            expect_none(set(indexes) - listing, "an index lacks the new wheel")
            play.expect_installs(done, indexes)


class _OfAnyFile(OnARelease):
    sdists: bool = one_of(False, True, odds=0.4)

    def selected(self, play):
        """A list of variants goes with the wheels that it describes."""
        wheels = super().selected(play)
        endings = (".tar.gz",) * self.sdists
        listing = {(f.index, f.version) for f in wheels if f.name.endswith("-cu130.whl")}
        return wheels + [
            file
            for file in sorted(play.seen.files, key=str)
            if file.index in self.indexes(play) and file.project == PROJECT
            if (file.name.endswith(endings) and file.version.public == self.version)
            or (file.name.endswith(".json") and (file.index, file.version) in listing)
        ]

    def run(self, play, command, *flags, is_sound):
        return super().run(play, command, *flags, *["--sdists"] * self.sdists, is_sound=is_sound)


class Promote(_OfAnyFile):
    @property
    def is_possible(self):
        return self.channel == "test"

    def play(self, play):
        layout, wheels = play.layout, self.selected(play)
        targets = layout.indexes("stable", self.variant)
        there = {(f.index, f.name): f for f in play.seen.files}

        def counterpart(file):
            return file.index.replace("test", "stable"), file.name

        is_listed = any(counterpart(file) in there for file in wheels)
        if is_listed and layout.released == "link" and not layout.is_described:
            return  # Those links seem to lead to another host, so the wheel rightly gets its own.
        is_free = all(there.get(counterpart(f), f).data == f.data for f in wheels)
        has_place = layout.names_wheels or {f.index for f in play.seen.files} >= set(targets)
        is_sound = is_free and has_place
        if not (done := self.run(play, "promote", "--to", "stable", is_sound=is_sound)):
            return
        expect_none(done.before.files - done.after.files, "an original changed")
        play.expect_installs(done, targets)
        if not self.manner.startswith("commit"):
            self._expect_lost_fixes_named(play, done, wheels)
        now = {(f.index, f.name): f for f in play.seen.files}
        for file in (f for f in wheels if f.link.yanked is None or not _build_tag(f)):
            copy = now.get(counterpart(file))
            expect(copy and copy.data == file.data, "a wheel stayed behind", file)
            # A saved run takes along what the link said at its plan, and `index` may add to that.
            is_new = counterpart(file) not in there
            is_told = is_new and not (layout.generates and self.manner.startswith("commit"))
            for said, name in _TRAVELLING.items() if is_told else ():
                is_kept = getattr(file.link, said) in (None, getattr(copy.link, said))
                expect(is_kept, f"a link lost its {name}", copy)

    def _expect_lost_fixes_named(self, play, done, wheels):
        if any(_build_tag(file) or file.version.local == "x" for file in wheels):
            return
        fixes = [p for p in play.runs if isinstance(p.step, Fix) and not p.is_undone]
        lost = [
            past.done.run
            for past in fixes
            for file in wheels
            if file.key in {each["key"] for each in past.done.wheels if each["status"] == "fixed"}
            if f"{past.step.line} = 0".encode() in file.member(MODULE)
        ]
        is_named = "to an earlier build" in done.log
        expect(is_named or not lost, "a lost fix goes out in silence", lost)
        expect(
            not is_named or any(isinstance(p.step, _Patch) for p in play.runs),
            "a false alarm",
            done.log,
        )


class Yank(_OfAnyFile):
    def play(self, play):
        keys = {file.key for file in self.selected(play)}
        if not (done := self.run(play, "withdraw", "--reason", REASON, is_sound=True)):
            return
        links = [file for file in done.after.files if file.key in keys]
        expect_none([file for file in links if file.link.yanked != REASON], "a link is not yanked")
        expect(len(done.before.files) == len(done.after.files), "a link is gone", done.log)
        for file in play.installed(self.indexes(play)[-1], PROJECT, play.installers):
            expect(not file or file.key not in keys, "a yanked file is installed", file)


class Remove(_OfAnyFile):
    consent: bool = one_of(False, True, odds=0.4)

    def play(self, play):
        wheels = self.selected(play)
        is_allowed = self.consent or not play.is_frozen(wheels)
        flags = ("--reason", REASON, "--remove", *["--overwrite-release"] * self.consent)
        is_sound = is_allowed and not _is_behind_a_symlink(play, wheels)
        if self.run(play, "withdraw", *flags, is_sound=is_sound):
            expect_none(self.selected(play), "a removed wheel is still listed")
            held = [f for f in wheels if any(f.key in files for files in play.seen.stored)]
            expect_none(held, "a removed wheel is still there")
            installers = [each for each in play.installers if each == "uv"]
            got = play.installed(self.indexes(play)[-1], f"{PROJECT}=={self.version}", installers)
            expect_none(list(filter(None, got)), "a removed wheel is installed")


def files_differing(these, those, may_gain):
    """With `generate = true`, the links of another program's pages may be completed."""
    if may_gain:
        these, those = (
            {(f.index, f.key, hash(f.data), f.link.yanked) for f in its} for its in (these, those)
        )
    return these ^ those


class Rollback(Value):
    """Of the newest run, or of the one that many runs before it."""

    back: int = one_of(0, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, odds=0.55)
    cascade: bool = one_of(False, True, odds=0.4)
    by_id: bool = one_of(False, True, odds=0.5)
    manner: str = one_of("", "after a dry run", *MISHAPS, odds=0.6)

    def play(self, play):
        if not play.runs:
            return
        past = play.runs[position := (-1 - self.back) % len(play.runs)]
        later = [p for p in play.runs[position + 1 :] if p.version == past.version]

        def release(seen):
            return {file for file in seen.files if file.version.public == past.version}

        is_in_force = not past.is_undone and release(play.seen) == release(past.done.after)
        is_untouched = is_in_force and play.seen.stored == past.done.after.stored
        is_last = play.newest_run() == past.done.run
        name = "last" if is_last and not self.by_id else past.done.run
        is_sound = is_in_force and all(p.is_undone or isinstance(p.step, Rollback) for p in later)
        command = ("rollback", name, *["--cascade"] * self.cascade)
        if not (done := play.command(*command, is_sound=is_sound, manner=self.manner)):
            return
        states = play.states()
        for each in play.runs:
            each.is_undone = states[each.done.run] == "rolled-back"
        self._expect_later_runs_respected(past, later, done)
        if self.cascade and isinstance(past.step, _Patch):
            self._expect_the_fix_gone(play, past)
        if isinstance(past.step, Rollback):
            expect("redoes" in done.log, "a run is redone in silence", done.log)
        if self.manner != "killed and aborted":  # That splits it between two runs.
            remember(play, self, done, past.version)
        others = (done.before.files ^ done.after.files) - release(done.before) - release(done.after)
        expect_none(others, "another link changed")
        self._expect_installs(play, done)
        if is_sound:
            now, then = release(play.seen), release(past.done.before)
            may_gain = play.layout.generates and not is_untouched
            expect_none(files_differing(now, then, may_gain), "not rolled back")
        for now, then in zip(play.seen.stored, past.done.before.stored, strict=True):
            differing = [key for key in now.keys() | then.keys() if now.get(key) != then.get(key)]
            if self.manner == "killed and aborted":  # Two runs may put links in another order.
                differing = [key for key in differing if "/index." not in key]
            expect_none(differing if is_untouched and is_sound else [], "not back byte for byte")

    def _expect_the_fix_gone(self, play, past):
        others = (each.step for each in play.runs if each is not past)
        if not any(isinstance(each, _Patch) and each.line == past.step.line for each in others):
            ours = (f for f in play.seen.files if f.is_wheel and f.project == PROJECT)
            fixed = [f for f in ours if f"{past.step.line} = 1".encode() in f.member(MODULE)]
            expect_none(fixed, "a cascade left the fix")

    def _expect_later_runs_respected(self, past, later, done):
        def offered(seen):
            return {(f.index, f.name) for f in seen.files if f.link.yanked is None}

        def build(file):
            return file.index, file.member(MODULE).splitlines()[0], "-win_" in file.name

        for each in (each for each in later if not each.is_undone):
            before, after = each.done.before, each.done.after
            if isinstance(each.step, Yank | Remove):
                withdrawn = offered(before) - offered(after) - offered(done.before)
                expect_none(withdrawn & offered(done.after), "a withdrawn file is back")
            elif isinstance(each.step, Reissue | Relabel) and isinstance(past.step, Promote):
                left = (after.files - before.files) & done.after.files
                gone = {build(f) for f in done.before.files - done.after.files if f.is_wheel}
                expect_none([f for f in left if build(f) in gone], "a reissue outlives its release")

    def _expect_installs(self, play, done):
        """Where only a yank has changed, a reissue may go on winning, or pip may pass one over."""
        changed = done.after.files - done.before.files
        is_yank = _bytes_of(changed) <= _bytes_of(done.before.files)
        reissues = [file.name for file in done.after.files if is_yank and _build_tag(file)]
        if "to other channels stays as it is" in done.log:  # It warns of that channel's reissue.
            folders = {each["key"].rpartition("/")[0] for each in done.wheels}
            theirs = (f for f in done.after.files if f.key.rpartition("/")[0] not in folders)
            reissues += [file.name for file in theirs if _build_tag(file)]
        yanked = {file.index for file in changed if is_yank and file.link.yanked is not None}
        offered = [f.name for f in done.after.files if f.index in yanked and f.link.yanked is None]
        play.expect_installs(done, {file.index for file in changed}, or_else=reissues + offered)


class Late(Value):
    """Commits the oldest saved run. If that succeeds, its step's promises hold for today's site."""

    def play(self, play):
        if not play.saved:
            return
        step, run, then = play.saved.pop(0)
        old, now = (
            {(f.index, "-win_" in f.name, f.is_wheel, f.version) for f in each}
            for each in (
                step.selected(SimpleNamespace(seen=then, layout=play.layout)),
                step.selected(play),
            )
        )
        if play.states()[run] == "planned" and now <= old:  # It takes in no new kind of file.
            is_untouched = then.stored == play.seen.stored
            replace(step, manner=f"commit {run}{' untouched' * is_untouched}").play(play)


class Repeat(Value):
    """An ended run is refreshed or committed again, which must override no later run."""

    back: int = one_of(0, 1, 1, 2, 2, 3, 4, 5, odds=0.9)
    command: str = one_of("refresh", "commit", odds=0.5)

    def play(self, play):
        past = play.runs[(-1 - self.back) % len(play.runs)] if play.runs else None
        if past and past.owner_changes == play.owner_changes:
            play.as_advised(self.command, "--run", past.done.run)
            expect(play.site.stored() == play.seen.stored, "an ended run wrote", past.step)


class Look(Value):
    """On a sound site, these commands find nothing, and change no link."""

    command: str = one_of("check", "check --fix", "check --fix", "verify", "refresh", odds=0.8)
    channel: str = one_of(*CHANNELS, odds=0.3)

    def play(self, play):
        wheels = [f for f in play.seen.files if f.channel == self.channel and f.is_wheel]
        if not (versions := [f.version.public for f in wheels if f.project == PROJECT]):
            return
        flags = ["--package", f"{PROJECT}=={min(versions)}"]
        flags = ["--waive", "reissue-stale"] if self.command.startswith("check") else flags
        result = play.once(*self.command.split(), "--channel", self.channel, *flags)
        before, play.seen = play.seen, play.site.crawl()
        may_gain = play.layout.generates and self.command in ("check --fix", "refresh")
        expect_none(
            files_differing(before.files, play.seen.files, may_gain), "a sound site changed"
        )
        expect_none(play.seen.faults, "a sound site changed")
        expect(not (result.status and play.layout.is_described), "a false alarm", result.stdout)

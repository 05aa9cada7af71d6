"""The steps of an owner who needs no other uploader, page generator or clean-up script."""

from tests.support.generated.layout import CHANNELS
from tests.support.generated.owner import built
from tests.support.generated.play import expect, expect_none
from tests.support.generated.site import PROJECT
from tests.support.generated.steps import MISHAPS, remember
from tests.support.generated.values import Value, one_of
from tests.support.own_index import Upstream, file_of
from tests.support.two_channels import installed

_MANNERS = ("in steps", "twice", "after a dry run", *MISHAPS[:2])


def _build(play, version, variant):
    """By file name. No two builds are equal."""
    text = f"build = 'own {len(play.runs)} {play.owner_changes}'\n"
    return {name: built(name, text) for name in play.owner.filenames(PROJECT, version, variant)}


def _offered(seen):
    return {(f.index, f.name) for f in seen.files if f.link.yanked is None}


class Publish(Value):
    channel: str = one_of(*CHANNELS, odds=0.3)
    version: str = one_of("1.2", "1.1", "1.0", odds=0.5)
    replaces: bool = one_of(False, True, odds=0.5)
    manner: str = one_of("", *_MANNERS, odds=0.5)

    def play(self, play):
        layout, variant = play.layout, play.layout.variant_names[0]
        files, indexes = _build(play, self.version, variant), layout.indexes(self.channel, variant)
        (folder := play.site.folder / f"dist-{len(list(play.site.folder.iterdir()))}").mkdir()
        for name, data in files.items():
            (folder / name).write_bytes(data)
        flags = ["--channel", self.channel, *["--variant", variant] * bool(variant)]
        flags += ["--replace"] * self.replaces
        is_new = not any(key.rpartition("/")[2] in files for key in play.seen.stored[0])
        is_sound = is_new and layout.names_wheels and not play.has_free_released_names(self.version)
        touched = [file for file in play.seen.files if file.name in files]
        if done := play.command("publish", folder, *flags, is_sound=is_sound, manner=self.manner):
            remember(play, self, done, self.version)
            play.expect_rest_unchanged(done, self.version, touched)
            play.expect_release_kept(done)
            listed = {(file.index, file.name): file.data for file in done.after.files}
            for index, (name, data) in ((i, each) for i in indexes for each in files.items()):
                expect(listed.get((index, name)) == data, "an index lacks the new wheel", name)
            play.expect_installs(done, indexes)


class CopyIn(Value):
    """The owner copies a new version into the primary by hand, and runs `index`."""

    manner: str = one_of("", *_MANNERS, odds=0.5)

    def play(self, play):
        layout, variant = play.layout, play.layout.variant_names[0]
        if not (layout.generates and layout.is_described):
            return
        files = _build(play, "0.5", variant)
        for name, data in files.items():
            for store in play.site.stores:
                store.put(f"{layout.folder('test', variant)}/{name}", data)
        play.look_again()
        if self.manner == "twice":
            _replace_and_roll_back(play, variant, files)
        if done := play.command("index", "--channel", "test", is_sound=True, manner=self.manner):
            before, after = (
                {(f.index, f.name, f.data) for f in s.files} for s in (done.before, done.after)
            )
            expect_none(before - after, "a link is gone")
            expect_none(_offered(done.before) - _offered(done.after), "another link changed")
            changed = done.before.files ^ done.after.files
            expect_none([f for f in changed if f.channel != "test"], "another channel changed")
            [index] = layout.indexes("test", variant)
            listed = {name for its, name in _offered(done.after) if its == index} & files.keys()
            expect(listed == (set() if layout.shared_folder else set(files)), "wrong files", listed)
            withdrawn = {f.name for f in done.before.files if f.link.yanked is not None}
            back = _offered(done.after) - _offered(done.before)
            expect_none([name for _, name in back if name in withdrawn], "a withdrawn file is back")
            if listed:
                expect(
                    all(play.installed(index, f"{PROJECT}==0.5", play.installers)),
                    "not there",
                    index,
                )
            if self.manner == "after a dry run" and done.run:
                play.command("rollback", done.run, is_sound=True)
                expect(play.seen.stored == done.before.stored, "not back byte for byte", done.run)
                play.command("rollback", "last", is_sound=True)
                expect_none(play.seen.files ^ done.after.files, "not rolled back")
            play.look_again()


def _replace_and_roll_back(play, variant, names):
    """Files that had no link are to have none again."""
    (folder := play.site.folder / f"dist-{len(list(play.site.folder.iterdir()))}").mkdir()
    for name in names:
        (folder / name).write_bytes(built(name, "build = 'other'\n"))
    flags = ["--channel", "test", *["--variant", variant] * bool(variant), "--replace"]
    if (done := play.command("publish", folder, *flags, is_sound=False)) and done.run:
        play.command("rollback", done.run, is_sound=True)
        expect_none(play.seen.files ^ done.before.files, "not rolled back")


class Retire(Value):
    """One version goes, unless it is spared."""

    channel: str = one_of(*CHANNELS, odds=0.3)
    version: str = one_of("1.0", "1.1", odds=0.3)
    manner: str = one_of("", *_MANNERS, odds=0.5)

    def play(self, play):
        ours = [f for f in play.seen.files if f.channel == self.channel and f.project == PROJECT]
        touched = [f for f in ours if f.version.public == self.version]
        flags = ("--channel", self.channel, "--package", f"{PROJECT}=={self.version}.*", "--remove")
        is_sound = bool(ours) and not (play.layout.immutable and self.channel == "stable")
        if not (done := play.command("withdraw", *flags, is_sound=is_sound, manner=self.manner)):
            return
        remember(play, self, done, self.version)
        play.expect_rest_unchanged(done, self.version, touched)
        lost = done.before.files - done.after.files
        expect_none([f for f in lost if f.channel != self.channel], "another channel lost a file")
        for index in play.layout.indexes(self.channel):
            offered = [f for f in ours if f.index == index and f.link.yanked is None]
            newest = max((f.version for f in offered), default=None)
            expect_none([f for f in lost & set(offered) if f.version == newest], "the newest went")
        shared = any(f.channel != self.channel for f in play.sharing(touched))
        has_newer = {
            f.index for f in ours if f.version.public > self.version and f.link.yanked is None
        }
        if not shared and has_newer >= {f.index for f in touched} and play.layout.is_described:
            expect_none(done.after.files & set(touched), "a removed wheel is still listed")


class Vendor(Value):
    """A dependency is linked to, copied and yanked. In no order is it on offer afterwards."""

    order: str = one_of(
        "link copy yank undo",
        *("link yank copy", "link save yank commit", "save link commit yank"),
        odds=0.75,
    )
    promotes: bool = one_of(False, True, odds=0.5)

    def play(self, play):
        layout, variant = play.layout, play.layout.variant_names[0]
        is_held = layout.shared_folder and self.promotes  # So no links to it are taken.
        if is_held or not (layout.names_wheels and layout.is_described):
            return
        with Upstream() as upstream:
            upstream.add(file_of("dep 0.9"), (dep := file_of("dep 1.0")))
            (path := play.site.folder / dep[0]).write_bytes(dep[1])
            self._act(play, upstream, path, ["--variant", variant] * bool(variant))
            url = f"{play.site.url}/{layout.indexes('stable', variant)[0]}/"
            got = installed(url, play.site.folder, "dep") if play.installers else {"dep-0.9"}
            expect(got == {"dep-0.9"}, "a withdrawn file is back", got)

    def _act(self, play, upstream, path, variant):
        stable, copied = ["--channel", "stable", *variant], None
        copy = ["publish", path, *stable]
        if self.promotes:
            play.command("publish", path, "--channel", "test", *variant, is_sound=True)
            copy = ["promote", "--from=test", "--to=stable", "--package=dep==1.0", *variant]
        for action in self.order.split():
            if action == "link":
                source = ["--from-index", upstream.index, "--links-only", "--package=dep"]
                play.command("publish", *source, *stable, is_sound=True)
            elif action == "yank":
                play.command("withdraw", "--package=dep==1.0", "--reason=x", *stable, is_sound=True)
            elif action == "copy":
                copied = play.command(*copy, is_sound=True).run
            elif action == "save":
                copied = play.save(*copy).json["run"]
                play.once("stage", "--run", copied)
            elif copied:
                command = ["rollback", copied] if action == "undo" else ["commit", "--run", copied]
                play.command(*command, is_sound=False)

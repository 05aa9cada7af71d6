"""Steps that damage the site, for `check` to find and to mend."""

from dataclasses import replace

from tests.support.generated.layout import CHANNELS
from tests.support.generated.owner import built
from tests.support.generated.pages import TYPES, Link
from tests.support.generated.play import expect, expect_none
from tests.support.generated.steps import MISHAPS, files_differing
from tests.support.generated.values import Value, one_of
from tests.support.wheels import sha256


def _on_one_page(play, file, change):
    """The last store's, in the last encoding. `change` gives the links in place of the file's."""

    def edited(links):
        return [
            new
            for each in links
            for new in (change(each) if each.filename == file.name else [each])
        ]

    encodings = list(play.layout.page_names)[-1:]
    play.owner.edit(file.index, edited, stores=play.site.stores[-1:], encodings=encodings)


def _wrong_hash(play, file):
    _on_one_page(play, file, lambda link: [replace(link, sha256="0" * 64 if link.sha256 else None)])


def _second_link(play, file):
    """To another file of the same name."""
    folder, data = file.key.rpartition("/")[0], built(file.name, "build = -1\n")
    for store in play.site.stores:
        store.put(f"{folder}/old/{file.name}", data)

    def with_second(link):
        url = "/old/".join(link.url.rsplit("/", 1))
        return [link, Link(link.filename, url, sha256(data), size=len(data))]

    _on_one_page(play, file, with_second)


def _lost_link(play, file):
    _on_one_page(play, file, lambda link: [])


def _half_yank(play, file):
    _on_one_page(play, file, lambda link: [replace(link, yanked=link.yanked or "broken")])


def _lost_file(play, file):
    for store in play.site.stores:
        store.delete(file.key)


def _lost_sidecar(play, file):
    play.site.stores[0].delete(f"{file.key}.metadata")


def _stale_mirror(play, file):
    for store in play.site.stores[1:]:
        store.put(file.key, built(file.name, "build = -1\n"))


def _new_mirror(play, file):
    for store in play.site.stores[1:]:
        for key in store.files():
            store.delete(key)


DAMAGE = {
    each.__name__.strip("_").replace("_", " "): each
    for each in (
        _wrong_hash,
        _second_link,
        _lost_link,
        _half_yank,
        _lost_file,
        _lost_sidecar,
        _stale_mirror,
        _new_mirror,
    )
}


def _put_back(play, sound):
    # In a folder, equal bytes get a new ETag, so a saved run may rightly be refused.
    play.saved = [(step, run, replace(then, stored=())) for step, run, then in play.saved]
    for store, files in zip(play.site.stores, sound.stored, strict=True):
        now = store.files()
        for key in now.keys() - files.keys():
            store.delete(key)
        for key in (key for key, data in files.items() if now.get(key) != data):
            store.put(key, files[key], TYPES.get(key[-4:]))
    play.site.cache.kept.clear()
    play.look_again()


class Mend(Value):
    """Damage that the crawler can't see, as a lost link that no other page has, is put back."""

    damage: str = one_of(*DAMAGE, odds=0.9)
    to_sdist: bool = one_of(False, True)
    by_refresh: bool = one_of(False, True, odds=0.5)
    manner: str = one_of("", *MISHAPS[:2], odds=0.5)

    @property
    def is_possible(self):
        return not self.by_refresh or self.damage in ("wrong hash", "lost sidecar")

    def play(self, play):
        sound, site = play.seen, play.site
        on_test = (f for f in sound.files if f.index in play.layout.indexes("test"))
        fitting = [f for f in on_test if f.version.public == "1.1" and f.is_wheel != self.to_sdist]
        fitting = [file for file in fitting if not file.name.endswith(".json")]
        has_symlinks = play.layout.alias or play.layout.released == "symlink"
        is_beyond_repair = has_symlinks and self.damage == "new mirror"
        if is_beyond_repair or not (fitting and play.layout.is_described):
            return
        file = min(fitting, key=str)
        DAMAGE[self.damage](play, file)
        site.cache.kept.clear()
        if (damaged := site.crawl()).faults:
            play.seen, play.owner_changes = damaged, play.owner_changes + 1
            if self._is_mended(play, sound, file):
                return
        _put_back(play, sound)

    def _is_mended(self, play, sound, file):
        channels = [
            each for each in CHANNELS if any(f.channel == each and f.is_wheel for f in sound.files)
        ]
        checks = [("check", "--channel", each, "--waive", "reissue-stale") for each in channels]
        expect(play.once(*checks[0]).status == 4, "check saw nothing", sorted(play.seen.faults))
        if self.damage == "second link":
            return False  # Only the owner knows which file is meant.
        commands = [(*check, "--fix") for check in checks]
        if self.by_refresh and file.is_wheel:
            commands = [("refresh", "--channel", "test", "--package", f"{file.project}==1.1")]
        results = [play.attempts(command, self.manner)[-1] for command in commands]
        play.seen = play.site.crawl()
        may_be_misread = self.damage == "lost file" and not play.layout.names_wheels
        if may_be_misread and "but the store holds" in results[0].stdout:
            return False
        for result in results:
            expect(not result.status, "not mended", result.stdout)
        expect_none(play.seen.faults, "left unmended with exit status 0")
        may_differ = self.damage in ("lost file", "half yank")
        then, now = (
            {f for f in each.files if not (may_differ and f.name == file.name)}
            for each in (sound, play.seen)
        )
        changed = files_differing(then, now, may_gain=play.layout.generates)
        expect_none(changed, "mended into another site")
        return True


class Unmount(Value):
    """A wheel is served from a disk that wheelmend does not see, and `check --fix` is run."""

    def play(self, play):
        sound, site = play.seen, play.site
        wheels = sound.wheels(play.layout.indexes("test"), "1.1")
        if not (wheels and play.layout.names_public_url):
            return
        for store, origin in zip(site.stores, site.origins, strict=True):
            origin.elsewhere = {wheels[0].key: wheels[0].data}
            store.delete(wheels[0].key)
        play.as_advised("check", "--channel", "test", "--fix")
        left = {str(file) for file in site.crawl().files}
        expect_none({str(file) for file in sound.files} - left, "a working link is gone")
        for origin in site.origins:
            origin.elsewhere = {}
        _put_back(play, sound)

"""What a release lacks, or has changed, compared with the one before it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.index.project import Project
from wheelmend.installers.choice import runs_on
from wheelmend.installers.machines import ANY, in_order, own_python, platforms_of
from wheelmend.installers.question import GapError, parsed
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.installing.offers import Offers
from wheelmend.site.channel import Location
from wheelmend.site.file_name import wheel_name
from wheelmend.spelling import some
from wheelmend.threads import in_parallel
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.variant import TOP_LEVEL

_Note = tuple[str, str, str, str]
"""A check, what it is about, the words that say so, and the variant."""


def on_offer(offers: Offers, pages: Project, project: str) -> list[Location]:
    """The project's wheels that the channel lists and has not yanked, each with its variant."""
    reader, channel, found = offers.reader, offers.channel, set[tuple[str, str]]()
    for page in (each for each in pages.each_page() if each.store == reader.primary):
        for place in (each for each in pages.places[page.key] if each.channel is channel):
            links = (e for e in page.by_project.get(project, ()) if e.entry.yanked is None)
            found |= {(place.variant, link.key) for link in links if link.key}
    owners = ((reader.variant_of(key, channel, on), key) for on, key in found if wheel_name(key))
    return [Location(channel.name, *each) for each in sorted({(v, k) for v, k in owners if v})]


def release_before(wheels: Iterable[Location], version: Version) -> Version | None:
    """A final release is compared with a final one, if there is any."""
    earlier = {Version(each) for each in {at.file.version.public for at in wheels}}
    earlier = {each for each in earlier if each < version}
    alike = {each for each in earlier if version.is_prerelease or not each.is_prerelease}
    return max(alike or earlier, default=None)


@dataclass(frozen=True)
class Comparison:
    """Two releases of one project. Neither may be empty."""

    offers: Offers
    old: Sequence[Location]
    new: Sequence[Location]
    size_of: Callable[[Location], int | None]

    def findings(self) -> list[Finding]:
        """One for all the variants that share it."""
        variants = defaultdict[tuple[str, str, str], list[str]](list)
        for check, about, words, variant in (*self._losses(), *self._changes()):
            variants[check, about, words].append(variant)
        reader, (project, version) = self.offers.reader, self.new[0].file.release
        where = reader.url(reader.primary, self.new[0].key)
        found = []
        for (check, about, words), its in variants.items():
            named = sorted(set(its) - {TOP_LEVEL, about})
            on = f" on {some(named, 20)}" if named else ""
            message = f"unlike {self.old[0].file.version.public}, {project} {version}{on} {words}"
            names = (project, f"{project}-{version}", about, *its)
            found.append(Finding(check, Severity.WARNING, where, message, names))
        return found

    def _losses(self) -> Iterator[_Note]:
        old, new = _by_variant(self.old), _by_variant(self.new)
        everywhere = self.offers.channel.settings.top_level_everywhere
        for variant, platforms in old.items():
            if not (left := new.get(variant) or (new.get(TOP_LEVEL) if everywhere else None)):
                yield "variant-lost", variant, f"has no wheel for the variant {variant}", variant
                continue
            lost = defaultdict[str, list[str]](list)
            for platform, wheels in platforms.items():
                if not (there := [*left.get(platform, ()), *left.get(ANY, ())]):
                    # A pure release that gains compiled wheels has given up no platform by name.
                    which = "pure wheel" if platform == ANY else f"wheel for {platform}"
                    check = "python-lost" if platform == ANY else "platform-lost"
                    yield check, platform, f"has no {which}", variant
                for python in _pythons_lost(wheels, there) if there else ():
                    lost[python].append(platform)
            for python in in_order(lost):
                words = f"has no wheel for Python {python} on {', '.join(lost[python])}"
                yield "python-lost", python, words, variant

    def _changes(self) -> Iterator[_Note]:
        def place(at: Location) -> tuple[object, ...]:
            name = at.name
            return at.variant, frozenset(platforms_of(name)), name.label, name.interpreter

        old = {place(at): at for at in sorted(self.old, key=lambda at: at.name.build_order)}
        new = {place(at): at for at in sorted(self.new, key=lambda at: at.name.build_order)}
        pairs = {key: (old[key], at) for key, at in new.items() if key in old}
        # A platform's wheels have one set of requirements, whatever their Python.
        one_each = {key[:3]: pair for key, pair in pairs.items()}
        for notes in in_parallel(lambda pair: self._requirements(*pair), one_each.values()):
            yield from notes
        grown = list(filter(None, in_parallel(lambda pair: self._size(*pair), pairs.values())))
        for is_larger in (True, False):
            if alike := [(ratio, at) for ratio, at in grown if (ratio > 1) == is_larger]:
                ratio, at = (max if is_larger else min)(alike, key=lambda each: each[0])
                words = f"has {len(alike):,} of its wheels {'larger' if is_larger else 'smaller'} "
                words += f"by more than half: {at.filename} is {ratio:.2f} times its old size"
                yield from (("size-changed", at.filename, words, e.variant) for _, e in alike)

    def _size(self, old: Location, new: Location) -> tuple[float, Location] | None:
        before, after = self.size_of(old), self.size_of(new)
        return (
            (after / before, new) if before and after and abs(after - before) > before / 2 else None
        )

    def _requirements(self, old: Location, new: Location) -> list[_Note]:
        with suppress(GapError):
            before, after = (self._required_by(each) for each in (old, new))
            return [
                ("requirements-changed", name, _in_words(before[name], after[name]), new.variant)
                for name in sorted(before.keys() | after.keys())
                if before[name] != after[name]
            ]
        return []

    def _required_by(self, at: Location) -> defaultdict[str, set[str]]:
        """By project, without those of extras."""
        fields = MetadataFields.parse(self.offers.metadata_of_listed(at))
        found = defaultdict[str, set[str]](set)
        for each in filter(None, map(parsed, fields.values("Requires-Dist"))):
            if "extra" not in str(each.marker):
                name = canonicalize_name(each.name)
                marker = f"; {each.marker}" if each.marker else ""
                found[name].add(f"{name}{' @ URL' if each.url else each.specifier}{marker}")
        return found


def _by_variant(wheels: Iterable[Location]) -> dict[str, dict[str, list[Location]]]:
    """Then by platform."""
    found: dict[str, dict[str, list[Location]]] = {}
    for at in wheels:
        for platform in sorted(platforms_of(at.name)):
            found.setdefault(at.variant, {}).setdefault(platform, []).append(at)
    return found


def _pythons_lost(old: Sequence[Location], new: Sequence[Location]) -> Iterator[str]:
    for python in set(filter(None, (own_python(each.name) for each in old))):
        if python[0].isdigit():
            is_kept = any(runs_on(each.name, python) for each in new)
        else:
            is_kept = any(own_python(each.name) in (None, python) for each in new)
        yield from [python] * (not is_kept)


def _in_words(before: set[str], after: set[str]) -> str:
    was, now = (" and ".join(sorted(each)) for each in (before - after, after - before))
    if was and now:
        return f"requires {now} in place of {was}"
    return f"requires {now}" if now else f"does not require {was}"

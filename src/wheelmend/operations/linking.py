"""Lists files of other hosts, and copies none: `--links-only`, and a new variant's dependencies."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmend.errors import ConflictError, UsageError, WheelmendError
from wheelmend.index.entry import Entry
from wheelmend.index.goal import FileState, Yank
from wheelmend.index.links import url_as_key
from wheelmend.index.locate import variants_to_get
from wheelmend.index.other_index import files_on
from wheelmend.index.page import PageError
from wheelmend.index.read import Reader
from wheelmend.index.selection import Selections, projects_in, spelled
from wheelmend.index.state import Linked
from wheelmend.installers.question import Candidate, GapError, parsed
from wheelmend.operations import listing
from wheelmend.operations.installing.offers import Draft, Offers
from wheelmend.operations.planning import Operation
from wheelmend.operations.used_names import removal_of
from wheelmend.site.channel import Channel, Location
from wheelmend.site.file_name import file_name, project_of, wheel_name
from wheelmend.spelling import counted, some
from wheelmend.store.http import shown
from wheelmend.transaction.changes import Change
from wheelmend.transaction.history import History
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.status import Status
from wheelmend.wheel.variant import TOP_LEVEL

_BEFORE_ALL_OTHERS = -1


def _listing(reader: Reader, channel: Channel, variants: Sequence[str], entry: Entry) -> Change:
    """A link that is there already says what the others are to say."""
    places = [Location(channel.name, each, url_as_key(entry.url) or "") for each in variants]
    there = [[k for page in reader.own_pages(at) for k in page.links_called(at)] for at in places]
    for link in (link for its in there for link in its if link.file_key):
        entry, places = link.entry, [replace(at, key=link.file_key) for at in places]
        break
    pages, links = listing.as_published(reader, places, entry, _BEFORE_ALL_OTHERS)
    before = FileState(True, sha256=entry.sha256)
    change = Change(places[0], Status.WOULD_FIX, before, None, links, pages, size=entry.size)
    if all(there):
        return replace(change, status=Status.ALREADY_FIXED, reason="it is listed already")
    return replace(change, notes=(f"list it, on {urlsplit(change.key).netloc}",))


class LinksOnly(Operation):
    """Lists another index's files on our pages. It takes nothing away, and changes no hash."""

    name = "publish"

    def __init__(self, index: str, selections: Selections, target: Channel) -> None:
        self._index, self._selections, self._target = index, selections, target

    def command(self) -> dict[str, Any]:
        return {"links-to": shown(self._index), "selection": spelled(self._selections)}

    def plan(self, reader: Reader, history: History) -> list[Change]:
        site, typed = reader.site, self._selections[0].variants
        history.read_settled(projects := projects_in(self._selections))
        self._refuse_our_own(reader, projects)
        named = {each.package for each in self._selections if each.version}
        changes, left_out = list[Change](), defaultdict[str, list[str]](list)
        for entry in files_on(site, self._index, self._selections):
            if not _can_be_linked(reader, entry):
                left_out["whose URL does not end in its name"].append(entry.filename)
                continue
            if not all(map(_is_whole_digest, entry.hashes.items())):  # uv would drop the page.
                left_out["whose hash is malformed"].append(entry.filename)
                continue
            variants = variants_to_get(reader, self._target, typed or [TOP_LEVEL], entry.filename)
            at = Location(self._target.name, TOP_LEVEL, entry.filename)
            places = () if at.file.project in named else (replace(at, variant=v) for v in variants)
            removed = {each.variant for each in places if removal_of(history, each)}
            if removed:
                left_out["that a run took off these pages"].append(entry.filename)
            if variants := [each for each in variants if each not in removed]:
                change = _listing(reader, self._target, variants, entry)
                if _has_another_hash(change, entry):
                    left_out["whose hash has changed since it was listed"].append(entry.filename)
                changes.append(_with_new_yank(reader, change, entry))
        for why, names in left_out.items():
            site.reporter.warn(f"Passing over {counted(len(names), 'file')} {why}: {some(names)}.")
        if any(urlsplit(url).username for url in site.full_urls.values()):
            site.reporter.warn("The links get no password, so users need their own for that host.")
        return changes

    def _refuse_our_own(self, reader: Reader, projects: Iterable[str]) -> None:
        for project in sorted(projects):
            if held := reader.any_file(self._target, project):
                raise ConflictError(
                    f"The {self._target.name} channel holds files of {project}, such as {held}, "
                    "and another index's files of that name could take their place.",
                    "Leave --links-only out, to copy the versions that you trust.",
                )


def _is_whole_digest(stated: tuple[str, str]) -> bool:
    name, digest = stated
    is_known = name in hashlib.algorithms_guaranteed
    return not is_known or len(digest) == 2 * hashlib.new(name).digest_size


def _can_be_linked(reader: Reader, entry: Entry) -> bool:
    """Raises UsageError for a link that could be listed only with a secret, or is our own."""
    if urlsplit(reader.site.full_urls[entry.url]).query:
        raise UsageError(
            f"The link to {entry.url} has a query, which may be a signature or a token.",
            "Leave --links-only out, to copy the files.",
        )
    if reader.hosts.follow(reader.primary, "", "", entry.url):
        raise UsageError(
            f"{entry.url} counts as a file of this site.",
            "`wheelmend promote` lists such a file on another channel. If it is not one, name the "
            "site's own address with --public-url.",
        )
    return (url_as_key(entry.url) or "").rpartition("/")[2] == entry.filename


def _has_another_hash(change: Change, upstream: Entry) -> bool:
    return len({change.before.sha256, upstream.sha256} - {None}) > 1


def _with_new_yank(reader: Reader, change: Change, upstream: Entry) -> Change:
    """A yank that the other index has gained is copied. One that it has lifted stays."""
    pages = reader.pages(change.pages.keys if change.pages else ())
    links = (link for page in pages for link in page.links_to(change.key))
    if upstream.yanked is None or all(link.entry.yanked is not None for link in links):
        return change
    if change.needs_run:
        reader.site.reporter.warn(f"{change.key} is yanked there. The next run copies that yank.")
        return change
    notes = ("yank, as the other index has",)
    return replace(
        change, status=Status.WOULD_FIX, links=Yank(upstream.yanked), notes=notes, reason=""
    )


def dependency_links(
    reader: Reader,
    history: History,
    wheels: Iterable[tuple[Change, list[Requirement]]],
    planned: Sequence[Change],
) -> list[Change]:
    """For wheels that are new to a variant: the pages of links that they need, and it lacks."""
    wanted = defaultdict[tuple[str, str, str, str], list[Requirement]](list)
    for change, requirements in wheels:
        at, source = change.location, change.made_from
        if source and not _is_listed(reader, at.channel, at.variant, at.file.project):
            wanted[source.channel, source.variant, at.channel, at.variant] += requirements
    coming = {(each.location.variant, each.location.file.project) for each in planned}
    by_key: dict[tuple[str, str], tuple[Entry, list[str]]] = {}
    for (channel, source_variant, target, variant), requirements in wanted.items():
        offers = Offers(reader, reader.site.channel(channel), Draft(), keep=True)
        for project in _needed(offers, source_variant, requirements):
            is_there = (variant, project) in coming or _is_listed(reader, target, variant, project)
            if not (is_there or reader.any_file(reader.site.channel(target), project)):
                for key, entry in _only_links(reader, offers.channel, source_variant, project):
                    if not removal_of(history, Location(target, variant, entry.filename)):
                        by_key.setdefault((target, key), (entry, []))[1].append(variant)
    return [
        _listing(reader, reader.site.channel(target), list(dict.fromkeys(variants)), entry)
        for (target, _), (entry, variants) in by_key.items()
    ]


def _links(reader: Reader, channel: Channel, variant: str, project: str) -> Linked:
    pages = reader.pages(channel.own_pages(variant, project=project))
    return [(page, link) for page in pages for link in page.by_project.get(project, ())]


def _is_listed(reader: Reader, channel: str, variant: str, project: str) -> bool:
    """A page that can't be read is left alone."""
    with suppress(PageError):
        keys = reader.site.channel(channel).own_pages(variant, project=project)
        pages = reader.pages(keys)
        return any(project_of(k.entry.filename) == project for p in pages for k in p.each_link())
    return True


def _only_links(
    reader: Reader, channel: Channel, variant: str, project: str
) -> list[tuple[str, Entry]]:
    """Its links to other hosts, if it has no others. JSON's come first, as they say more."""
    links = sorted(_links(reader, channel, variant, project), key=lambda e: e[1].entry.size is None)
    if any(link.key for _, link in links):
        return []
    return [
        (link.file_key, replace(link.entry, url=page.url_of(link)))
        for page, link in links
        if link.file_key and file_name(link.file_key)
    ]


def _needed(offers: Offers, variant: str, requirements: list[Requirement]) -> Iterator[str]:
    """The projects that these lead to on any system, through each one's newest fitting wheel."""
    seen, waiting = set[tuple[str, str]](), list(requirements)
    for requirement in waiting:  # It grows.
        project, extras = canonicalize_name(requirement.name), ("", *requirement.extras)
        if seen >= (asked := {(project, extra) for extra in extras}):
            continue
        seen |= asked
        with suppress(GapError, WheelmendError):  # The gate tells of what is missing then.
            files = offers.files(variant, project)
            yield project
            if newest := _newest(files, requirement):
                lines = MetadataFields.parse(offers.metadata(newest)).values("Requires-Dist")
                waiting += (e for e in map(parsed, lines) if e and _is_asked_for(e, extras))


def _newest(files: Iterable[Candidate], requirement: Requirement) -> Candidate | None:
    named = {name.parsed_version: e for e in files if (name := wheel_name(e.filename))}
    fitting = max(requirement.specifier.filter(named), default=None)
    return named[fitting] if fitting else None


def _is_asked_for(requirement: Requirement, extras: Sequence[str]) -> bool:
    named = re.findall(r"""extra == ["'](.*?)["']""", str(requirement.marker))
    return not named or not set(map(canonicalize_name, extras)).isdisjoint(named)

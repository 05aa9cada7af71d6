"""Reads another index, as an installer does, and selects files on it."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote, unquote, urljoin, urlsplit

from msgspec.structs import replace as changed

from wheelmend.errors import NoMatchError, StoreError, UsageError, wrong_download
from wheelmend.index.encodings import read_page
from wheelmend.index.entry import Entry
from wheelmend.index.links import Hosts
from wheelmend.index.outside import is_url, open_outside
from wheelmend.index.page import Page, PageError
from wheelmend.index.selection import Selection, Selections
from wheelmend.installers.choice import outranking
from wheelmend.site.channel import Location
from wheelmend.site.file_name import file_name
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.store import http
from wheelmend.threads import in_parallel

_MOST_VERSIONS_NAMED = 12


def without_secrets(site: Site, url: str) -> str:
    """The URL as it may be shown and stored. `open_outside` still knows the whole one."""
    site.full_urls[clean := http.shown(url)] = url
    return clean


def index_as_typed(text: str) -> str:
    """With a slash at its end. Raises UsageError if it is no index's URL."""
    with suppress(ValueError):
        parts = urlsplit(text.strip())
        if is_url(text.strip()) and parts.hostname and parts.port != 0:
            path = parts.path.removesuffix("index.html").rstrip("/")
            return parts._replace(path=f"{path}/", fragment="").geturl()
    raise UsageError(  # It does not repeat the text, which may hold a password.
        "--from-index is no HTTP or HTTPS URL.",
        "Give it as you would to pip's --index-url, such as https://example.org/simple.",
    )


def files_on(site: Site, index: str, selections: Selections) -> list[Entry]:
    """The selected files, with absolute URLs. A selection with no version has all of them."""
    found = in_parallel(lambda each: _selected(site, index, each), selections, workers=8)
    return list({each.filename: each for its in found for each in its}.values())


def _page(index: str, project: str) -> tuple[Page, str]:
    parts = urlsplit(index)
    url = parts._replace(path=f"{parts.path}{quote(project)}/").geturl()
    try:
        data, base = http.index_page(url)
        page = read_page(project, data, "", Hosts())
    except NoMatchError as error:
        remedy = (
            "Check --package, and that --from-index is what pip's --index-url would be. A login "
            "goes into ~/.netrc."
        )
        raise NoMatchError(f"That index has no page for {project}: {error.cause}", remedy) from None
    except PageError:
        raise StoreError(
            f"{http.shown(url)} is no page of an index, in HTML or JSON.", "Check --from-index."
        ) from None
    return page, urljoin(base, page.base)


def _selected(site: Site, index: str, selection: Selection) -> list[Entry]:
    page, base = _page(index, selection.package)
    files: list[tuple[Location, Entry]] = []
    unusable = []
    for entry in (link.entry for link in page.each_link()):
        name, url = file_name(entry.filename), _absolute(index, base, entry.url)
        if name and url and name.project == selection.package and "/" not in entry.filename:
            files.append((Location("", "", entry.filename), _cleaned(site, entry, url, base)))
        elif entry.filename and (not selection.version or selection.version in entry.filename):
            unusable.append(entry.filename)
    if unusable:
        site.reporter.note(
            f"Passing over {counted(len(unusable), 'link')} of {selection.package} to something "
            f"other than its wheels and sdists over HTTP, such as {unusable[0][:255]}."
        )
    if chosen := [entry for at, entry in files if _has(selection, at)]:
        return chosen
    versions = sorted({at.file.version for at, _ in files}, reverse=True)[:_MOST_VERSIONS_NAMED]
    raise NoMatchError(
        f"No file at {http.shown(base)} matches {selection.package} {selection.version}".strip()
        + f". The newest versions there are: {', '.join(map(str, versions)) or 'none'}.",
        "Check --package, --version, --python, --platform and --exclude.",
    )


def _has(selection: Selection, at: Location) -> bool:
    if at.file.kind == "signature" or not (at.is_wheel or selection.sdists):
        return False
    is_version = not selection.version or selection.has_version(at.file.version)
    fits = selection.has_python(at) and selection.has_platform(at)
    return is_version and fits and not selection.leaves_out(at)


def _absolute(index: str, base: str, url: str) -> str | None:
    """A password that was typed with the index goes to that very server, and to no other."""
    with suppress(ValueError):
        ours, theirs = urlsplit(index), urlsplit(urljoin(base, url))
        if (theirs.scheme, theirs.netloc) == (ours.scheme, ours.netloc.rpartition("@")[2]):
            theirs = theirs._replace(netloc=ours.netloc)
        return theirs.geturl() if is_url(theirs.geturl()) and theirs.hostname else None
    return None


def _cleaned(site: Site, entry: Entry, url: str, base: str) -> Entry:
    provenance = None
    with suppress(ValueError):
        provenance = entry.provenance and urljoin(http.shown(base), entry.provenance)
    is_public = provenance and is_url(provenance) and provenance == http.shown(provenance)
    hashes = {name: its for name, its in entry.hashes.items() if re.fullmatch("[0-9a-f]+", its)}
    return changed(
        entry,
        url=without_secrets(site, url),
        hashes={"sha256": hashes["sha256"]} if "sha256" in hashes else hashes,
        provenance=provenance if is_public else None,
    )


def sha256_of_entry(site: Site, entry: Entry) -> str | None:
    """The hash to hold a file to. One of another algorithm is checked now, by reading the file."""
    known = [name for name in entry.hashes if name in hashlib.algorithms_guaranteed]
    known = [name for name in known if not name.startswith("shake")]
    if entry.sha256 or not known:
        if not entry.sha256:
            site.reporter.warn(f"{entry.url} has no published hash to check it against.")
        return entry.sha256
    source, (name, *_) = open_outside(site, entry.url), known
    theirs, ours = hashlib.new(name), hashlib.sha256()
    for chunk in source.stream(0, source.size):
        theirs.update(chunk)
        ours.update(chunk)
    if theirs.hexdigest() != entry.hashes[name]:
        raise wrong_download(entry.url, f"{name}={entry.hashes[name]}", theirs.hexdigest())
    return ours.hexdigest()


def as_named_wheels(site: Site, index: str, selections: Selections) -> Iterable[Selection]:
    """One selection for each wheel that installers take there, which names it by URL and hash."""
    for selection in selections:
        entries = files_on(site, index, [selection])
        for entry in (each for each in entries if not outranking(each, entries)):
            url, sha256 = entry.url, sha256_of_entry(site, entry)
            if unquote(url.rpartition("/")[2]) != entry.filename:  # Only JSON can say so.
                site.full_urls[url := f"{url}/{quote(entry.filename)}"] = site.full_urls[entry.url]
            yield replace(selection, wheel=url + f"#sha256={sha256}" * bool(sha256))

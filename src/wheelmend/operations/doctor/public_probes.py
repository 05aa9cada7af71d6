"""The probes of what users reach. They fetch pages, but no wheel, so no cache takes one in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from posixpath import commonpath
from urllib.parse import quote, urljoin

from wheelmend.errors import NoMatchError, StoreError
from wheelmend.index.encodings import read_page
from wheelmend.index.links import Hosts, page_url
from wheelmend.index.page import Link, Page
from wheelmend.index.purge import cdns_of
from wheelmend.index.verify import LONGEST_DEFAULT_WAIT
from wheelmend.site.channel import Channel
from wheelmend.site.site import Site
from wheelmend.store import http
from wheelmend.store.base import Revision
from wheelmend.store.cdn import Cdn
from wheelmend.store.probes.names import FIRST
from wheelmend.store.probes.place import Place
from wheelmend.store.probes.results import Concern, Results
from wheelmend.wheel.limits import MIB

_LARGEST_PAGE = MIB // 2
_MOST_PAGES = 4
_SIGNS_OF_A_CACHE = ("Age", "Via", "X-Cache", "CF-Cache-Status")


@dataclass(frozen=True)
class Example:
    """A page of a channel, and a link on it to one of the site's wheels."""

    page: Page
    link: Link


def _example(site: Site, channel: Channel, files: Mapping[str, Revision]) -> Example | None:
    hosts, defaults = Hosts.of(site), site.file.defaults
    usual = (channel.own_pages(each, project=defaults.package) for each in defaults.variants)
    keys = [key for pages in usual for key in pages] if defaults.package else []
    listed = [key for key in files if channel.page_at(key)]
    for key in dict.fromkeys(keys[:_MOST_PAGES] + listed[:_MOST_PAGES]):
        stored = site.primary.head(key)
        if stored and stored.size <= _LARGEST_PAGE and (found := site.primary.get(key)):
            page = read_page(key, found.data, site.primary.name, hosts)
            if link := page.any_wheel_link:
                return Example(page, link)
    return None


def find_examples(
    site: Site, channels: list[Channel], places: Sequence[Place], results: Results
) -> list[Example]:
    """The probe `pages`: reads one page of each channel that links to a wheel."""
    examples: list[Example] = []

    def pages() -> str:
        found = {}
        for channel in channels:
            own = (p for p in places if not p.store.is_vault and p.folder in channel.roots)
            files = {key: file for place in own for key, file in place.sample.items()}
            if example := _example(site, channel, files):
                found[channel.name] = example
                examples.append(example)
        if not found:
            raise Concern(
                f"No page that links to one of the site's wheels was found where {site.origin} "
                "expects one.",
                'If the index is not empty, correct "pages", "public-url" or "hosts" there.',
            )
        others = ", ".join(channel.name for channel in channels if channel.name not in found)
        none = f" None was found in {others}." if others else ""
        return f"A page of {', '.join(found)} links to the site's wheels.{none}"

    results.attempt("pages", pages)
    return examples


def further_folders(examples: list[Example], known: list[str]) -> list[str]:
    """Where the links lead, if that is outside the folders that the site file names."""
    found = []
    for example in examples:
        if not (key := example.link.key or "").startswith(tuple(known)):
            # The outermost folder that holds the wheel and not the page.
            depth = len(Path(commonpath([key, example.page.key])).parts) + 1
            found.append("".join(f"{name}/" for name in key.split("/")[:-1][:depth]))
    return list(dict.fromkeys(found))


def follow_examples(site: Site, examples: list[Example], results: Results) -> None:
    """Goes from each page to its wheel at the public URL, as an installer would."""
    if not site.public_url:
        cause = "There is no public URL, so a run can't check what users get."
        results.add_error(
            "public-url", Concern(cause, 'Give --public-url, or "public-url" in the site file.')
        )
        return
    if not examples:
        for name in ("public-url", "cache-lifetime"):
            results.skip(name, "no page was found")
    for example in examples:
        _probe_example(site, example, results)


def _probe_example(site: Site, example: Example, results: Results) -> None:
    url = page_url(site.public_url, example.page.key)
    wheel_url = example.page.url_of(example.link, url)
    headers: dict[str, Mapping[str, str]] = {}

    def served() -> str:
        if not (page := http.fetch(url)):
            raise StoreError(
                f"{url} is not served, although the store has {example.page.key}.",
                "Check the public URL, and that the pages are public.",
            )
        headers.update({each: http.headers_of(each) for each in (url, wheel_url)})
        if page[0] != example.page.data:
            raise Concern(
                f"{url} is not the page that the store has.",
                "A cache may hold an older one. If that lasts, check the public URL.",
            )
        return "The public URL serves the store's pages, and their links lead to wheels."

    def lifetime() -> str:
        page, wheel = _lifetime(headers[url]), _lifetime(headers[wheel_url])
        said = f"Caches may keep a page {_how_long(page)}, and a wheel {_how_long(wheel)}."
        cdns = cdns_of(site)
        risks = [url] * (page is None or page > LONGEST_DEFAULT_WAIT) + [wheel_url] * (wheel != 0)
        if unpurged := [each for each in risks if not any(cdn.serves(each) for cdn in cdns)]:
            host = http.shown(urljoin(unpurged[-1], "/"))
            raise Concern(
                f"{said} No CDN is named for {host}, so installs can fail on old bytes after a "
                "wheel is replaced.",
                "Name it in the site file's [[cdns]], or purge the URLs that a run lists.",
            )
        return said

    results.attempt("public-url", served)
    if headers:
        results.attempt("cache-lifetime", lifetime)
    else:
        results.skip("cache-lifetime", "public-url failed")


def purge(site: Site, results: Results) -> None:
    """Has each CDN purge a URL that nobody uses."""

    def check(cdn: Cdn) -> str:
        cdn.check_credentials()
        return f"{cdn.name} accepts a purge."

    for cdn in (cdns := cdns_of(site)):
        results.attempt("purge", partial(check, cdn))
    if not cdns:
        results.attempt("purge", lambda: "No CDN is named, so a run lists the URLs to purge.")


def _lifetime(headers: Mapping[str, str]) -> int | None:
    """In seconds. None if there is a cache, and its own settings decide."""
    control = headers.get("Cache-Control", "").lower()
    if re.search("no-store|no-cache|private", control):
        return 0
    for directive in ("s-maxage", "max-age"):
        if seconds := re.search(rf"{directive}=(\d{{1,9}})", control):
            return int(seconds[1])
    return None if any(name in headers for name in _SIGNS_OF_A_CACHE) else 0


def _how_long(seconds: int | None) -> str:
    return "for as long as they choose" if seconds is None else f"for {seconds} s"


def private_backups(site: Site, vault: Place) -> str:
    """Asks the public URL for doctor's file among the backups."""
    primary = site.settings[0]
    if (folder := primary.address.folder_of(primary.vault)) is None:
        return "The backups lie outside the store that the public URL serves."
    try:
        http.headers_of(f"{site.public_url}/{quote(folder + vault.key(FIRST))}")
    except NoMatchError:
        return "The public URL does not serve the backups."
    raise Concern(
        f"{site.public_url} serves the backups and run records to anyone who knows their names.",
        'Keep them in another bucket: --backup-bucket, or "backups" in the site file.',
    )

"""Refusals of a plan, before anything is recorded or staged."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from urllib.parse import urlsplit

from wheelmend.errors import ConflictError, UsageError
from wheelmend.index.catalog import Catalog, StoreCatalog
from wheelmend.index.encodings import read_page
from wheelmend.index.entry_rules import model_on
from wheelmend.index.find import catalog_for_reading
from wheelmend.index.links import Hosts
from wheelmend.index.outside import is_url, outside_wheel
from wheelmend.index.page import Link, Page
from wheelmend.index.placing import pages_for
from wheelmend.index.selection import Selections
from wheelmend.operations.audience import require_reach
from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Absent, Change, External
from wheelmend.transaction.records import expectations

_SAMPLE = 1000


def require_distinct(changes: Sequence[Change]) -> None:
    """Raises ConflictError if two changes share a key, or the name that their receipts get."""
    for key, count in Counter(change.key for change in changes).items():
        if count > 1:
            raise ConflictError(
                f"{count} of the selected wheels would all become {key}.",
                "Narrow the selection to one of them.",
            )
    keys: dict[tuple[str, str], str] = {}
    for at in (change.location for change in changes):
        if (other := keys.setdefault((at.variant, at.filename), at.key)) != at.key:
            raise ConflictError(
                f"{other} and {at.key} have the same file name and variant, and one run can "
                "change only one of them.",
                "Installers may take either. Delete the file that is not meant, and let "
                "`wheelmend check --fix` drop its link.",
            )


def stand_in_error(page: Page, link: Link, location: Location, consequence: str) -> UsageError:
    """The error for a wheel that has no link, while another file of its name has one."""
    host = urlsplit(link.entry.url).netloc.rpartition("@")[2]
    return UsageError(
        f"{page.key} links {location.filename} to {link.key or host or link.entry.url}, and not "
        f"to {location.key}, so {consequence}.",
        'Correct that link, or "wheels" or "hosts" in the site file; or leave the wheel out with '
        "--exclude.",
    )


def require_published(site: Site, selections: Selections, command: str) -> None:
    """Raises UsageError for a wheel that is named by a path or a URL."""
    for wheel in filter(None, (outside_wheel(site, each) for each in selections)):
        raise UsageError(
            f"{command} works on a channel's wheels, and not on a path or a URL.",
            f"Name the wheel by its file name, {wheel.location.filename}, and if the current "
            "folder has a file of that name, run the command from another folder.",
        )


def refuse_overwriting_immutable(site: Site, changes: Sequence[Change], remedy: str) -> None:
    """Raises UsageError if a wheel of an immutable channel would be replaced or removed."""
    catalog = cache(lambda: catalog_for_reading(site))
    for change in changes:
        if change.writes_primary and change.replaces and _is_immutable(site, catalog, change):
            if isinstance(change.content, Absent):
                cause = f"Removing {change.key} would break every lock file that has it."
            else:
                cause = (
                    f"Overwriting {change.key} would break every lock file that has its hash, and "
                    "hide it from `uv --exclude-newer` with an earlier date. A rollback brings "
                    "back the hash, but not the date."
                )
            raise UsageError(cause, remedy)


def _is_immutable(site: Site, catalog: Callable[[], Catalog], change: Change) -> bool:
    """Whether an immutable channel has the wheel, even if it was found by links alone."""
    location = change.location
    if (channel := site.channel(location.channel)).settings.immutable:
        return True
    immutable = [each for each in site.channels.values() if each.settings.immutable]
    if not immutable or (channel.wheels and site.channel_at(location.key) is channel):
        return False
    mine = pages_for(catalog(), location, other_channels=False).keys
    linking = (key for key in pages_for(catalog(), location).keys if key not in mine)
    return any(each.has_page(key) for key in linking for each in immutable)


def require_publishable(catalog: Catalog, changes: Sequence[Change]) -> None:
    """Raises an error if users would not get what the plan says."""
    writing = [change for change in changes if change.needs_run]
    for change in writing:
        if isinstance(change.content, External) and is_url(change.content.path_or_url):
            url = urlsplit(change.content.path_or_url)
            if url.query or "@" in url.netloc:
                raise UsageError(
                    "The wheel's URL has a query or a password, which a run record must not keep.",
                    "Download the wheel, and pass its path.",
                )
    _require_own_links(catalog, writing)
    if isinstance(catalog, StoreCatalog):
        require_mirrors(catalog, writing)
        _require_known_layout(catalog, writing)
        for change in writing:
            pages = change.pages.keys if change.pages else ()
            for store in catalog.site.stores:
                for key in (change.key, change.location.sidecar_key, *pages):
                    store.require_writable(key)
    require_reach(catalog, changes)


def _require_own_links(catalog: Catalog, changes: Sequence[Change]) -> None:
    """Installers may follow any link that has the wheel's file name."""
    site, planned = catalog.site, {change.key for change in changes}
    keys = list(dict.fromkeys(key for each in changes if each.pages for key in each.pages.own))
    pages = catalog.pages(keys)
    # The built-in site names all its hosts. A user's file may lack one that only a mirror uses.
    for mirror in site.mirrors if site.path and isinstance(catalog, StoreCatalog) else ():
        held = zip(keys, in_parallel(mirror.get, keys), strict=True)
        pages += [read_page(key, it.data, mirror.name, Hosts.of(site)) for key, it in held if it]
    by_key: dict[str, list[Page]] = {}
    for page in pages:
        by_key.setdefault(page.key, []).append(page)
    for change in changes:
        own = [p for key in change.pages.own for p in by_key.get(key, ())] if change.pages else []
        is_listed = change.owns_links or any(page.links_to(change.key) for page in own)
        is_rollback = change.may_replace is not None
        if change.reach == "required" or not (is_listed or is_rollback):
            for page in own:
                _refuse_namesakes(site, change, page, planned)


def _refuse_namesakes(site: Site, change: Change, page: Page, planned: set[str]) -> None:
    location = change.location
    for link in page.links(location.name.parsed_version):
        if link.entry.filename != location.filename or link.key in planned:
            continue
        start = f"{page.key} links {location.filename} to"
        if page.store != site.settings[0].name:
            start = f"On {page.store.upper()}, {start}"
        if link.key is None:
            where = urlsplit(link.entry.url).netloc.rpartition("@")[2] or link.entry.url
            raise UsageError(
                f"{start} {where}, which is not known to serve this site, so a change here would "
                "reach no one who follows that link.",
                "If that host does serve this site, name it in --public-url, or in the store's "
                '"hosts" in the site file.',
            )
        # Where each variant has its folder, a page may list one name once for each.
        if change.reach == "required" and site.channel_at(link.key) is None:
            raise UsageError(
                f"{start} {link.key}, so installers would take that in place of {change.key}.",
                'Correct that link, or "wheels" in the site file; or reissue the wheel with '
                "--build-tag.",
            )


def require_mirrors(catalog: Catalog, changes: Sequence[Change]) -> None:
    """Raises an error if a mirror that these changes must reach is left out.

    An indexer would otherwise publish the new hashes for that mirror's old bytes.
    """
    site = catalog.site
    for mirror in site.left_out:
        label, secrets = mirror.name.upper(), ", ".join(mirror.missing_secrets)
        remedy = [f"set {secrets}"] * bool(secrets) + ["leave --no-r2 out"] * bool(site.flags.no_r2)
        for wheel in expectations([(each, None) for each in changes if each.writes_primary]):
            for page in catalog.pages(list(wheel.pages.keys)):
                links = page.links_to(wheel.location.key)
                if not links and wheel.owns_links and not wheel.removed:
                    links = list(filter(None, [model_on(page, wheel)]))
                if any(k.destination and k.destination.store == mirror.name for k in links):
                    raise UsageError(
                        f"The links on {page.key} lead to {label}, which this command leaves out. "
                        f"Users would go on getting what {label} has now, and the indexer could "
                        "publish the new hash for those old bytes.",
                        f"To change {label} too, {' and '.join(remedy)}.",
                    )
        channels = (site.channels.get(change.location.channel) for change in changes)
        is_needed = not mirror.optional or any(c and c.settings.immutable for c in channels)
        if changes and is_needed and not site.flags.no_r2:
            raise UsageError(
                f"This channel is mirrored on {label}, and no {label} credentials are set.",
                f"Set {secrets}; or pass --no-r2 to leave the mirrors alone.",
            )


def _require_known_layout(catalog: StoreCatalog, changes: Sequence[Change]) -> None:
    """A wheel with no page may be new. But the store may also hold quite another index."""
    site = catalog.site
    for name in {change.location.channel for change in changes}:
        keys = {k for c in changes if c.pages and c.location.channel == name for k in c.pages.keys}
        if not keys or name not in site.channels or catalog.pages(sorted(keys)):
            continue
        channel = site.channel(name)
        for root in dict.fromkeys((min(page.root for page in channel.pages), "")):
            files = site.primary.listing(root, "", _SAMPLE).files
            pages = [key for key, file in files.items() if file.size and _looks_like_a_page(key)]
            if any(each.has_page(key) for each in site.channels.values() for key in pages):
                break
            strays = [key for key in files if key.endswith(".whl") and not site.channel_at(key)]
            if site.path:  # A list of projects, or a home page, is no sign of another index.
                pages = [key for key in pages if not _is_front_page(key, channel)]
            if unknown := pages or (strays if channel.wheels and not root else []):
                remedy = (
                    f'Correct "pages" of the channel {name} in {site.origin}.'
                    if site.path
                    else "Describe this index in a site file, and pass that with --config."
                )
                raise UsageError(
                    f"{site.primary.url('')} has no page where {site.origin} expects one, such as "
                    f"{min(keys)}, but it holds {unknown[0]}. Its index would be left stale.",
                    f"{remedy} docs/sites.md has examples for s3pypi, dumb-pypi and others.",
                )


def _is_front_page(key: str, channel: Channel) -> bool:
    folder = key[: key.rfind("/") + 1]
    is_above = any(page.root.startswith(folder) for page in channel.pages)
    return is_above and key.removeprefix(folder).partition(".")[0] in ("", "index")


def _looks_like_a_page(key: str) -> bool:
    return key.endswith(("/", ".html", "_html", "_json"))

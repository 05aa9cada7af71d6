"""Refusals of a plan, before anything is recorded or staged."""

from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from wheelmend.errors import ConflictError, UsageError
from wheelmend.index.entry import Entry
from wheelmend.index.goal import Add, AsFound, PageSet, Restore
from wheelmend.index.outside import is_url, outside_wheel
from wheelmend.index.page import Link, Page
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.selection import Selections
from wheelmend.index.state import links_on
from wheelmend.index.want_entry import model_on
from wheelmend.installers.choice import miss_of
from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Change, CopyOf, External, Patched
from wheelmend.transaction.records import goals_of

_SAMPLE = 1000


def require_distinct(changes: Sequence[Change]) -> None:
    """Raises ConflictError if two changes share a key, or the name that their receipts get."""
    for key, count in Counter(change.key for change in changes).items():
        if count > 1:
            raise ConflictError(
                f"{count} of the selected wheels would all become {key}.",
                "Narrow the selection to one of them.",
            )
    keys: dict[tuple[str, str, str], str] = {}
    stored = (each for each in changes if not each.location.is_elsewhere)
    for change in (each for each in stored if each.content or not each.relists):
        at, folder = change.location, change.receipt_folder
        if (other := keys.setdefault((folder, at.variant, at.filename), at.key)) != at.key:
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


def refuse_overwriting_immutable(reader: Reader, changes: Sequence[Change], remedy: str) -> None:
    """Raises UsageError if a file of an immutable channel would be replaced or removed."""
    for change in changes:
        is_lost = change.before.exists and (change.writes_primary or change.removes)
        if is_lost and reader.is_immutable(change.location):
            if change.removes:
                cause = f"Removing {change.key} would break every lock file that has it."
            else:
                cause = (
                    f"Overwriting {change.key} would break every lock file that has its hash, and "
                    "hide it from `uv --exclude-newer` with an earlier date. A rollback brings "
                    "back the hash, but not the date."
                )
            raise UsageError(cause, remedy)


def require_publishable(reader: Reader, changes: Sequence[Change]) -> None:
    """Raises an error if users would not get what the plan says."""
    writing = [change for change in changes if change.needs_run]
    for change in writing:
        _require_storable_source(change)
    _require_own_links(reader, writing)
    if isinstance(reader, StoreReader):
        require_mirrors(reader, writing)
        _require_known_layout(reader, [c for c in writing if not isinstance(c.links, Restore)])
        _require_known_path(reader, writing)
        for change in writing:
            _require_writable(reader, change, {each.key for each in changes})
    _require_reach(reader, changes)


def _require_storable_source(change: Change) -> None:
    if isinstance(change.content, External) and is_url(change.content.path_or_url):
        url = urlsplit(change.content.path_or_url)
        if url.query or "@" in url.netloc:
            raise UsageError(
                "The wheel's URL has a query or a password, which a run record must not keep.",
                "Download the wheel, and pass its path.",
            )


def _require_writable(reader: StoreReader, change: Change, planned: set[str]) -> None:
    pages = change.pages.keys if change.pages else ()
    files = () if change.location.is_elsewhere else (change.key, change.location.sidecar_key)
    for store in reader.site.stores:
        for key in (*files, *pages):
            store.require_writable(key)
        for key in change.keys_to_write:
            if key not in (change.pages or PageSet()).lists:  # Most runs leave those alone.
                store.require_permission(key)
    is_lost = (
        change.writes_primary and change.before.exists and not isinstance(change.content, CopyOf)
    )
    for other in reader.second_names_of(change.location) if is_lost else ():
        if not (change.removes and other.key in planned):
            fault = "a dead link" if change.removes else "the old hash"
            way_out = "Put a copy in place of that link"
            if isinstance(change.content, Patched | External):
                way_out = "Reissue the wheel with --build-tag"
            raise UsageError(
                f"The {other.channel} channel reaches {change.key} through a symbolic link, as "
                f"{other.key}, so its pages would keep {fault}.",
                f"{way_out}, or have those pages link to the file itself.",
            )


def _require_own_links(reader: Reader, changes: Sequence[Change]) -> None:
    """Installers may follow any link that has the wheel's file name."""
    planned = {change.key for change in changes}
    # The built-in site names all its hosts. A user's file may lack one that only a mirror uses.
    stores = reader.stores if reader.site.path else reader.stores[:1]
    keys = {key for each in changes if each.pages for key in each.pages.own}
    pages = reader.in_stores(keys, stores, reader.stored)
    for change in (each for each in changes if not isinstance(each.links, Restore | AsFound)):
        own = change.pages.own if change.pages else ()
        if change.reach == "required" or not (change.relists or links_on(pages, own, change.key)):
            for held in (held for key in own for held in pages[key].values()):
                _refuse_namesakes(reader.site, change, held.page, planned)


def _refuse_namesakes(site: Site, change: Change, page: Page, planned: set[str]) -> None:
    location = change.location
    for link in (each for each in page.links_called(location) if each.key not in planned):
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


def require_mirrors(reader: Reader, changes: Sequence[Change]) -> None:
    """Raises an error if a mirror that these changes must reach is left out.

    An indexer would otherwise publish the new hashes for that mirror's old bytes.
    """
    site = reader.site
    for mirror in site.left_out:
        label, secrets = mirror.name.upper(), ", ".join(mirror.missing_secrets)
        remedy = [f"set {secrets}"] * bool(secrets) + ["leave --no-r2 out"] * bool(site.flags.no_r2)
        for page in _pages_that_lead_to(reader, mirror.name, changes):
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


def _pages_that_lead_to(reader: Reader, mirror: str, changes: Sequence[Change]) -> Iterator[Page]:
    for goal in goals_of((each, None) for each in changes if each.writes_primary):
        for page in reader.pages(goal.pages.keys):
            links = page.links_to(goal.location.key)
            if not links and goal.relists and not goal.removed:
                links = list(filter(None, [model_on(page, goal)]))
            if any(link.destination and link.destination.store == mirror for link in links):
                yield page


def _require_reach(reader: Reader, changes: Sequence[Change]) -> None:
    """Refuses a change that must reach users and would reach no one, and warns of a lesser miss."""
    meant = [(each, each.pages) for each in changes if each.reach and each.pages]
    leaving = {each.key for each in changes if each.removes}
    for page in reader.pages({key: None for _, pages in meant for key in pages.own}):
        here = [change for change, pages in meant if page.key in pages.own]
        as_good = {change.location.filename for change, pages in meant if page.key in pages.keys}
        _require_reach_on(reader.site, page, here, as_good, leaving)
    for change in (each for each, _ in meant if each.reach == "required" and not each.relists):
        if not (reader.site.file.indexer or reader.project(change.location).links_to(change.key)):
            raise UsageError(
                f"No page lists {change.key}, so this change would reach no one.",
                "List it first, with the site's generator or with `wheelmend check --fix`; "
                'or correct "pages" in the site file.',
            )


def _require_reach_on(
    site: Site, page: Page, changes: list[Change], as_good: set[str], leaving: set[str]
) -> None:
    planned = [_entry_after(page, change) for change in changes]
    for change, entry in zip(changes, planned, strict=True):
        listed = [k.entry for k in page.links(change.location.file.version) if k.key not in leaving]
        if miss := miss_of(entry, [*planned, *listed], as_good):
            cause = f"On {page.key}, {miss.problem}"
            if miss.is_total and change.reach == "required":
                raise UsageError(f"{cause}, so this change would reach no one.", miss.remedy)
            site.reporter.warn(f"{cause}. {miss.remedy}")


def _entry_after(page: Page, change: Change) -> Entry:
    """Its requires-python is left out, since the change may be what corrects it."""
    for link in page.links_to(change.key):
        return replace(link.entry, requires_python=None)
    source = change.made_from
    is_reissue = source and source.name.parsed_version == change.location.name.parsed_version
    originals = page.links_to(source.key) if source and is_reissue else []
    return Entry(
        change.location.filename, "", yanked=originals[0].entry.yanked if originals else None
    )


def _require_known_path(reader: StoreReader, changes: Sequence[Change]) -> None:
    """A new link takes after its neighbour, which is misread if the site has an unnamed path."""
    site, head = reader.site, reader.site.primary.head
    adding = goals_of((each, None) for each in changes if isinstance(each.links, Add))
    pairs = {page.key: (page, goal) for goal in adding for page in reader.pages(goal.pages.keys)}
    for link in filter(None, (model_on(*pair) for pair in pairs.values())):
        key = link.key or ""
        if not link.entry.url.startswith(".") and not (site.channel_at(key) or head(key)):
            tails = (key.split("/", cut)[-1] for cut in range(1, key.count("/") + 1))
            if meant := next(filter(head, tails), None):
                raise UsageError(
                    f"The index links to {key}, but the store has that file as {meant}, so a new "
                    "link would lead nowhere.",
                    'Set "public-url" in the site file to the URL of the store, with its path.',
                )


def _require_known_layout(reader: StoreReader, changes: Sequence[Change]) -> None:
    """A wheel with no page may be new. But the store may also hold quite another index."""
    site, by_channel = reader.site, dict[str, set[str]]()
    for change in changes:
        by_channel.setdefault(change.location.channel, set()).update(
            (change.pages or PageSet()).keys
        )
    for name, keys in by_channel.items():
        has_no_page = keys and not (reader.pages(keys) or site.channel(name).settings.generate)
        if has_no_page and (unknown := _sign_of_another(site, site.channel(name))):
            remedy = (
                f'Correct "pages" of the channel {name} in {site.origin}.'
                if site.path
                else "Describe this index in a site file, and pass that with --config."
            )
            raise UsageError(
                f"{site.primary.url('')} has no page where {site.origin} expects one, such as "
                f"{min(keys)}, but it holds {unknown}. Its index would be left stale.",
                f"{remedy} docs/sites.md has examples for s3pypi, dumb-pypi and others.",
            )


def _sign_of_another(site: Site, channel: Channel) -> str | None:
    """A page or a wheel that the site file does not explain, if it explains no page at all."""
    for root in dict.fromkeys((min(page.root for page in channel.pages), "")):
        files = site.primary.listing(root, "", _SAMPLE).files
        pages = [key for key, file in files.items() if file.size and _looks_like_a_page(key)]
        if any(each.page_at(key) for each in site.channels.values() for key in pages):
            return None
        signs = [key for key in pages if not (site.path and _is_front_page(key, site))]
        if channel.wheels and not root:
            signs += [key for key in files if key.endswith(".whl") and not site.channel_at(key)]
        if signs:
            return signs[0]
    return None


def _is_front_page(key: str, site: Site) -> bool:
    """A list of projects, or a home page, is no sign of another index."""
    folder = key[: key.rfind("/") + 1]
    is_above = any(page.root.startswith(folder) for c in site.channels.values() for page in c.pages)
    return is_above and key.removeprefix(folder).partition(".")[0] in ("", "index")


def _looks_like_a_page(key: str) -> bool:
    return key.endswith(("/", ".html", "_html", "_json"))

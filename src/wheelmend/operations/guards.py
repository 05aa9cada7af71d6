"""Refusals of a plan, before anything is recorded or staged."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlsplit

from wheelmend.errors import ConflictError, UsageError
from wheelmend.index.catalog import Catalog, StoreCatalog
from wheelmend.index.entry_rules import model_on
from wheelmend.index.outside import is_url, outside_wheel
from wheelmend.index.selection import Selections
from wheelmend.operations.audience import require_reach
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Absent, Change, External
from wheelmend.transaction.records import expectations

_SAMPLE = 1000


def require_distinct(changes: Sequence[Change]) -> None:
    """No two changes may share a key, or the name that their receipts get."""
    for name in (lambda c: c.key, lambda c: f"{c.location.variant}/{c.location.filename}"):
        for same, count in Counter(map(name, changes)).items():
            if count > 1:
                raise ConflictError(
                    f"{count} of the selected wheels would all become {same}.",
                    "Narrow the selection to one of them.",
                )


def require_published(site: Site, selections: Selections, command: str) -> None:
    """Raises UsageError for a wheel that is named by a path or a URL."""
    for wheel in filter(None, (outside_wheel(site, each) for each in selections)):
        raise UsageError(
            f"{command} works on a channel's wheels, and not on a path or a URL.",
            f"Name the wheel by its file name, {wheel.location.filename}, and if it is here too, "
            "run the command from another folder.",
        )


def refuse_overwriting_immutable(site: Site, changes: Sequence[Change], remedy: str) -> None:
    """Raises UsageError if a wheel of an immutable channel would be replaced or removed."""
    for change in changes:
        is_immutable = site.channel(change.location.channel).settings.immutable
        if is_immutable and change.writes_primary and change.replaces:
            if isinstance(change.content, Absent):
                cause = f"Removing {change.key} would break every lock file that has it."
            else:
                cause = (
                    f"Overwriting {change.key} would break every lock file that has its hash, and "
                    "hide it from `uv --exclude-newer` with an earlier date. A rollback brings "
                    "back the hash, but not the date."
                )
            raise UsageError(cause, remedy)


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
        _require_own_links(catalog, change)
    if isinstance(catalog, StoreCatalog):
        require_mirrors(catalog, writing)
        _require_known_layout(catalog, writing)
        for change in writing:
            pages = change.pages.keys if change.pages else ()
            for store in catalog.site.stores:
                for key in (change.key, change.location.sidecar_key, *pages):
                    store.require_writable(key)
    require_reach(catalog, changes)


def _require_own_links(catalog: Catalog, change: Change) -> None:
    pages = catalog.pages(list(change.pages.own)) if change.pages else []
    is_rollback = change.may_replace is not None
    if change.owns_links or is_rollback or any(page.links_to(change.key) for page in pages):
        return
    for page in pages:
        for link in page.links(change.location.name.parsed_version):
            if link.entry.filename == change.location.filename and link.key is None:
                where = urlsplit(link.entry.url).netloc.rpartition("@")[2] or link.entry.url
                raise UsageError(
                    f"{page.key} links {link.entry.filename} to {where}, which is not known to "
                    "serve this site, so a change here would reach no one.",
                    'If it does, name it in --public-url, or in the store\'s "hosts".',
                )


def require_mirrors(catalog: Catalog, changes: Sequence[Change]) -> None:
    """An indexer would put the new hashes on the old bytes of a mirror that is left out."""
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
                        f"Users would go on getting what {label} has now, and the indexer would "
                        "give that the new hash.",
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
            if unknown := pages or (strays if channel.wheels and not root else []):
                raise UsageError(
                    f"{site.primary.url('')} has no page where {site.origin} expects one, such as "
                    f"{min(keys)}, but it holds {unknown[0]}. Its index would be left stale.",
                    "Describe this index in a site file, and pass that with --config. "
                    "docs/sites.md has examples for s3pypi, dumb-pypi and others.",
                )


def _looks_like_a_page(key: str) -> bool:
    return key.endswith(("/", ".html", "_html", "_json"))

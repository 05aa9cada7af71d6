"""Makes the public record of a staged wheel, on a channel with `provenance = true`."""

import re
from urllib.parse import urlsplit

from wheelmend import __version__
from wheelmend.errors import LimitError
from wheelmend.index import provenance
from wheelmend.index.outside import is_url
from wheelmend.index.provenance import Digest, PublicRecipe, Resource, Step, public_name
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Change, CopyOf, External, Patched
from wheelmend.transaction.ledger import Ledger
from wheelmend.transaction.records import Run
from wheelmend.wheel.splice import Spliced

_PYPIS_FOLDERS = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}(?=/)")
_ALIKE = re.compile(r"[a-z][a-z_-]*|[A-Z]+|\d+")


def record_at(ledger: Ledger, key: str) -> bytes | None:
    """The record beside a wheel of the primary."""
    found = ledger.site.primary.get(key + provenance.ENDING)
    return found.data if found else None


def public_url(site: Site, content: Patched | External) -> str:
    """Where a source from elsewhere lies, unless it may have taken a secret to read it."""
    if not (isinstance(content, External) and is_url(url := content.path_or_url)):
        return ""
    from wheelmend.store.http import login_for

    has_login = site.full_urls.get(url, url) != url or "?" in url or login_for(url)
    folders = _PYPIS_FOLDERS.sub("", urlsplit(url).path).split("/")[:-1]
    return "" if has_login or any(map(_may_be_token, folders)) else url


def _may_be_token(folder: str) -> bool:
    """Some indexes take one in the path. Unlike words, it often changes its kind of character."""
    return len(folder) >= 16 and len(_ALIKE.findall(folder)) > 5 and "." not in folder


def record_for(ledger: Ledger, run: Run, change: Change, new: Spliced) -> bytes | None:
    """The source's steps, and one more if this run changes it. None if there are no steps."""
    content, channel = change.content, ledger.site.channels.get(change.location.channel)
    if not (channel and channel.settings.provenance and change.writes_primary):
        return None
    steps: tuple[Step, ...] = ()
    if isinstance(content, Patched | CopyOf):
        copies = {c.made_from.key: c.key for c in run.changes if c.made_from and c.is_verbatim}
        source = content.source.key
        steps = tuple(
            provenance.moved(each, source, change.key, lambda key: copies.get(key, key))
            for each in provenance.steps_of(record_at(ledger, source), new.old_sha256)
        )
    if isinstance(content, Patched | External) and (
        new.sha256 != new.old_sha256 or content.source.name != change.location.name
    ):
        steps += (_step(ledger, run, change, content, new),)
    record = provenance.encode(steps) if steps else None
    if len(record or b"") > provenance.MAX_RECORD or len(steps) > provenance.MAX_STEPS:
        raise LimitError(
            f"The record of {change.key} would be past the limit of {provenance.MAX_STEPS} fixes "
            f"and {provenance.MAX_RECORD:,} bytes.",
            "Start from a new build.",
        )
    return record


def _step(
    ledger: Ledger, run: Run, change: Change, content: Patched | External, new: Spliced
) -> Step:
    uri = public_url(ledger.site, content)
    if isinstance(content, Patched) and content.source.key != change.key:
        uri = provenance.relative_uri(content.source.key, change.key)
    recipes = (
        PublicRecipe(
            each.public_text,
            {public_name(*file): ledger.attachment(run, file[1]) for file in each.files.items()},
        )
        for position, each in enumerate(run.recipes)
        if position not in change.unrecorded
    )
    return Step(
        Resource(content.source.filename, Digest(new.old_sha256), uri),
        Resource(change.location.filename, Digest(new.sha256)),
        tuple(recipes),
        (change.made_from or change.location).variant,
        run.build_tag,
        __version__,
        run.created,
        run.workflow_run,
    )

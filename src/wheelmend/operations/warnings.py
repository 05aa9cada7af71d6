"""What a plan leaves undone or unseen, or does beyond what was named."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from wheelmend.errors import WheelmendError
from wheelmend.index.find import variant_lists
from wheelmend.index.locate import place
from wheelmend.index.read import Reader
from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.spelling import counted
from wheelmend.threads import in_parallel
from wheelmend.transaction.changes import Change, CopyOf
from wheelmend.wheel.variant import TOP_LEVEL


def unread_pages(reader: Reader, changes: Sequence[Change]) -> dict[str, WheelmendError]:
    """By URL: why pages that might link to these files could not be read."""
    looked_for = (each.location for each in changes if each.pages and not each.before.has_faults)
    projects = map(reader.project, looked_for)
    return {reader.url(*at): error for each in projects for at, error in each.unreadable.items()}


def of_unread_pages(reader: Reader, changes: Sequence[Change]) -> None:
    """A fault elsewhere must not hold up an urgent fix."""
    if unread := unread_pages(reader, changes):
        url, *others = sorted(unread)
        more = f" and {len(others)} more" if others else ""
        reader.site.reporter.warn(f"Any links at {url}{more} stay as they are. {unread[url].cause}")


def of_other_channels(reader: Reader, changes: Sequence[Change]) -> None:
    """Warns where a withdrawal reaches a channel that was not named."""
    reached: dict[str, list[str]] = {}
    for at in (c.location for c in changes if c.needs_run and not c.location.is_elsewhere):
        for name in {each.channel.name for each in reader.project(at).places_of(at.key)}:
            reached.setdefault(name, []).append(at.key)
    for name in sorted(reached.keys() - {each.location.channel for each in changes}):
        reader.site.reporter.warn(
            f"The {name} channel lists the very same files, such as {reached[name][0]}, so they "
            "are withdrawn there too."
        )


def of_lost_attestations(reader: Reader, changes: Sequence[Change]) -> None:
    """An attestation or a signature is of one file's bytes, so it can't pass to a changed wheel."""
    changed = (c for c in changes if c.writes_primary and not isinstance(c.content, CopyOf))
    sources = (each.made_from or each.location for each in changed)
    entries = (link.entry for at in sources for _, link in reader.project(at).links_to(at.key))
    if names := sorted({each.filename for each in entries if each.provenance or each.is_signed}):
        more = f" and {len(names) - 1} more" if names[1:] else ""
        reader.site.reporter.warn(
            f"The attestation or signature of {names[0]}{more} does not hold for the changed "
            "bytes, so their links will have none."
        )


def of_unseen_labels(reader: Reader, changes: Sequence[Change]) -> None:
    """Installers pass over a wheel with a variant label unless its page lists the variants too."""
    added = [c.location for c in changes if c.relists and not (c.removes or c.before.has_faults)]
    coming = {each.file for each in added}
    for at in (each for each in added if each.is_wheel and each.name.label):
        if at.file._replace(kind="variants") not in coming and not variant_lists(reader, [at]):
            reader.site.reporter.warn(
                f"The {at.channel} channel lists no {at.name.distribution}-{at.name.version}"
                "-variants.json, without which installers pass over wheels with a variant label."
            )


def of_ignored_yanks(reader: Reader, changes: Sequence[Change]) -> None:
    """uv reads no yank on a page that it is given with --find-links."""
    for page in reader.pages({key: None for c in changes if c.pages for key in c.pages.flat}):
        reader.site.reporter.warn(
            f"uv ignores yanks on {page.key} under --find-links. Try --remove."
        )


def of_other_copies(reader: Reader, changes: Sequence[Change]) -> None:
    """Warns of copies on other channels that these changes leave as they are."""

    def copy_on(other: Channel, at: Location) -> str | None:
        with suppress(WheelmendError):  # It may be closed to this role, or have no such project.
            copy = place(reader, other, at.variant, at.filename)
            return copy.key if copy.key != at.key and reader.lookup(copy) else None
        return None

    fixed = [each.made_from or each.location for each in changes if each.writes_primary]
    pairs = [
        (c, at) for c, at in product(reader.site.channels.values(), fixed) if c.name != at.channel
    ]
    copies: dict[str, list[str]] = {}
    for (other, _), key in zip(pairs, in_parallel(lambda pair: copy_on(*pair), pairs), strict=True):
        copies.setdefault(other.name, []).extend(filter(None, [key]))
    for name, keys in ((name, keys) for name, keys in copies.items() if keys):
        reader.site.reporter.warn(
            f"This fix does not reach the {name} channel's {counted(len(keys), 'copy', 'copies')}"
            f"{', such as' if keys[1:] else ','} {keys[0]}. Fix that too with --channel {name}."
        )


def of_stray_labels(site: Site, changes: Sequence[Change]) -> None:
    """Warns of new wheels whose local label does not fit their variant, once for each pair."""
    strays: dict[tuple[str | None, str], list[Location]] = {}
    for change in changes:
        new = change.location
        is_added = change.writes_primary and not change.before.exists
        if is_added and new.is_wheel and not change.removes and _is_stray(site, change):
            strays.setdefault((new.name.parsed_version.local, new.variant), []).append(new)
    for (label, variant), (first, *others) in strays.items():
        wheels = f"{first.filename} and {len(others)} more" if others else first.filename
        if label:
            problem = f"The label +{label} does not match the folder {first.folder or '/'}"
            remedy = "Check the recipe's relabel, and --variant."
        else:
            problem = f"No label will say which build lies in {first.folder or '/'}"
            remedy = "To prepare wheels for PyPI, pass --output-dir."
        users = "every variant" if variant == TOP_LEVEL else variant
        site.reporter.warn(f"{problem}, where users of {users} may get {wheels}. {remedy}")


def _is_stray(site: Site, change: Change) -> bool:
    """A label that never named a variant, such as a commit's, is no mismatch."""
    new, old = change.location, change.made_from
    channel = site.channels.get(new.channel)
    if channel is None or not channel.has_variants or _names_its_folder(channel, new):
        return False
    names_another = channel.variant_named_by(new.name) not in (None, TOP_LEVEL)
    return names_another or bool(old and _names_its_folder(channel, old))


def _names_its_folder(channel: Channel, wheel: Location) -> bool:
    """`+cpu.cxx11.abi` names `cpu-cxx11-abi`, and `+cu126` names `cu126_full` too."""
    if (label := wheel.name.parsed_version.local) is None:
        return False
    ours, folders = (re.split(r"[._-]", each.lower()) for each in (label, wheel.variant))
    is_start = all(a == b for a, b in zip(ours, folders, strict=False))
    return is_start or channel.variant_named_by(wheel.name) == wheel.variant

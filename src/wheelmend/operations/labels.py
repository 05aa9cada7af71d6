"""Warns of a new wheel whose local label says one variant, while its folder says another."""

import re
from collections.abc import Sequence

from wheelmend.site.channel import Channel, Location
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Absent, Change
from wheelmend.wheel.variant import TOP_LEVEL


def warn_of_stray_labels(site: Site, changes: Sequence[Change]) -> None:
    """Warns of new wheels whose local label does not fit their variant, once for each pair."""
    strays: dict[tuple[str | None, str], list[Location]] = {}
    for change in changes:
        new = change.location
        is_added = change.writes_primary and not change.replaces
        if is_added and not isinstance(change.content, Absent) and _is_stray(site, change):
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

"""The order of a release's links: no installer is to meet a wheel before what it needs."""

from collections.abc import Container, Sequence

from wheelmend.index.differences import Difference, PageCure

Failures = Container[tuple[str, str]]
"""The store and key of each file that could not be written."""


def _wave(difference: Difference) -> int:
    """The group in which a link is written. Links are removed in the opposite order."""
    wheel = difference.wheel
    return (wheel.pages.wave or 0) * (-1 if wheel.removed else 1)


def without_early_links(
    found: Sequence[Difference], failures: Failures, sees_all_stores: bool
) -> list[Difference]:
    """Leaves out the new links that wait for a wheel, a sidecar or an earlier page."""
    ordered = [each for each in found if each.wheel.pages.wave is not None]
    ordered = [each for each in ordered if not each.wheel.removed]
    stuck = [
        _wave(each) if isinstance(each.cure, PageCure) else -1
        for each in ordered
        if each.check == "wheel-missing" or (each.store, each.key) in failures
    ]
    stuck += [] if sees_all_stores else [-1]
    if not stuck:
        return list(found)
    last = min(stuck)
    early = {id(each) for each in ordered if each.check == "link-missing" and _wave(each) > last}
    return [each for each in found if id(each) not in early]


def in_waves(pages: Sequence[list[Difference]]) -> list[list[list[Difference]]]:
    """Groups the differences of whole pages. A group is written before the next begins."""
    waves: dict[int, list[list[Difference]]] = {}
    for page in pages:
        waves.setdefault(max(map(_wave, page)), []).append(page)
    return [waves[wave] for wave in sorted(waves)]

"""Checks a project's wheels against those of the version before."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from wheelmend.audit.findings import Check, Finding, Severity
from wheelmend.audit.modules import is_aside, lineage, module_files
from wheelmend.installers.machines import platforms_of
from wheelmend.spelling import some
from wheelmend.wheel.name import WheelName, public_of

_FEWEST, _SHARE, _MANY = 3, 0.2, 100


class _Placed(Protocol):
    @property
    def name(self) -> WheelName: ...
    @property
    def variant(self) -> str: ...


_Wheel = TypeVar("_Wheel", bound=_Placed)


def module_names(paths: Iterable[str]) -> frozenset[str]:
    """The modules that users may miss."""
    return frozenset(name for name in module_files(paths) if not is_aside(name))


def predecessor(wheel: _Placed, others: Sequence[_Wheel]) -> _Wheel | None:
    """Of the latest earlier version among the others, the wheel that is most like this one."""
    name = wheel.name

    def likeness(other: _Wheel) -> tuple[object, ...]:
        return (
            public_of(other.name.parsed_version),
            not set(platforms_of(name)).isdisjoint(platforms_of(other.name)),
            (other.variant, other.name.label) == (wheel.variant, name.label),
            other.name.python == name.python,
            other.name.build_order,
            str(other.name),
        )

    same_project = (each for each in others if each.name.project == name.project)
    release = public_of(name.parsed_version)
    earlier = (each for each in same_project if public_of(each.name.parsed_version) < release)
    return max(earlier, key=likeness, default=None)


def lost_modules(old: frozenset[str], new: frozenset[str], before: WheelName) -> Iterator[Finding]:
    """Finds a loss of many modules, or of all.

    One whose last name turns up in a new place has only moved, if its top-level package is left.
    """
    left = {package for module in new for package in lineage(module)}
    arrived = Counter(_last_name(each) for each in new - old)
    lost = []
    for module in sorted(old - new):
        if module.partition(".")[0] in left and arrived[_last_name(module)]:
            arrived[_last_name(module)] -= 1
        else:
            lost.append(module)
    if len(lost) < min(_MANY, len(old), max(_FEWEST, _SHARE * len(old))):
        return
    roots = Counter(next((p for p in lineage(each) if p not in left), each) for each in lost)
    named = (f"{root} ({count:,})" if count > 1 else root for root, count in roots.most_common())
    message = f"lacks {len(lost):,} of the {len(old):,} modules of {before}: {some(named)}"
    yield Finding(Check.MODULES_LOST, Severity.WARNING, "", message)


def _last_name(module: str) -> str:
    return module.rpartition(".")[2].strip("_")

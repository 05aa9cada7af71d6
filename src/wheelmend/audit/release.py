"""Checks the wheels of a release against each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from packaging.requirements import Requirement

from wheelmend.audit import mends
from wheelmend.audit.declared import Requirements
from wheelmend.audit.findings import Check, Finding, FixTable, Severity
from wheelmend.binary.platforms import machines_of
from wheelmend.installers.machines import family_of, in_order
from wheelmend.spelling import some
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL


@dataclass(frozen=True)
class Sibling:
    """What the checks across wheels keep of each."""

    name: WheelName
    variant: str
    requirements: Requirements | None
    """None where METADATA can't be read."""
    modules: frozenset[str] | None = None
    """Its extension modules; None where the wheel can't be read."""


@dataclass(frozen=True)
class Matrix:
    """What was asked for, beyond what the wheels themselves suggest."""

    runs_on: Callable[[WheelName, str], bool]
    variants: Sequence[str] = ()
    pythons: Sequence[str] = ()


def matrix_holes(release: list[Sibling], matrix: Matrix) -> Iterator[tuple[str, Finding]]:
    """Finds the Pythons that a variant lacks. Each finding comes with that variant."""
    return ((variant, finding) for variant, _, finding in holes_by_label(release, matrix))


def holes_by_label(release: list[Sibling], matrix: Matrix) -> Iterator[tuple[str, str, Finding]]:
    """Each hole with its variant and label, which a recipe's waivers may be limited to."""
    found = {sibling.name.interpreter for sibling in release}
    pythons = {*matrix.pythons, *(python for python in found if python[0].isdigit())}
    groups = {(sibling.variant, sibling.name.label) for sibling in release}
    empty = set(matrix.variants) - {variant for variant, _ in groups}
    if any(variant == TOP_LEVEL for variant, _ in groups) and TOP_LEVEL not in matrix.variants:
        empty = set()  # The top level's wheels were selected because these variants show them.
    for variant, label in sorted(groups | {(variant, "") for variant in empty}):
        by_platform: dict[str, list[WheelName]] = defaultdict(list)
        for sibling in release:
            if (sibling.variant, sibling.name.label) == (variant, label):
                by_platform[_platform_family(sibling.name)].append(sibling.name)
        if not by_platform:
            message = f"the variant {variant} has no wheel"
            yield variant, label, Finding(Check.MATRIX_HOLE, Severity.WARNING, "", message)
        for platform, names in by_platform.items():
            lacking = [p for p in pythons if not any(matrix.runs_on(name, p) for name in names)]
            if lacking:
                listed = ", ".join(in_order(lacking))
                message = f"the variant {variant} has no {platform} wheel for Python {listed}"
                message += f" with the label {label}" if label else ""
                yield variant, label, Finding(Check.MATRIX_HOLE, Severity.WARNING, "", message)


def _platform_family(name: WheelName) -> str:
    return family_of(name.platform.split(".")[0])


def _by_variant(release: Iterable[Sibling]) -> list[list[Sibling]]:
    """Groups by variant and label, sorted so that the order of the arguments does not count."""
    by_variant: dict[tuple[str, str], list[Sibling]] = defaultdict(list)
    for sibling in sorted(release, key=lambda each: (each.variant, str(each.name))):
        by_variant[sibling.variant, sibling.name.label].append(sibling)
    return list(by_variant.values())


def differing_requirements(release: list[Sibling]) -> Iterator[tuple[Sibling, Finding]]:
    """Finds wheels whose requirements are not the usual ones of their release."""
    first_model = None
    for siblings in _by_variant(each for each in release if each.requirements is not None):
        alike: dict[frozenset[object], list[Sibling]] = defaultdict(list)
        for sibling in siblings:
            alike[frozenset(_meanings(sibling))].append(sibling)
        usual, *others = sorted(alike.values(), key=lambda group: -len(group))
        is_tie = bool(others) and len(others[0]) == len(usual)
        for sibling in chain.from_iterable(others):
            message = _difference(sibling, usual[0])
            message += "; Poetry and uv lock one wheel's requirements for all"
            message += (
                ", and no set of requirements is more common than the others" if is_tie else ""
            )
            fixes = () if is_tie else _brought_in_line(sibling, usual)
            yield sibling, Finding(Check.REQUIREMENTS_DIFFER, Severity.WARNING, "", message, fixes)
        first_model = first_model or usual[0]
        if _meanings(usual[0]).keys() != _meanings(first_model).keys():
            message = f"{_difference(usual[0], first_model)}; variants often differ on purpose"
            yield usual[0], Finding(Check.REQUIREMENTS_DIFFER, Severity.NOTE, "", message)


def _meanings(sibling: Sibling) -> dict[object, Requirement]:
    return {key: lines[0] for key, lines in (sibling.requirements or {}).items()}


def _only_in(sibling: Sibling, other: Sibling) -> list[Requirement]:
    shared = _meanings(other)
    return [line for key, line in _meanings(sibling).items() if key not in shared]


def _difference(sibling: Sibling, model: Sibling) -> str:
    sides = (("has", _only_in(sibling, model)), ("lacks", _only_in(model, sibling)))
    parts = [f"{verb} {some(map(str, lines))}" for verb, lines in sides if lines]
    return f"unlike {model.name}, it {' and '.join(parts)}"


def _brought_in_line(sibling: Sibling, usual: list[Sibling]) -> tuple[FixTable, ...]:
    """Fixes that give a wheel the usual requirements, unless its platform may need its own."""
    more, fewer = _only_in(sibling, usual[0]), _only_in(usual[0], sibling)
    has_peer = _platform_family(sibling.name) in {_platform_family(each.name) for each in usual}
    if not has_peer and (more or not all(line.marker for line in fewer)):
        return ()
    return (*map(mends.remove_requirement, more), *map(mends.add_requirement, fewer))


def differing_modules(release: list[Sibling]) -> Iterator[tuple[Sibling, Finding]]:
    """Finds wheels that lack an extension module which others of their variant have."""
    built = (each for each in release if each.modules is not None and _system(each))
    for siblings in _by_variant(built):
        holders: dict[str, list[Sibling]] = defaultdict(list)
        for sibling in siblings:
            for module in sibling.modules or ():
                holders[module].append(sibling)
        for sibling in siblings:
            lacking: dict[tuple[Severity, WheelName], list[str]] = defaultdict(list)
            for module in sorted(holders.keys() - (sibling.modules or set())):
                peers = [each for each in holders[module] if _system(each) == _system(sibling)]
                # A module that only one other system has is probably made for that system.
                is_usual = peers or len(set(map(_system, holders[module]))) > 1
                severity = Severity.WARNING if is_usual else Severity.NOTE
                lacking[severity, (peers or holders[module])[0].name].append(module)
            for (severity, holder), modules in lacking.items():
                message = f"lacks the native {some(modules)} of {holder}"
                yield sibling, Finding(Check.MODULES_DIFFER, severity, "", message)


def _system(sibling: Sibling) -> str:
    """The wheel's operating system. Empty for a pure wheel, which has no native modules."""
    return next((machine.system for machine in machines_of(sibling.name.platform)), "")

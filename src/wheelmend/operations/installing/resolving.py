"""Resolves releases with uv, on each variant and machine, and sums its answers up as findings."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.errors import WheelmendError
from wheelmend.installers import machines, uv
from wheelmend.installers.machines import Machine, machines_for, own_python, pythons_for
from wheelmend.installers.question import GapError, Question, excludes
from wheelmend.installers.resolver import Resolution, Resolver
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.installing.offers import Offers, VariantIndex
from wheelmend.site.channel import Location
from wheelmend.site.file_name import wheel_name
from wheelmend.spelling import some
from wheelmend.threads import in_parallel
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.variant import TOP_LEVEL

_CHECK = "requirement-unsatisfied"
_MOST_UNSEEN = 20


class Case(NamedTuple):
    """One call of uv."""

    variant: str
    project: str
    version: Version
    machine: Machine


@dataclass
class Verdict:
    """What is wrong, and what could not be judged."""

    findings: list[Finding] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    """In sentences."""


def resolve(
    offers: Offers,
    wheels: Iterable[Location],
    *,
    others: Sequence[Offers] = (),
    seconds: float = float("inf"),
) -> Verdict:
    """Resolves the releases of these wheels, each from the index of its location's variant.

    `others` are channels whose projects this one is expected to have too.
    """
    cases = _cases(offers, wheels)
    with Resolver(offers.reader.site.work_dir, seconds) as resolver:

        def answer(case: Case) -> Resolution:
            return _answer(resolver, offers, case, cases[case])

        answers = in_parallel(answer, cases, (os.cpu_count() or 1) + 1)
    return _Summary(offers, others, cases, dict(zip(cases, answers, strict=True))).verdict()


def _cases(offers: Offers, wheels: Iterable[Location]) -> dict[Case, list[Location]]:
    """Each with the wheels that are there for it."""
    releases = defaultdict[tuple[str, str], list[Location]](list)
    for at in wheels:
        releases[at.file.release].append(at)
    tried: list[tuple[Location, list[Machine]]] = []
    for release in releases.values():
        names = list({each.name.tags: each.name for each in release}.values())
        on = {name.tags: sorted(machines_for(name, names)) for name in names}
        tried += ((at, on[at.name.tags]) for at in sorted(release, key=lambda each: each.key))
    cases = defaultdict[Case, list[Location]](list)
    for at, its in in_parallel(lambda each: (each[0], _admitted(offers, *each)), tried):
        for machine in its:
            variant = offers.index_of(at.variant).variant
            cases[Case(variant, at.file.project, at.file.version, machine)].append(at)
    return cases


def _admitted(offers: Offers, at: Location, tried: list[Machine]) -> list[Machine]:
    """A wheel for many Pythons that refuses all of these is tried on one that it admits."""
    bounds: list[str | None] = []
    with suppress(GapError, WheelmendError):
        bounds = [] if own_python(at.name) else _bounds(offers.index_of(at.variant), at)

    def admits(machine: Machine) -> bool:
        return not (uv.can_stand_in_for(machine) and any(excludes(b, machine) for b in bounds))

    if any(map(admits, tried)):
        return tried
    moved = (sorted({m._replace(python=python) for m in tried}) for python in pythons_for(at.name))
    return next((each for each in moved if any(map(admits, each))), tried)


def _bounds(index: VariantIndex, at: Location) -> list[str | None]:
    """Requires-Python, as its link and the wheel itself state it."""
    stated = (e.requires_python for e in index.files(at.file.project) if e.file_key == at.key)
    return [*stated, *MetadataFields.parse(index.metadata_at(at)).values("Requires-Python")]


def _answer(resolver: Resolver, offers: Offers, case: Case, wheels: list[Location]) -> Resolution:
    index, can_ask = offers.index_of(case.variant), uv.can_stand_in_for(case.machine)
    try:
        listed = {each.file_key for each in index.files(case.project)}
        if not (wheels := [each for each in wheels if each.key in listed]):
            return Resolution(unseen=("its variant's own page does not list it",))
        with suppress(GapError):  # Then uv meets the same gap.
            if not any(_may_fail(index, each, case.machine, can_ask) for each in wheels):
                return Resolution()
    except WheelmendError as error:
        return Resolution(unseen=(error.cause.removesuffix("."),))
    if all(each.name.label for each in wheels):
        return Resolution(unseen=("uv passes over wheels with a variant label",))
    if not can_ask:
        return Resolution(unseen=(f"uv can't stand in for {machines.in_words([case.machine])}",))
    alone = offers.channel.settings.self_contained.has(case.project)
    return resolver.ask(Question(index, *case[1:], alone=alone))


def _may_fail(index: VariantIndex, at: Location, machine: Machine, can_ask: bool) -> bool:
    """A wheel that requires nothing needs no resolver. Nor does one on a Python it isn't for."""
    fields = MetadataFields.parse(index.metadata_at(at))
    if can_ask and any(excludes(each, machine) for each in _bounds(index, at)):
        # An index may be stricter on purpose, but no wheel means to refuse its one Python.
        is_by_itself = any(excludes(each, machine) for each in fields.values("Requires-Python"))
        return is_by_itself and own_python(at.name) is not None
    tagged = (e.filename for e in index.files(at.file.project) if e.filename.count("-") > 4)
    names = filter(None, map(wheel_name, tagged))
    rivals = (each for each in names if each.parsed_version == at.file.version)
    is_outranked = any(
        e.tags == at.name.tags and e.build_order > at.name.build_order for e in rivals
    )
    return is_outranked or bool(fields.values("Requires-Dist"))


class _Summary:
    def __init__(
        self,
        offers: Offers,
        others: Sequence[Offers],
        wheels: dict[Case, list[Location]],
        answers: dict[Case, Resolution],
    ) -> None:
        self._offers, self._others, self._wheels, self._answers = offers, others, wheels, answers
        self._reader = offers.reader

    def verdict(self) -> Verdict:
        findings, unseen = list(self._failures()), list(self._unseen())
        if self._answers and any(each.has("version") for each in self._offers.channel.pages):
            unseen.append("The pages of all versions were resolved as one index, not each alone.")
        try:
            findings += [*self._absent(), *self._missing_pages()]
        except WheelmendError as error:
            unseen.append(f"The dependencies' pages were not compared. {error.cause}")
        return Verdict(findings, unseen)

    def _finding(
        self, severity: Severity, cases: Sequence[Case], message: str, names: Iterable[str]
    ) -> Finding:
        keys = [each.key for case in cases for each in self._wheels[case]]
        where = self._reader.url(self._reader.primary, keys[0])
        return Finding(_CHECK, severity, where, message, (*keys, cases[0].project, *names))

    def _failures(self) -> Iterator[Finding]:
        """One for all the variants on which a release fails by one chain, on the same machines."""
        by_variant = defaultdict[tuple[object, ...], list[Case]](list)
        for case, answer in self._answers.items():
            if answer.failure:
                by_variant[case.variant, case.project, case.version.public, answer.chain].append(
                    case
                )
        alike = defaultdict[tuple[object, ...], list[Case]](list)
        for (_, *rest), cases in by_variant.items():
            alike[*rest, frozenset(each.machine for each in cases)] += cases
        for cases in alike.values():
            first, answer = cases[0], self._answers[cases[0]]
            chain = " -> ".join((first.project, *answer.chain))
            message = f"{_release(cases)} does not install for "
            message += f"{machines.in_words(each.machine for each in cases)} ({chain}). "
            message += answer.failure.removesuffix(".")
            yield self._finding(Severity.ERROR, cases, message, answer.chain)

    def _absent(self) -> Iterator[Finding]:
        needing = defaultdict[tuple[str, str], list[Case]](list)
        for case, answer in self._answers.items():
            for name in answer.absent:
                needing[case.variant, name].append(case)
        expected = dict(zip(needing, in_parallel(self._why_expected, needing), strict=True))
        alike = defaultdict[tuple[str, str, Severity, str], dict[str, list[Case]]](dict)
        for (variant, name), cases in sorted(needing.items()):
            for case in cases:
                group = alike[variant, case.project, *expected[variant, name]]
                group.setdefault(name, []).append(case)
        to_pypi = dict[str, list[Case]]()
        for (_, _, severity, why), by_name in alike.items():
            cases = [case for its in by_name.values() for case in its]
            if severity == Severity.NOTE:
                to_pypi |= {name: to_pypi.get(name, []) + its for name, its in by_name.items()}
                continue
            message = f"{_release(cases)} needs {some(by_name, 20)}, which its index lacks, {why}"
            found = self._finding(severity, cases, message, by_name)
            is_promotable = self._others and why.endswith("channel has that")
            yield replace(found, own_remedy="Promote that too.") if is_promotable else found
        if to_pypi:
            projects = sorted({case.project for cases in to_pypi.values() for case in cases})
            root = min(page.root for page in self._offers.channel.pages)
            yield Finding(
                _CHECK,
                Severity.NOTE,
                self._reader.url(self._reader.primary, root),
                f"leaves {some(sorted(to_pypi), 20)} to PyPI, for {some(projects)}",
                own_remedy="No action is needed if users add this index with --extra-index-url or "
                "--find-links.",
            )

    def _why_expected(self, absent: tuple[str, str]) -> tuple[Severity, str]:
        (variant, name), offers = absent, self._offers
        if offers.is_on_the_list(variant, name):
            return Severity.ERROR, "although its list of projects names that"
        if offers.stores_lacking(variant, name):
            return Severity.ERROR, "although a mirror has a page for that"
        for other in (each for each in self._others if each.index_of(variant).files(name)):
            return Severity.WARNING, f"although the {other.channel.name} channel has that"
        has_siblings = offers.channel.has_variant_pages and variant != TOP_LEVEL
        for sibling in self._reader.variants(offers.channel, name) if has_siblings else ():
            if sibling != variant and offers.files(sibling, name):
                return Severity.WARNING, f"although the variant {sibling} has that"
        return Severity.NOTE, ""

    def _missing_pages(self) -> Iterator[Finding]:
        """A mirror that has a release's page is an index too, and needs its dependencies' pages."""
        offers, needed = self._offers, dict[tuple[str, str], Case]()
        for case, answer in self._answers.items():
            needed |= {(case.variant, name): case for name in answer.installed}
        lacking = in_parallel(lambda each: offers.stores_lacking(*each), needed)
        for ((variant, name), case), stores in zip(needed.items(), lacking, strict=True):
            for store in sorted(set(stores) - set(offers.stores_lacking(variant, case.project))):
                key = offers.page_keys(variant, name)[0]
                message = f"is missing, but the primary has it, and {_release([case])} needs it"
                where, about = self._reader.url(store, key), (key, name, case.project)
                yield Finding("page-missing", Severity.ERROR, where, message, about)

    def _unseen(self) -> Iterator[str]:
        by_clause = defaultdict[str, list[Case]](list)
        for case, answer in self._answers.items():
            for clause in answer.unseen:
                by_clause[clause].append(case)
        beyond_uv = [c for c in by_clause if c.startswith("uv can't stand in")]
        if cases := [case for clause in beyond_uv for case in by_clause.pop(clause)]:
            by_clause[f"uv can't stand in for {machines.in_words(c.machine for c in cases)}"] = (
                cases
            )
        for clause, cases in list(by_clause.items())[:_MOST_UNSEEN]:
            releases = some(sorted({f"{each.project} {each.version.public}" for each in cases}))
            yield f"Not all of {releases} was resolved: {clause}."
        if more := max(0, len(by_clause) - _MOST_UNSEEN):
            yield f"There were {more:,} more such gaps in resolving."


def _release(cases: Sequence[Case]) -> str:
    variants = sorted({each.variant for each in cases} - {TOP_LEVEL})
    on = f" on {some(variants, 20)}" if variants else ""
    return f"{cases[0].project} {cases[0].version.public}{on}"

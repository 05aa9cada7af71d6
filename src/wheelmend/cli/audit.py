"""`wheelmend audit`."""

import re
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from wheelmend.audit.findings import Check, Severity
from wheelmend.audit.mends import recipe_text
from wheelmend.audit.release import Matrix
from wheelmend.audit.run import Audit, Entry, Target, audit
from wheelmend.audit.waivers import Waiver, parse_waivers
from wheelmend.cli import options, site_options
from wheelmend.cli.view import Annotation, Block, Code, Output, Table
from wheelmend.errors import FindingsError
from wheelmend.fixes.recipe import AppliesTo
from wheelmend.index.find import find_wheels, wanted_variants
from wheelmend.index.outside import files_matching
from wheelmend.index.selection import runs_on
from wheelmend.progress import Reporter
from wheelmend.wheel.variant import variant_as_typed

_ROWS_A_CHECK = 10


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "wheels",
        nargs="*",
        metavar="WHEEL",
        help="paths, URLs or file names on the channel; default: the selection",
    )
    add(
        "--waive",
        action="append",
        default=[],
        metavar="CHECK[:GLOB]",
        help="accept a check's findings, in the members or wheels that match; repeatable",
    )
    options.add_selection(parser)
    options.add_recipes(parser, default="none; only its `waive` key counts here")
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    waivers = _waivers(args)
    site = site_options.site_from(args, reporter)
    given = _given_wheels([*args.wheels, args.wheel or ""])
    found = [
        wheel
        for each in given or [""]
        for wheel in find_wheels(site, options.selection_from(args, site, each), allow_holes=True)
    ]
    targets = [Target(wheel.location.name, wheel.location.variant, wheel.open) for wheel in found]
    matrix = Matrix(runs_on)
    if not given:
        selection = options.selection_from(args, site)
        spelled = {each.variant.lower(): each.variant for each in targets}
        named = map(variant_as_typed, wanted_variants(site, selection))
        variants = tuple(dict.fromkeys(spelled.get(each, each) for each in named))
        matrix = Matrix(runs_on, variants, selection.pythons)
    return _render(targets, audit(targets, matrix, waivers, site.work_dir, reporter))


def _given_wheels(texts: list[str]) -> list[str]:
    given = []
    for text in map(str.strip, texts):
        # A list in one argument, as from a workflow; a path may hold spaces and commas itself.
        given += re.split(r"(?<=\.whl)[\s,]+|(?<=[0-9a-fA-F]{64})[\s,]+|\s*\n\s*", text)
    return list(
        dict.fromkeys(each for text in given if text for each in files_matching(text) or [text])
    )


def _waivers(args: Namespace) -> list[Waiver]:
    waivers = parse_waivers(args.waive, "--waive", AppliesTo())
    for recipe in options.recipes_from(args, default=()):
        info = recipe.info
        waivers += parse_waivers(info.waive, f'Recipe {info.name}, "waive"', info.applies_to)
    return waivers


def _recipe(entries: list[Entry]) -> str | None:
    fixes = [fix for entry in entries for fix in entry.finding.fixes]
    first = entries[0]
    name = f"mend-{first.finding.check}"
    return recipe_text(name, first.wheel, first.variant, fixes) if fixes else None


def _json(entry: Entry) -> dict[str, Any]:
    finding = entry.finding
    return {
        "wheel": entry.title,
        "variant": entry.variant,
        "check": finding.check,
        "severity": finding.severity,
        "path": finding.path,
        "message": finding.message,
        "recipe": _recipe([entry]),
    }


def _blocks(entries: list[Entry]) -> Iterator[Block]:
    by_wheel: dict[tuple[str, str], dict[tuple[Severity, Check], list[Entry]]] = defaultdict(dict)
    for entry in entries:
        kind = (entry.finding.severity, entry.finding.check)
        by_wheel[entry.title, entry.variant].setdefault(kind, []).append(entry)
    titles = Counter(title for title, _ in by_wheel)
    captions_by_recipe: dict[str, str] = {}
    for (title, variant), by_kind in by_wheel.items():
        rows: list[list[str]] = []
        for kind, alike in by_kind.items():
            rows += [[*kind, e.finding.path, e.finding.message] for e in alike[:_ROWS_A_CHECK]]
            if len(alike) > _ROWS_A_CHECK:
                rows.append([*kind, "", f"and {len(alike) - _ROWS_A_CHECK:,} more; see --json"])
            severity, check = kind
            if severity != Severity.NOTE and (recipe := _recipe(alike)):
                captions_by_recipe.setdefault(recipe, f"Recipe for {check} in {title}")
        yield f"{title} ({variant})" if titles[title] > 1 else title
        yield Table(["severity", "check", "path", "evidence"], rows)
    yield from (Code(caption, recipe) for recipe, caption in captions_by_recipe.items())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _render(targets: list[Target], result: Audit) -> Output:
    tally = Counter(entry.finding.severity for entry in result.standing)
    counts = [_count(tally[severity], severity) for severity in Severity]
    summary = f"{_count(len(targets), 'wheel')}: {', '.join(counts)}, {len(result.waived)} waived."
    data = {
        "findings": [_json(entry) for entry in result.standing],
        "waived": [_json(entry) for entry in result.waived],
        "wheels": [{"filename": str(each.name), "variant": each.variant} for each in targets],
    }
    error = None
    if errors := tally[Severity.ERROR]:
        error = FindingsError(
            f"The audit found {_count(errors, 'error')}.",
            "Save a suggested recipe and give it to `wheelmend repackage --recipe`, "
            "or accept a finding with --waive CHECK[:GLOB].",
        )
    annotations = [
        Annotation(
            entry.finding.severity,
            f"{entry.finding.check} in {entry.title}",
            f"{entry.finding.path} {entry.finding.message}".strip(),
        )
        for entry in result.standing
    ]
    return Output("Audit", [*_blocks(result.standing), summary], data, error, annotations)

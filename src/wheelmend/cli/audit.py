"""`wheelmend audit`."""

import re
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelmend.audit.coverage import Coverage
from wheelmend.audit.findings import Check, Severity
from wheelmend.audit.given import wheels_among
from wheelmend.audit.recipe import recipe_for
from wheelmend.audit.release import Matrix
from wheelmend.audit.run import Audit, Entry, Target, audit
from wheelmend.audit.saving import save_recipes
from wheelmend.cli import options, site_options
from wheelmend.cli.view import Annotation, Block, Code, Output, Table
from wheelmend.disk import user_path
from wheelmend.errors import FindingsError, UsageError
from wheelmend.index.find import find_wheels, wanted_variants
from wheelmend.installers.choice import runs_on
from wheelmend.progress import Reporter
from wheelmend.spelling import counted, some
from wheelmend.wheel.variant import variant_as_typed

_ROWS_A_CHECK = 10
_NAMES_SHOWN = 3


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "wheels",
        nargs="*",
        metavar="WHEEL",
        help="paths, folders, URLs, s3://BUCKET/PREFIX, or file names on the channel",
    )
    options.add_waive(parser)
    add(
        "--save-recipe",
        metavar="DIR",
        help="write one recipe file a wheel into this folder, with every known cure",
    )
    add("--for-pypi", action="store_true", help="also report what PyPI would refuse")
    options.add_selection(parser)
    options.add_from_index(parser)
    options.add_recipes(parser, default="none; the audit reads only a recipe's `waive` key")
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Audits the wheels, and saves the suggested recipes if asked to."""
    waivers = options.waivers_from(args)
    site = site_options.site_from(args, reporter)
    # --package takes several values, so it also gets the wheels that follow it.
    strays = [each for each in args.package if re.search(r"\.whl|[/*]", each)]
    args.package = [each for each in args.package if each not in strays]
    args.wheel, others = wheels_among(site, [*args.wheels, *strays, *args.wheel])
    selections = options.wheels_from(args, site)
    found = find_wheels(site, selections, allow_holes=True)
    targets = [Target(wheel.location.name, wheel.location.variant, wheel.open) for wheel in found]
    matrix = Matrix(runs_on)
    # Where each line has variants or Pythons of its own, no one matrix is meant.
    selection = selections[0]
    if not selection.wheel and len({(each.variants, each.pythons) for each in selections}) == 1:
        spelled = {each.variant.lower(): each.variant for each in targets}
        named = map(variant_as_typed, wanted_variants(site, selection))
        variants = tuple(dict.fromkeys(spelled.get(each, each) for each in named))
        matrix = Matrix(runs_on, variants, selection.pythons)
    folder = None if args.save_recipe is None else _prepared(args.save_recipe)
    result = audit(targets, matrix, waivers, site.work_dir, reporter, for_pypi=args.for_pypi)
    saved = save_recipes(targets, result, folder, site.work_dir, reporter) if folder else None
    return _render(targets, result, saved, others)


def _prepared(text: str) -> Path:
    """Makes the folder before the audit, so that a slip in its name costs no time."""
    folder = user_path(text.strip())
    if not text.strip() or folder.is_file():
        raise UsageError(
            f"--save-recipe is {text!r}, which is not a folder.",
            "Name a folder: each wheel gets a file of its own in it.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _json(entry: Entry) -> dict[str, Any]:
    finding = entry.finding
    return {
        "wheel": entry.title,
        "variant": entry.variant,
        "check": finding.check,
        "severity": finding.severity,
        "path": finding.path,
        "message": finding.message,
        "recipe": recipe_for([finding], entry.wheel, entry.variant),
    }


def _blocks(entries: list[Entry]) -> Iterator[Block]:
    """A table of findings for each wheel. Wheels with the same findings share one."""
    by_wheel: dict[tuple[str, str], dict[tuple[Severity, Check], list[Entry]]] = defaultdict(dict)
    for entry in entries:
        kind = (entry.finding.severity, entry.finding.check)
        by_wheel[entry.title, entry.variant].setdefault(kind, []).append(entry)
    titles = Counter(title for title, _ in by_wheel)
    holders: dict[tuple[tuple[str, ...], ...], list[str]] = defaultdict(list)
    for (title, variant), by_kind in by_wheel.items():
        rows: list[tuple[str, ...]] = []
        for kind, alike in by_kind.items():
            rows += [(*kind, e.finding.path, e.finding.message) for e in alike[:_ROWS_A_CHECK]]
            if len(alike) > _ROWS_A_CHECK:
                rows.append((*kind, "", f"and {len(alike) - _ROWS_A_CHECK:,} more; see --json"))
        holders[tuple(rows)].append(f"{title} ({variant})" if titles[title] > 1 else title)
    for shared, names in holders.items():
        if len(names) > 1:
            yield f"In each of these {len(names)}:"
        yield from names if len(names) <= _NAMES_SHOWN else [some(names, _NAMES_SHOWN)]
        yield Table(["severity", "check", "path", "evidence"], shared)


def _recipes(targets: list[Target], result: Audit) -> Iterator[Block]:
    cured: dict[str, list[str]] = defaultdict(list)
    for target in targets:
        findings = result.curable(target)
        if recipe := recipe_for(findings, target.name, target.variant):
            checks = ", ".join(dict.fromkeys(finding.check for finding in findings))
            cured[recipe].append(f"{checks} in {target.name}")
    for recipe, (first, *others) in cured.items():
        more = f" and {counted(len(others), 'other wheel')}" if others else ""
        yield Code(f"Recipe for {first}{more}", recipe)


def _saved(paths: list[Path | None]) -> Iterator[Block]:
    yield from (Code(f"Saved as {path}", path.read_text("utf-8")) for path in paths if path)
    if not any(paths):
        yield "No recipe was saved, since no finding has a known cure."


def _coverage(coverage: list[Coverage]) -> str:
    formats = Counter(each for wheel in coverage for each in wheel.inspected.elements())
    kinds = Counter(kind for wheel in coverage for kind in wheel.not_inspected.values())
    inspected = ", ".join(f"{number:,} {name}" for name, number in sorted(formats.items()))
    passed_over = "; ".join(f"{kind} ({number:,})" for kind, number in kinds.most_common())
    return f"Binaries inspected: {inspected or 'none'}. Not inspected: {passed_over or 'nothing'}."


def _python_coverage(coverage: list[Coverage]) -> Iterator[str]:
    modules = sum((wheel.modules for wheel in coverage), Counter[str]())
    if modules:
        yield (
            f"Python modules: {modules['all']:,}, of which {modules['searched']:,} were searched "
            f"for imports and {modules['parsed']:,} parsed."
        )


def _wheel_json(target: Target, coverage: Coverage, recipe_file: Path | None) -> dict[str, Any]:
    return {
        "filename": str(target.name),
        "variant": target.variant,
        "inspected": dict(coverage.inspected),
        "not_inspected": [{"path": p, "kind": kind} for p, kind in coverage.not_inspected.items()],
        "python_modules": {key: coverage.modules[key] for key in ("all", "searched", "parsed")},
        "recipe_file": recipe_file and str(recipe_file),
    }


def _remedy(result: Audit, saved: list[Path | None] | None) -> str:
    """Points to the suggested recipes only if one of them cures an error."""
    errors = (each for each in result.standing if each.finding.severity == Severity.ERROR)
    has_cure = any(recipe_for([each.finding], each.wheel, each.variant) for each in errors)
    if has_cure and saved is None:
        cure = (
            "Save the suggested recipes with --save-recipe DIR and give them to "
            "`wheelmend repackage --recipe`"
        )
    elif has_cure and saved and any(saved):
        cure = "Give the saved recipes to `wheelmend repackage --recipe`"
    else:
        cure = "No recipe is suggested for that. Mend the cause that the evidence names"
    return f"{cure}, or accept a finding with --waive CHECK[:GLOB]."


def _render(
    targets: list[Target], result: Audit, saved: list[Path | None] | None, others: list[str]
) -> Output:
    """`saved` has each target's recipe file, and is None if none were asked for.

    `others` are the given files that are no wheels.
    """
    tally = Counter(entry.finding.severity for entry in result.standing)
    counts = [counted(tally[severity], severity) for severity in Severity]
    summary = f"{counted(len(targets), 'wheel')}: {', '.join(counts)}, {len(result.waived)} waived."
    wheels = zip(targets, result.coverage, saved or [None] * len(targets), strict=True)
    data = {
        "findings": [_json(entry) for entry in result.standing],
        "waived": [_json(entry) for entry in result.waived],
        "wheels": [_wheel_json(*each) for each in wheels],
        "passed_over": others,
    }
    error = None
    if errors := tally[Severity.ERROR]:
        remedy = _remedy(result, saved)
        error = FindingsError(f"The audit found {counted(errors, 'error')}.", remedy)
    annotations = [
        Annotation(
            entry.finding.severity,
            f"{entry.finding.check} in {entry.title}",
            f"{entry.finding.path} {entry.finding.message}".strip(),
        )
        for entry in result.standing
    ]
    recipes = _recipes(targets, result) if saved is None else _saved(saved)
    seen = [_coverage(result.coverage), *_python_coverage(result.coverage)]
    if files := [each for each in others if not each.endswith("/")]:
        seen.append(f"Passed over {counted(len(files), 'file')} besides wheels: {some(files, 3)}.")
    if folders := [each for each in others if each.endswith("/")]:
        seen.append(f"Did not enter {counted(len(folders), 'subfolder')}: {some(folders, 3)}.")
    blocks = [*_blocks(result.standing), *recipes, *seen, summary]
    return Output("Audit", blocks, data, error, annotations)

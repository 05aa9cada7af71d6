"""`wheelmend status`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from wheelmend.cli import options, site_options
from wheelmend.cli.view import Annotation, Block, Output, Table, abridged
from wheelmend.fixes.recipe import Recipe, builtin_names
from wheelmend.operations.status import Need, Verdict, status
from wheelmend.progress import Reporter
from wheelmend.spelling import counted, some

if TYPE_CHECKING:
    from wheelmend.github.upstream import Upstream


def add_arguments(parser: ArgumentParser) -> None:
    options.add_selection(parser)
    options.add_from_index(parser)
    options.add_recipes(parser, default="all built-in ones")
    parser.add_argument(
        "--branch",
        type=str.strip,
        default="",
        help="look for each recipe's upstream pull request in this branch, such as release/2.14",
    )
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Tells which recipes the selected wheels still need."""
    recipes = options.recipes_from(args, default=tuple(builtin_names()))
    site = site_options.site_from(args, reporter)
    verdicts = status(site, options.wheels_from(args, site), recipes)
    upstreams = _upstreams(recipes, args.branch.removeprefix("refs/heads/"), reporter)

    alike: dict[tuple[str, str, str], list[str]] = {}
    for each in verdicts:
        reason = "needs review: " * each.needs_review + each.reason
        alike.setdefault((each.recipe, each.need, reason), []).append(each.location.filename)
    rows = [[recipe, some(names, 2), *rest] for (recipe, *rest), names in alike.items()]
    blocks: list[Block] = abridged(Table(["recipe", "wheels", "status", "reason"], rows))
    if upstreams:
        rows = [
            [name, up.pull_request, up.branch, up.status, up.evidence] for name, up in upstreams
        ]
        blocks.append(Table(["recipe", "pull request", "branch", "status", "evidence"], rows))
    tally = Counter(each.need for each in verdicts)
    blocks.append(", ".join(f"{tally[need]} {need}" for need in Need) + ".")
    if doubtful := sum(each.needs_review for each in verdicts):
        blocks.append(f"Review {doubtful} of these: the fault may live on.")
    data = {
        "wheels": list(map(_json, verdicts)),
        "upstream": [{"recipe": name} | asdict(upstream) for name, upstream in upstreams],
    }
    return Output("Status", blocks, data, annotations=_annotations(verdicts))


def _upstreams(
    recipes: Sequence[Recipe], branch: str, reporter: Reporter
) -> list[tuple[str, "Upstream"]]:
    named = [(each.info.name, each.info.upstream) for each in recipes if each.info.upstream]
    if branch and not named:
        reporter.warn(f"No recipe names an upstream pull request to look for in {branch}.")
    if named and not branch:
        reporter.note("With --branch, status also looks for each recipe's upstream pull request.")
    if not (named and branch):
        return []
    from wheelmend.github.upstream import look_up

    pulls = dict.fromkeys(pull for _, pull in named)
    found = {pull: look_up(pull, branch, reporter) for pull in pulls}
    return [(name, found[pull]) for name, pull in named]


def _json(verdict: Verdict) -> dict[str, Any]:
    location = verdict.location
    return {
        "recipe": verdict.recipe,
        "filename": location.filename,
        "variant": location.variant,
        "python": location.name.interpreter,
        "status": verdict.need,
        "reason": verdict.reason,
        "needs_review": verdict.needs_review,
    }


def _annotations(verdicts: Sequence[Verdict]) -> list[Annotation]:
    """One a recipe, since the wheels of a release mostly share their faults."""
    by_title: dict[str, list[Verdict]] = {}
    for each in verdicts:
        if each.needs_review or each.need == Need.STILL_NEEDED:
            what = "needs review" if each.needs_review else "is still needed"
            by_title.setdefault(f"{each.recipe} {what}", []).append(each)
    return [
        Annotation(
            "warning",
            title,
            f"{counted(len(alike), 'wheel')}, such as {alike[0].location.filename}: "
            f"{alike[0].reason}",
        )
        for title, alike in by_title.items()
    ]

"""Fixing without publishing: `--output-dir` and `--dry-run`."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from wheelmend.disk import require_room, whole_file
from wheelmend.errors import UsageError
from wheelmend.index.catalog import FoundWheel
from wheelmend.index.cdn import public_roots
from wheelmend.index.find import find_wheels
from wheelmend.index.outside import is_url
from wheelmend.index.placing import place_renamed
from wheelmend.index.published import require_published_hash
from wheelmend.operations.recipe_scope import warn_of_idle_recipes
from wheelmend.operations.request import Request
from wheelmend.operations.results import Report, WheelResult
from wheelmend.site.site import Site
from wheelmend.wheel.head_start import HeadStart
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.splice import describe_mended, splice
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


def fix_locally(site: Site, request: Request, output_dir: Path | None) -> Report:
    """Without `output_dir`, computes the changes and the new hashes and writes nothing."""
    results: list[WheelResult] = []
    wheels = request.candidates(site, find_wheels(site, request.selections))
    warn_of_warming(site, wheels)
    for found in wheels:
        results.append(fix_one(site, request, found, output_dir, results))
    outcomes = [(each.location, done.status) for each, done in zip(wheels, results, strict=True)]
    warn_of_idle_recipes(site.reporter, request.recipes, outcomes)
    return Report(tuple(results))


def warn_of_warming(site: Site, wheels: Iterable[FoundWheel]) -> None:
    """Before these wheels are read whole."""

    def is_public(wheel: FoundWheel) -> bool:
        if not wheel.outside:
            return wheel.revision is None
        roots = public_roots(site) if is_url(wheel.outside) else ()
        return any(wheel.outside.startswith(f"{root}/") for root in roots)

    if any(map(is_public, wheels)):
        site.reporter.warn(
            "The wheels are read whole from the site's public address, which warms any CDN there "
            "with their old bytes: it will serve those after a commit, until it is purged. "
            "Credentials that can read the store avoid this, and `wheelmend plan` reads far less."
        )


def fix_one(
    site: Site,
    request: Request,
    found: FoundWheel,
    output_dir: Path | None = None,
    earlier: Sequence[WheelResult] = (),
) -> WheelResult:
    source = found.open()
    with ExitStack() as stack:
        is_local = isinstance(source, LocalFile)
        head_start = stack.enter_context(HeadStart(source)) if is_local else None
        mended = request.mend(site, found, source)
        wheel = mended.wheel
        if mended.status == Status.NOT_APPLICABLE:
            return WheelResult(
                found.location, mended.status, (), mended.reason, found.sha256, found.sha256
            )
        output = output_dir and _output_for(wheel, found, output_dir, earlier)
        if request.smoke:
            from wheelmend.smoke import smoke_test

            smoke_test(wheel, request.recipes, site.reporter)
        sinks = []
        if output:
            output.parent.mkdir(parents=True, exist_ok=True)
            require_room(output.parent, source.size, output.name, "--output-dir")
            sinks.append(stack.enter_context(whole_file(output, source.size)).write)
        spliced = splice(wheel, sinks, site.reporter, head_start)
        accepted = request.accepted_sha256
        require_published_hash(source.label, found.sha256, spliced.old_sha256, accepted)
    channel = site.channel(found.location.channel)
    location = place_renamed(None, channel, found.location, wheel.name)
    return WheelResult(
        location,
        Status.FIXED if output and wheel.edited else mended.status,
        mended.changes + describe_mended(spliced.mended),
        mended.reason,
        spliced.old_sha256,
        spliced.sha256,
        renamed_from=found.location.filename if location != found.location else None,
        output=str(output) if output else None,
        diffs=() if output_dir else mended.diffs,
    )


def _output_for(
    wheel: Wheel, found: FoundWheel, folder: Path, earlier: Sequence[WheelResult]
) -> Path | None:
    """None where the wheel needs no fix and already lies there."""
    output = folder / str(wheel.name)
    if any(result.output == str(output) for result in earlier):
        raise UsageError(
            f"Two of the selected wheels would both be written to {output}.",
            "Select one variant at a time, each with an --output-dir of its own.",
        )
    is_input = output.exists() and Path(found.outside).resolve() == output.resolve()
    if is_input and wheel.edited:
        raise UsageError(
            f"The fixed wheel would overwrite its own input, {output}.",
            "Choose another --output-dir.",
        )
    return None if is_input else output

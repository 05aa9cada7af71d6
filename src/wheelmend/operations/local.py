"""Fixing without publishing: `--output-dir` and `--dry-run`."""

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from wheelmend.disk import user_path
from wheelmend.errors import UsageError, require_published_hash
from wheelmend.index.find import find_wheels
from wheelmend.index.locate import place_renamed
from wheelmend.index.outside import bucket_and_key, is_url
from wheelmend.index.purge import public_roots
from wheelmend.index.read import FoundFile
from wheelmend.operations.output import OutputBucket, OutputDir, OutputFolder, in_the_way
from wheelmend.operations.recipe_scope import warn_of_idle_recipes
from wheelmend.operations.request import Request
from wheelmend.operations.results import Report, WheelResult
from wheelmend.site.file_name import wheel_name
from wheelmend.site.site import Site
from wheelmend.store.address import BucketAddress
from wheelmend.wheel.head_start import HeadStart
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.splice import Spliced, describe_mended, splice
from wheelmend.wheel.status import Status
from wheelmend.wheel.tape import Sink
from wheelmend.wheel.wheel import Wheel


def output_dir_as_typed(site: Site, text: str) -> OutputDir:
    """A folder, or `s3://BUCKET/PREFIX`. Raises UsageError for anything else that is like a URL."""
    if not re.match(r"(?i)s3:|[a-z][a-z0-9+.-]*:/", text.strip()):
        return OutputFolder(user_path(text), site.reporter)
    bucket, prefix = bucket_and_key(text, "--output-dir")
    return OutputBucket(site, BucketAddress("s3", bucket, prefix and f"{prefix}/", "--output-dir"))


def fix_locally(site: Site, request: Request, output_dir: OutputDir, *, dry_run: bool) -> Report:
    """Writes fixed wheels to an output folder, and publishes nothing.

    A dry run computes the changes and the new hashes, finds collisions, and writes nothing.
    """
    wheels = request.candidates(site, find_wheels(site, request.selections))
    warn_of_warming(site, wheels)
    warn_of_idle_recipes(site.reporter, request.recipes, [(w.location, None) for w in wheels])
    # One wheel is checked as it is written, which saves a pass.
    if dry_run or len(wheels) > 1:
        _require_no_collision(site, request, wheels, output_dir)
    folder = None if dry_run else output_dir
    results = [fix_one(site, request, each, folder, is_for_a_folder=True) for each in wheels]
    for each in (w for w, its in zip(wheels, results, strict=True) if its.sha256 and w.is_yanked):
        site.reporter.warn(f"{each.location.key} is yanked, and its copy will not say so.")
    if not any(each.outside for each in wheels):
        _warn_of_other_builds(site, output_dir, [each.location.name for each in results])
    return Report(tuple(results))


def _warn_of_other_builds(site: Site, output_dir: OutputDir, written: list[WheelName]) -> None:
    """An upload of the whole folder would take an earlier command's unfixed wheel along."""
    untagged = {replace(each, build="") for each in written}
    for name in filter(None, map(wheel_name, output_dir.names())):
        if name not in written and replace(name, build="") in untagged:
            site.reporter.warn(
                f"{output_dir.url(str(name))} is another build of one of these wheels. Delete it, "
                "unless it is to be uploaded too."
            )


def warn_of_warming(site: Site, wheels: Iterable[FoundFile]) -> None:
    """Warns if reading these wheels whole would fill a CDN with their old bytes."""

    def is_public(wheel: FoundFile) -> bool:
        if not wheel.outside:
            return wheel.revision is None and not wheel.location.is_elsewhere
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
    found: FoundFile,
    output_dir: OutputDir | None = None,
    *,
    is_for_a_folder: bool = False,
) -> WheelResult:
    """Fixes one wheel. Without `output_dir`, it only computes the changes and the new hash."""
    source, output = found.open(), None
    with ExitStack() as stack:
        is_local = isinstance(source, LocalFile)
        head_start = stack.enter_context(HeadStart(source)) if is_local else None
        mended = request.mend(site, found, source)
        wheel = mended.wheel
        if mended.status == Status.NOT_APPLICABLE:
            return WheelResult(
                found.location, mended.status, (), mended.reason, found.sha256, found.sha256
            )
        if output_dir and not _is_in_place(wheel, output_dir):
            output = output_dir.url(str(wheel.name))
        if request.smoke:
            from wheelmend.smoke import smoke_test

            smoke_test(wheel, request.recipes, site.reporter)
        make = partial(_checked_splice, site, request, found, wheel, head_start)
        if output_dir and output:
            spliced = output_dir.write(str(wheel.name), source.size, make)
        else:
            spliced = make(())
    channel = site.channel(found.location.channel)
    location = place_renamed(None, channel, found.location, wheel.name)
    is_moved = location != found.location and not found.outside
    return WheelResult(
        location,
        Status.FIXED if output and wheel.edited else mended.status,
        mended.changes + describe_mended(spliced.mended),
        mended.reason,
        spliced.old_sha256,
        spliced.sha256,
        renamed_from=found.location.filename if location != found.location else None,
        output=output,
        diffs=() if output_dir else mended.diffs,
        source_variant=found.location.variant if is_for_a_folder and is_moved else None,
    )


def _checked_splice(
    site: Site,
    request: Request,
    found: FoundFile,
    wheel: Wheel,
    head_start: HeadStart | None,
    sinks: Sequence[Sink],
) -> Spliced:
    spliced, label = splice(wheel, sinks, site.reporter, head_start), wheel.archive.source.label
    require_published_hash(label, found.sha256, spliced.old_sha256, request.accepted_sha256)
    return spliced


def _is_in_place(wheel: Wheel, output_dir: OutputDir) -> bool:
    """Whether the wheel needs no fix and already lies there. An input is never overwritten."""
    is_input = output_dir.is_input(str(wheel.name), wheel.archive.source)
    if is_input and wheel.edited:
        raise UsageError(
            f"The fixed wheel would overwrite its own input, {output_dir.url(str(wheel.name))}.",
            "Choose another --output-dir.",
        )
    return is_input


def _require_no_collision(
    site: Site, request: Request, wheels: Sequence[FoundFile], output_dir: OutputDir
) -> None:
    """Reads each wheel's directory, and the whole wheel only where its output's name is taken."""
    claims: dict[str, FoundFile] = {}
    obstacles = []
    for found in wheels:
        mended = request.mend(site, found, found.open())
        if mended.status == Status.NOT_APPLICABLE:
            continue
        filename = str(mended.wheel.name)
        # Installers, PyPI and some file systems take names that differ in case for the same.
        first = claims.setdefault(filename.lower(), found)
        if first is not found and not (found.sha256 and found.sha256 == first.sha256):
            raise UsageError(
                f"Two of the selected wheels would both be written to {output_dir.url(filename)}: "
                f"{_origin(first)} and {_origin(found)}.",
                "Select one variant for each platform, as --selection FILE can, or give each "
                "variant an --output-dir of its own.",
            )
        if _is_in_place(mended.wheel, output_dir):
            continue
        occupant = output_dir.occupant(filename)
        if occupant is None or (found.sha256 and found.sha256 == occupant.input_sha256):
            continue
        if not occupant.gives_way_to(_checked_splice(site, request, found, mended.wheel, None, ())):
            obstacles.append(occupant)
    if obstacles:
        raise in_the_way(obstacles)


def _origin(wheel: FoundFile) -> str:
    """A URL's query and password are left out."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", wheel.outside) or wheel.location.key

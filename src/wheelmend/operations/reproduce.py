"""Repeats a published wheel's fixes from its record, which is a stranger's input, and compares."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from wheelmend.errors import (
    BadWheelError,
    FixError,
    NoMatchError,
    RecipeError,
    UsageError,
    VerificationError,
)
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.recipe import MAX_RECIPE, Recipe, parse_recipe
from wheelmend.fixes.text_diff import changed_members
from wheelmend.index import provenance
from wheelmend.index.outside import is_url
from wheelmend.index.page import hashes_in
from wheelmend.index.provenance import PublicRecipe, Step
from wheelmend.progress import Reporter
from wheelmend.store import http
from wheelmend.wheel import sameness
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import LocalFile, Source, sha256_of, sha256_of_chunks
from wheelmend.wheel.splice import splice
from wheelmend.wheel.wheel import Wheel

_DO_NOT_TRUST = "Do not trust this wheel, and tell whoever published it."


@dataclass(frozen=True)
class Repeated:
    """One step of the record, with what its recipes really did."""

    step: Step
    recipes: tuple[str, ...]
    changes: tuple[str, ...]
    members: tuple[tuple[str, str], ...]
    """All that it touches, each with how. The changes and the diffs may leave some out."""
    diffs: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`."""

    url: str
    sha256: str
    """Of the bytes that were served."""
    came_from: str
    """The URL or the path of the source."""
    steps: tuple[Repeated, ...]
    steps_left_out: int
    """Those before the one whose source was given."""
    reproduced_sha256: str
    differences: tuple[tuple[str, str], ...]
    """Each is a member and what is amiss. With none, at most the compression differs."""


def reproduce(
    typed: str, original: Path | None, work_dir: Path | None, reporter: Reporter
) -> Reproduction:
    """Raises VerificationError where the record does not even lead to a wheel to compare."""
    url, record_url, name, linked_sha256 = _as_typed(typed)
    steps = _read_record(record_url, name)
    source, came_from = _source(steps[0], url, original, work_dir)
    first = _step_of(steps, sha256_of(source, reporter), came_from, is_given=original is not None)
    repeated, ours = [], ""
    for step in steps[first:]:
        source, ours, done = _repeat(step, source, work_dir, reporter)
        repeated.append(done)
    sha256, differences = sha256_of_chunks(http.chunks_of(url)).hex(), list[tuple[str, str]]()
    if sha256 != ours:  # Only then is it read a second time.
        sha256 = sha256_of(published := http.download(url, work_dir), reporter)
        differences += _differences(source, published)
    stated = {"its record": steps[-1].result.digest.sha256, "the link": linked_sha256 or sha256}
    differences += (
        (sameness.THE_ZIP, f"does not have the SHA-256 that {who} gives, {its}")
        for who, its in stated.items()
        if its != sha256
    )
    return Reproduction(
        http.shown(url), sha256, came_from, tuple(repeated), first, ours, tuple(differences)
    )


def _as_typed(typed: str) -> tuple[str, str, str, str | None]:
    """The wheel's URL, its record's, its name, and any hash in the fragment."""
    with suppress(ValueError):
        if is_url(typed.strip()):
            parts = urlsplit(typed.strip())
            path = parts.path.removesuffix(provenance.ENDING).replace("+", "%2B")
            url, record = (
                parts._replace(path=path + end, fragment="").geturl()
                for end in ("", provenance.ENDING)
            )
            WheelName.parse(name := unquote(path.rpartition("/")[2]))
            return url, record, name, hashes_in(parts.fragment).get("sha256")
    raise UsageError(
        "reproduce takes the HTTP or HTTPS address of a wheel.",
        "Copy its link from the index's page. A local copy of its source goes in --original.",
    )


def _read_record(url: str, name: str) -> Sequence[Step]:
    try:
        data = http.document(url, is_foreign=True, limit=provenance.MAX_RECORD).data
        statement = provenance.decode(data)
    except NoMatchError as error:
        raise NoMatchError(
            f"{name} has no record. {error.cause}",
            "Only a wheel that wheelmend changed, on a channel with provenance = true, has one.",
        ) from None
    except ValueError as error:
        raise VerificationError(
            f"{http.shown(url)} is no record that this wheelmend can read: {error}.",
            "Upgrade wheelmend. If that does not help, tell whoever published it.",
        ) from None
    steps, [subject] = statement.predicate.steps, statement.subject
    is_unbroken = all(
        (a.result.name, a.result.digest) == (b.source.name, b.source.digest)
        for a, b in pairwise(steps)
    )
    if not (is_unbroken and subject == steps[-1].result and subject.name == name):
        raise VerificationError(f"The steps of that record do not lead to {name}.", _DO_NOT_TRUST)
    return steps


def _source(
    step: Step, url: str, original: Path | None, work_dir: Path | None
) -> tuple[Source, str]:
    if original:
        return LocalFile(original), str(original)
    what = f"{step.source.name}, with the SHA-256 {step.source.digest.sha256}"
    remedy = "Get a copy from someone whom you trust, and name it with --original."
    if not step.source.uri:
        raise NoMatchError(f"The source is not public: it was {what}.", remedy)
    source_url = ""
    with suppress(ValueError):  # A relative one keeps any password, which is for this very host.
        source_url = urljoin(url, step.source.uri)
    if not is_url(source_url):
        raise VerificationError("The record's source is no HTTP or HTTPS URL.", _DO_NOT_TRUST)
    try:
        return http.download(source_url, work_dir), http.shown(source_url)
    except NoMatchError as error:
        raise NoMatchError(f"The source is gone: it was {what}. {error.cause}", remedy) from None


def _step_of(steps: Sequence[Step], sha256: str, came_from: str, *, is_given: bool) -> int:
    """A copy that is given may be the source of any step."""
    for position, step in enumerate(steps if is_given else steps[:1]):
        if step.source.digest.sha256 == sha256:
            return position
    source = steps[0].source
    raise VerificationError(
        f"{came_from} has the SHA-256 {sha256}, but the record's source, {source.name}, has "
        f"{source.digest.sha256}.",
        "It may have been replaced since. Name a copy of the right one with --original.",
    )


def _repeat(
    step: Step, source: Source, work_dir: Path | None, reporter: Reporter
) -> tuple[Source, str, Repeated]:
    try:
        recipes = list(map(_parsed, step.recipes))
        wheel = Wheel(source, WheelName.parse(step.source.name), work_dir)
        if not re.fullmatch(r"(\d\w*)?", step.build_tag, re.ASCII):
            raise RecipeError("Its build tag is malformed.", "")
        mended = apply_recipes(wheel, recipes, step.variant, step.build_tag, always=True)
        spliced = splice(mended.wheel, (), reporter)
        if mended.wheel.name != WheelName.parse(step.result.name):
            raise FixError(f"Its recipes give {mended.wheel.name}.", "")
    except (UsageError, FixError, BadWheelError) as error:
        raise VerificationError(
            f"The record's step to {step.result.name} can't be repeated. {error.cause}",
            f"It names wheelmend {step.wheelmend}. If yours is not older: {_DO_NOT_TRUST.lower()}",
        ) from None
    names = tuple(each.info.name for each in recipes)
    members = tuple(changed_members(wheel, mended.wheel))
    done = Repeated(step, names, mended.changes, members, mended.diffs)
    return spliced.segments, spliced.sha256, done


def _parsed(recipe: PublicRecipe) -> Recipe:
    """Its files come from the record, and never from this machine."""

    def file(name: str) -> bytes:
        if name not in recipe.files:
            raise RecipeError(f"It lacks the file {name[:200]}.", "")
        return recipe.files[name]

    if len(recipe.text) > MAX_RECIPE:
        raise RecipeError("A recipe is past the limit of size.", "")
    return parse_recipe(recipe.text, "A recipe", file)


def _differences(ours: Source, theirs: Source) -> list[tuple[str, str]]:
    try:
        return list(sameness.differences(Archive(ours), Archive(theirs)))
    except BadWheelError as error:
        return [(sameness.THE_ZIP, f"can't be read: {error.cause}")]

"""`FILE.wheelmend`: an in-toto statement of how a wheel was made. docs/provenance.md has its form.

Strangers read it with any later release: add fields with defaults, and rename none.
"""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal
from urllib.parse import quote, unquote

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from wheelmend.wheel.limits import MIB

ENDING = ".wheelmend"
MAX_RECORD = 32 * MIB
MAX_STEPS = 50
MAX_RECIPES = 100
_Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
_Short = Annotated[str, Meta(max_length=2000)]


class Digest(Struct, frozen=True):
    sha256: _Sha256


class Resource(Struct, frozen=True, omit_defaults=True):
    """A wheel."""

    name: _Short
    digest: Digest
    uri: _Short = ""
    """Where anyone can get it, if it is known. On the same site it is relative to the record."""


class PublicRecipe(Struct, frozen=True):
    """A recipe with the files that it adds or applies."""

    text: str
    files: dict[str, bytes]


class Step(Struct, frozen=True, rename="camel"):
    """One run's change of the wheel."""

    source: Resource
    result: Resource
    recipes: Annotated[tuple[PublicRecipe, ...], Meta(max_length=MAX_RECIPES)]
    variant: _Short
    build_tag: _Short
    wheelmend: _Short
    """Its version."""
    time: _Short
    workflow_run: _Short = ""


class Predicate(Struct, frozen=True):
    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=MAX_STEPS)]
    """The oldest first. Each starts from the result of the one before."""


class Statement(Struct, frozen=True, rename="camel", kw_only=True):
    """The whole record."""

    type: Literal["https://in-toto.io/Statement/v1"] = field(name="_type")
    subject: tuple[Resource]
    predicate_type: Literal["urn:wheelmend:fix:1"]
    predicate: Predicate


def encode(steps: tuple[Step, ...]) -> bytes:
    """The record of the last step's result."""
    statement = Statement(
        type="https://in-toto.io/Statement/v1",
        subject=(steps[-1].result,),
        predicate_type="urn:wheelmend:fix:1",
        predicate=Predicate(steps),
    )
    return msgspec.json.format(msgspec.json.encode(statement), indent=1) + b"\n"


def decode(data: bytes) -> Statement:
    """Raises ValueError for anything but a record."""
    try:
        return msgspec.json.decode(data, type=Statement)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)[:200]) from None


def is_of(record: bytes, sha256: str | None) -> bool:
    """Whether it is a sound record of the wheel with this hash."""
    return bool(steps_of(record, sha256))


def steps_of(record: bytes | None, sha256: str | None) -> tuple[Step, ...]:
    """Empty unless it is a sound record of the wheel with this hash."""
    with suppress(ValueError):
        statement = decode(record or b"")
        steps, [subject] = statement.predicate.steps, statement.subject
        return steps if subject == steps[-1].result and subject.digest.sha256 == sha256 else ()
    return ()


def relative_uri(key: str, beside: str) -> str:
    """A link to one key of the site from another's folder."""
    return quote(posixpath.relpath(f"/{key}", posixpath.dirname(f"/{beside}")))


def moved(step: Step, old_key: str, new_key: str, copy_of: Callable[[str], str]) -> Step:
    """The step for a record in another place. `copy_of` gives the key of a source's copy there."""
    uri = step.source.uri
    if not uri or "://" in uri:
        return step
    key = posixpath.normpath(posixpath.join(posixpath.dirname(old_key), unquote(uri)))
    return replace(step, source=replace(step.source, uri=relative_uri(copy_of(key), new_key)))


def public_name(path: str, sha256: str) -> str:
    """What a record calls a recipe's file. Its folders are someone's own, so they are left out."""
    return f"{sha256[:12]}/{posixpath.basename(path.rstrip('/'))}"

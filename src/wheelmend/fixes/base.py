"""What every kind of fix has in common."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import asdict

from wheelmend.decoding import Table
from wheelmend.errors import FixError
from wheelmend.wheel.edits import Edit
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.status import Status
from wheelmend.wheel.wheel import Wheel


class Outcome(Struct, frozen=True):
    """What one fix would do to one wheel."""

    status: Status
    notes: tuple[str, ...]
    """The changes, one a line; where there are none, the reason."""
    edits: tuple[Edit, ...] = ()
    protects: tuple[tuple[str, FixError], ...] = ()
    """Members that must be as they were when all fixes have run, each with the error if not."""
    patches_text: bool = False
    """Whether the Python files that it edits must still compile when all fixes have run."""
    found_nothing: bool = False
    """It had nothing to remove, which may as well be a slip in the recipe."""
    near_misses: frozenset[Hashable] = frozenset()
    """What the wheel has in place of the requirement that it was to remove."""
    ensures: Hashable = None
    """The requirement that it adds, which is thus no other fix's near miss."""
    lacks_files: bool = False
    """The wheel lacks files that it names, so the fault may only have moved."""
    skipped: str = ""
    """Why a part of it was left out, while the rest is applied."""
    warnings: tuple[str, ...] = ()
    """What the edits cost, in sentences."""


def would_fix(edits: Iterable[Edit], *changes: str) -> Outcome:
    """The wheel needs these edits, which `changes` describe."""
    return Outcome(Status.WOULD_FIX, changes, tuple(edits))


def already_fixed(reason: str) -> Outcome:
    """The wheel is as the fix would leave it."""
    return Outcome(Status.ALREADY_FIXED, (reason,))


def nothing_to_remove(reason: str) -> Outcome:
    """Counts as already fixed, but is reported if the rest of the recipe changes the wheel."""
    return Outcome(Status.ALREADY_FIXED, (reason,), found_nothing=True)


def not_applicable(reason: str) -> Outcome:
    """The wheel lacks what the fix works on."""
    return Outcome(Status.NOT_APPLICABLE, (reason,))


def lacking(reason: str) -> Outcome:
    """Not applicable, because the wheel has no file of the name that the fix gives."""
    return Outcome(Status.NOT_APPLICABLE, (reason,), lacks_files=True)


class Fix(Table, kw_only=True):
    """A kind of fix, whose fields are the keys of its `[[fix]]` table.

    Its docstring and those of its fields are shown to users, in the schema and by `recipes`.
    `__post_init__` raises ValueError for a value that has the right type but makes no sense.
    """

    required: bool | None = None
    """Whether a wheel to which it does not apply in full is an error; by default as the recipe."""

    runs_first: ClassVar[bool] = False

    def own_keys(self) -> dict[str, Any]:
        """The values of the keys that this kind adds."""
        return {key: value for key, value in asdict(self).items() if key != "required"}

    def plan(self, wheel: Wheel) -> Outcome:
        """Looks at the wheel as the earlier fixes leave it, and does no I/O of its own."""
        raise NotImplementedError

    def relabelled_parts(self, name: WheelName) -> frozenset[str]:
        """Of `public`, `local` and `platform`, those that this fix may have given the name."""
        return frozenset()

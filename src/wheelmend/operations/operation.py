"""What every operation that writes has in common."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from wheelmend.index.goal import Reach
from wheelmend.index.read import Reader
from wheelmend.site.site import Site
from wheelmend.transaction.changes import Change

if TYPE_CHECKING:
    from wheelmend.fixes.recipe import Recipe


class Operation(ABC):
    """Plans a list of changes. The functions in `steps` record, stage and commit it."""

    name: ClassVar[str]
    reach: ClassVar[Reach | None] = None
    """Whether installers must take the wheels that it writes, or a miss is only a warning."""
    recipes: "Sequence[Recipe]" = ()
    build_tag: str = ""
    accepted_sha256: tuple[str, ...] = ()
    undoes: str | None = None
    diffs: dict[str, tuple[tuple[str, str], ...]] | None = None
    """If set, `plan` fills it with the text diffs of each change, by its key. They cost reads."""

    @abstractmethod
    def command(self) -> dict[str, Any]:
        """All that decides what it does, as JSON values."""

    @abstractmethod
    def plan(self, reader: Reader) -> list[Change]:
        """Reads, and writes nothing."""

    def require_consent(self, reader: Reader, changes: Sequence[Change]) -> None:  # noqa: B027
        """Raises an error if the user has to allow these changes first, and has not."""

    def fingerprints(self, site: Site) -> list[str]:
        """Hashes that are equal for equal commands, so that a rerun finds its run.

        A new run gets the first.
        """
        stores = [store.name for store in site.stores]
        spelled = json.dumps([self.name, self.command(), stores], sort_keys=True)
        return [hashlib.sha256(spelled.encode()).hexdigest()[:8]]

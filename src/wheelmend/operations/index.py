"""`index`: the mending of a channel whose pages wheelmend generates. It lists every file."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wheelmend.errors import UsageError
from wheelmend.index.losses import losses_of
from wheelmend.index.page import PageError
from wheelmend.index.read import Reader
from wheelmend.operations.check.examine import Options
from wheelmend.operations.check.findings import Waivers
from wheelmend.operations.check.fix import CheckFix
from wheelmend.operations.check.scope import Scope
from wheelmend.spelling import counted
from wheelmend.transaction.changes import Change
from wheelmend.transaction.history import History


class Index(CheckFix):
    """Lists the files that were copied in by hand, and takes other programs' pages over."""

    name = "index"

    def __init__(
        self, scope: Scope, waivers: Waivers, cache: Path | None, *, dry_run: bool, rehash: bool
    ) -> None:
        _require_generated(scope)
        options = Options(waivers, rehash, resolves=False, cache=cache)
        super().__init__(replace(scope, generates=True), options, "dry-run" if dry_run else "fix")
        self._may_be_empty = scope.projects is None
        self.losses: dict[str, list[str]] = {}
        """By the key of each page that the last plan takes over: what it would lose."""

    def plan(self, reader: Reader, history: History) -> list[Change]:
        changes, (site, channel) = super().plan(reader, history), (reader.site, self._scope.channel)
        self.losses = dict(_losses(reader, changes))
        by_run: dict[str, list[str]] = {}
        for key, run_id in sorted(self.found.unlisted.items()):
            by_run.setdefault(run_id, []).append(key)
        for run_id, (first, *others) in by_run.items():
            more = f" and {counted(len(others), 'other file')}" if others else ""
            site.reporter.warn(
                f"Run {run_id} took {first}{more} off the pages, so `index` does not list that. "
                "`wheelmend publish` does."
            )
        if sum(each.wheels == channel.wheels for each in site.channels.values()) > 1:
            self.found.unseen.append(
                "Another channel shares this one's folder, so a file with no link here is left "
                "out. `wheelmend publish` lists one."
            )
        return changes


def _require_generated(scope: Scope) -> None:
    site, channel = scope.site, scope.channel
    if site.file.indexer:
        raise UsageError(
            f"The pages of {site.origin} are written by its indexer, {site.file.indexer}, which "
            "would undo this.",
            "Run that indexer. `wheelmend check --fix` mends its pages in between.",
        )
    if not channel.settings.generate:
        raise UsageError(
            f"wheelmend does not own the pages of the {channel.name} channel.",
            f"Stop any other program that writes them, set generate = true for the channel in "
            f"{site.origin}, and try `wheelmend index --dry-run`.",
        )


def _losses(reader: Reader, changes: list[Change]) -> Iterable[tuple[str, list[str]]]:
    sets = [each.pages for each in changes if each.pages]
    lists = {key for pages in sets for key in pages.lists}
    for key in sorted({key for pages in sets for key in pages.keys} | lists):
        with suppress(PageError):  # Such a list stays as it is.
            held = reader.stored(key, reader.primary, is_list=key in lists)
            if held and not held.page.is_generated:
                yield key, losses_of(held.page)

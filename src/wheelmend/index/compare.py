"""How the stores differ from what is wanted. It does no I/O.

`verify` and `check` print the differences, and every other command applies their cures.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from wheelmend.index.entry import Entry, is_narrower, requires_python_of
from wheelmend.index.goal import AsFound, Blank, Goal
from wheelmend.index.page import Edit, Link, Page
from wheelmend.index.state import Snapshot, links_on, twins_of
from wheelmend.index.want import Wanted, WantedLinks, is_announced, want, want_names
from wheelmend.index.want_form import new_form
from wheelmend.installers.choice import miss_of
from wheelmend.site.manage_v2 import NO_NATIVE_CHECKSUM

Severity = Literal["error", "warning", "note"]
"""Only an error fails a verification. A note is something that would be nice to have."""
Fault = tuple[str, str]
"""The stable name of a check, and words that complete a sentence about the file or the link."""


@dataclass(frozen=True)
class SidecarCure:
    """Writes a sidecar or a provenance record, or with None deletes it."""

    data: bytes | None


@dataclass(frozen=True)
class PageCure:
    """Edits a page. Where the store lacks it, `page` is what to start from."""

    page: Page
    edit: Edit


@dataclass(frozen=True)
class FormCure:
    """Puts a page's entries, once they are edited, on another page in its place."""

    page: Page
    model: Blank
    """NO_PAGE deletes it."""


@dataclass(frozen=True)
class Difference:
    """One thing that is not as it should be."""

    goal: Goal
    store: str
    key: str
    """Of the file, the sidecar or the page at fault."""
    check: str
    """Its stable name."""
    problem: str
    """Completes a sentence that starts with that key."""
    severity: Severity = "error"
    cure: SidecarCure | PageCure | FormCure | None = None


def differences(state: Snapshot, goals: Sequence[Goal]) -> list[Difference]:
    """Lists all that differs from what these goals want, files and sidecars first."""
    found = [each for goal in goals for each in compare(state, want(state, goal))]
    found.sort(key=lambda each: each.key in state.pages)
    return [*found, *of_lists(state, goals), *_of_reach(state, goals)]


def compare(state: Snapshot, wanted: Wanted) -> Iterator[Difference]:
    """How one file, its sidecars and its links differ from what is wanted."""
    goal = wanted.goal
    for store in () if wanted.is_as_it_was or goal.location.is_elsewhere else state.stores:
        yield from _of_file(state, goal, store)
    for store in wanted.sidecars:
        yield from _of_sidecar(state, wanted, store)
    for store in wanted.records:
        yield from _of_record(state, wanted, store)
    for links in wanted.links:
        for edit in links.edits:
            yield from _of_link(state, wanted, links, edit)
    yield from _of_forms(state, goal, goal.pages.keys, "page-foreign")
    yield from _of_namesakes(state, goal) if not (wanted.is_as_it_was or goal.removed) else ()
    location, own = goal.location, goal.pages.own
    is_expected = own and state.primary(location.key).file and not goal.relists
    if is_expected and wanted.links and not state.links_to(location.key, *own):
        problem = f"does not list {location.filename}"
        yield Difference(goal, state.stores[0], own[0], "unlisted", problem, "warning")


def _of_forms(state: Snapshot, goal: Goal, keys: Sequence[str], check: str) -> Iterator[Difference]:
    def may_go(page: Page) -> bool:
        held = (state.pages[key].get(page.store) for key in twins_of(page.key, keys))
        is_on_a_twin = any(each and each.page.filenames >= page.filenames for each in held)
        return is_on_a_twin or page.key in goal.pages.lists

    for page, _ in (held for key in keys for held in state.pages.get(key, {}).values()):
        if (model := new_form(goal, page)) and (model.data or may_go(page)):
            problem = "was written by another program" if goal.generates else "is not as it was"
            yield Difference(goal, page.store, page.key, check, problem, cure=FormCure(page, model))


def _of_file(state: Snapshot, goal: Goal, store: str) -> Iterator[Difference]:
    key = goal.location.key
    copy, is_primary = state.copies[key][store], store == state.stores[0]
    if goal.removed:
        if copy.file and store not in goal.kept_in:
            yield Difference(goal, store, key, "not-removed", "still exists")
    elif copy.file is None:
        if not (state.primary(key).file and store in state.reading_through):
            yield Difference(goal, store, key, "wheel-missing", "is missing")
    else:
        if copy.file.sha256 is None and _needs_checksum(state, goal, store):
            problem = "has no published checksum, which `wheelmend check --fix` stores"
            if is_primary and state.needs_native_checksums:
                problem += ". Until then, manage_v2 leaves the hash out of its links"
            yield Difference(goal, store, key, "checksum-missing", problem, "warning")
        if fault := _fault_of_bytes(state, goal, store):
            yield Difference(goal, store, key, *fault)


def _needs_checksum(state: Snapshot, goal: Goal, store: str) -> bool:
    """Where the channel does not say, only an indexer that reads checksums needs them."""
    is_needed = False if goal.pages.form.generate else goal.pages.form.hashes
    if is_needed is None and state.needs_native_checksums:
        linking = links_on(state.pages, goal.pages.of_channel, goal.location.key)
        is_needed = any(page.has_hashes for page, _ in linking)
    return bool(is_needed) and store in state.keeping_checksums


def _of_namesakes(state: Snapshot, goal: Goal) -> Iterator[Difference]:
    at = goal.location
    for page, ours in links_on(state.pages, goal.pages.own, at.key):
        for other in page.links_called(at):
            hashes = {ours.entry.sha256, other.entry.sha256}
            if len({ours.key, other.key} if None in hashes else hashes) > 1:
                problem = f"lists {at.filename} twice, as different files: installers take either"
                # A run does not fail for a fault that it found there, and can't mend.
                severity: Severity = "error" if isinstance(goal.links, AsFound) else "warning"
                yield Difference(goal, page.store, page.key, "link-repeated", problem, severity)


def _fault_of_bytes(state: Snapshot, goal: Goal, store: str) -> Fault | None:
    copy, primary = state.copies[goal.location.key][store], state.primary(goal.location.key)
    assert copy.file is not None
    if (expected := goal.sha256 or primary.sha256) and copy.sha256 != expected:
        whose = "the run wrote" if goal.sha256 else "the primary has"
        return "wheel-differs", f"has SHA-256 {copy.sha256}, but {whose} {expected}"
    if primary.file and copy.sha256 == primary.sha256 and copy.file.size != primary.file.size:
        sizes = f"has {copy.file.size:,} bytes, but the primary has {primary.file.size:,}"
        return "wheel-differs", sizes
    if copy.true_sha256 not in (None, copy.sha256):
        return "checksum-wrong", f"hashes to {copy.true_sha256}, but is published as {copy.sha256}"
    if copy.metadata is None and goal.location.is_wheel and not goal.sha256:
        return "wheel-unreadable", "is not a readable wheel"
    return None


def _of_sidecar(state: Snapshot, wanted: Wanted, store: str) -> Iterator[Difference]:
    goal, data = wanted.goal, wanted.sidecars[store]
    copy = state.copies[goal.location.key][store]

    def difference(check: str, problem: str, severity: Severity = "error") -> Difference:
        key = goal.location.sidecar_key
        return Difference(goal, store, key, check, problem, severity, SidecarCure(data))

    if data == (copy.sidecar.data if copy.sidecar else None):
        if not (copy.sidecar and copy.metadata is not None) or wanted.is_as_it_was:
            return
        is_indexed = store == state.stores[0] and state.needs_native_checksums
        if is_indexed and not copy.sidecar.revision.native_sha256:
            yield difference("sidecar-unchecksummed", NO_NATIVE_CHECKSUM)
        elif copy.borrows_sidecar and copy.sha256 == goal.sha256:
            yield difference("sidecar-wrong", "is a symbolic link to another wheel's")
    elif wanted.is_as_it_was:
        yield difference("not-restored", "is not as it was")
    elif data is None:
        yield difference("sidecar-orphaned", "is left over", "note")
    elif copy.sidecar:
        yield difference("sidecar-wrong", "differs from the wheel's METADATA")
    else:
        yield difference("sidecar-missing", *_missing_sidecar(state, goal, store))


def _of_record(state: Snapshot, wanted: Wanted, store: str) -> Iterator[Difference]:
    at, data = wanted.goal.location, wanted.records[store]
    held = state.copies[at.key][store].record
    if data != (held.data if held else None):
        check = "provenance-wrong" if held else "provenance-missing"
        problem = "is not the record of the wheel that is there" if held else "is missing"
        yield Difference(wanted.goal, store, at.record_key, check, problem, cure=SidecarCure(data))


def _missing_sidecar(state: Snapshot, goal: Goal, store: str) -> tuple[str, Severity]:
    key = goal.location.key
    if any(each.sidecar for each in state.copies[key].values()):
        is_served = store in state.reading_through and state.primary(key).sidecar
        return "is missing, while another store has it", "note" if is_served else "error"
    if is_announced(state, goal, key):
        return "is missing, but is announced by a link", "error"
    return "is missing", "note"


def _of_link(
    state: Snapshot, wanted: Wanted, links: WantedLinks, edit: Edit
) -> Iterator[Difference]:
    goal, page, name = wanted.goal, links.page, links.name
    is_stored = page.store in state.pages[page.key]

    def difference(check: str, problem: str, severity: Severity = "error") -> Difference:
        return Difference(
            goal, page.store, page.key, check, problem, severity, PageCure(page, edit)
        )

    if is_stored and edit.entry and (stored_as := _wrong_type(state, goal, page)) is not None:
        yield difference("page-type-wrong", f"is stored as {stored_as}, which installers refuse")
    if is_stored and edit.link and edit.link.entry == edit.entry:
        remark = None if wanted.is_as_it_was else _beyond_cure(state, goal, edit.link)
        yield from [Difference(goal, page.store, page.key, *remark)] if remark else ()
    elif wanted.is_as_it_was:
        yield difference("not-restored", f"does not list {name} as it did")
    elif edit.entry is None:
        yield difference("link-dead", _still_listed(goal))
    elif edit.link is None or not is_stored:
        because = "" if is_stored else ", because this store lacks the page"
        yield difference("link-missing", f"does not list {name}{because}")
    elif faults := faults_of(edit.link.entry, edit.entry):
        yield difference(faults[0][0], f"the link to {name} {'; '.join(t for _, t in faults)}")
    else:
        yield difference("link-incomplete", f"the link to {name} could say more", "note")


def _wrong_type(state: Snapshot, goal: Goal, page: Page) -> str | None:
    is_asked = isinstance(goal.links, AsFound) and page.key in goal.links.retyped
    if not (is_asked or (goal.takes_over(page.key) and page.is_generated)):
        return None
    traits = state.pages[page.key][page.store].revision.traits
    stored: str = traits.get("ContentType", "no type")
    return None if page.may_have_type(stored) or "Metadata" not in traits else stored


def _still_listed(goal: Goal) -> str:
    is_meant = goal.removed and goal.before.exists
    return f"still lists {goal.location.filename}" + ("" if is_meant else ", which is gone")


def _beyond_cure(state: Snapshot, goal: Goal, link: Link) -> tuple[str, str, Severity] | None:
    """What is amiss with a link that is wanted as it is."""
    if link.destination is None:
        return None
    key, stated = goal.location.key, link.entry.requires_python
    if (served := state.served(key, link.destination.store)) is None:
        mirror = link.destination.store.upper()
        problem = (
            f"has links to {mirror} that were not checked or updated, since {mirror} was "
            f"skipped: update {mirror} too, before the indexer runs"
        )
        return "link-unchecked", problem, "warning"
    if not any(each.file for each in state.copies[key].values()):
        return "link-dead", _still_listed(goal), "error"
    actual = requires_python_of(served.metadata) if stated and served.metadata else None
    if stated and actual and is_narrower(stated, actual):
        problem = f"gives {link.entry.filename} requires-python {stated}, and its METADATA {actual}"
        return "link-python-narrower", problem, "warning"
    return None


def faults_of(entry: Entry, wanted: Entry) -> list[Fault]:
    """What is wrong with an entry, in words that complete "The link ..."."""
    faults = []
    if not entry.hashes and wanted.hashes:
        faults.append(("link-hash-missing", "has no hash"))
    elif entry.hashes != wanted.hashes:
        problem = f"has #sha256={entry.sha256 or '(none)'}, not {wanted.sha256}"
        faults.append(("link-hash-wrong", problem))
    if entry.metadata_hashes and not wanted.metadata_hashes:
        faults.append(("link-metadata-wrong", "announces a sidecar that does not exist"))
    elif wrong := set(entry.metadata_hashes) - set(wanted.metadata_hashes):
        have, right = (e.removeprefix("sha256=") for e in (min(wrong), wanted.metadata_hashes[0]))
        faults.append(("link-metadata-wrong", f"has the metadata hash {have}, not {right}"))
    if wanted.requires_python != entry.requires_python:
        have, right = (each.requires_python or "(none)" for each in (entry, wanted))
        faults.append(("link-python-wrong", f"has requires-python {have}, not {right}"))
    if wanted.yanked != entry.yanked:
        problem = "is still yanked" if wanted.yanked is None else "lacks the yank"
        faults.append(("link-yank-wrong", problem))
    if wanted.size != entry.size:
        faults.append(("link-size-wrong", f"has the size {entry.size}, not {wanted.size}"))
    if wanted.url != entry.url:
        faults.append(("link-unescaped", "has a raw +, which its host reads as a space"))
    if wanted.upload_time and not entry.upload_time:
        problem = "has no upload time, so `uv --exclude-newer` leaves the file out"
        faults.append(("link-time-missing", problem))
    elif wanted.origin != entry.origin:
        faults.append(("link-origin-wrong", "has the upload time or attestation of other bytes"))
    return faults


def of_lists(state: Snapshot, goals: Sequence[Goal]) -> Iterator[Difference]:
    """How the lists above the pages differ. No installer reads them, so each is a warning."""
    for goal in goals:
        yield from _of_forms(state, goal, goal.pages.lists, "list-wrong")
    for goal, names in want_names(state, goals):
        page = names.page
        for edit in names.edits:
            if edit.entry is None:
                problem = f"still lists {names.name}, which has no page"
            elif page.store not in state.pages[page.key]:
                problem = f"does not list {names.name}, because this store lacks the page"
            elif edit.link is None:
                problem = f"does not list {names.name}"
            else:
                continue
            cure = PageCure(page, edit)
            yield Difference(goal, page.store, page.key, "list-wrong", problem, "warning", cure)


def _of_reach(state: Snapshot, goals: Sequence[Goal]) -> Iterator[Difference]:
    as_good: dict[str, set[str]] = {}  # By page, since variants may share a file name.
    for goal in (reaching := [each for each in goals if each.reach]):
        for key in goal.pages.keys:
            as_good.setdefault(key, set()).add(goal.location.filename)
    for goal in reaching:
        location, seen = goal.location, set()
        for page, _ in (held for key in goal.pages.own for held in state.pages[key].values()):
            entries = [link.entry for link in page.links(location.file.version)]
            for link in page.links_to(location.key):
                if (miss := miss_of(link.entry, entries, as_good[page.key])) and miss not in seen:
                    seen.add(miss)
                    problem = f"{miss.problem}. {miss.remedy.removesuffix('.')}"
                    is_error = miss.is_total and goal.reach == "required"
                    severity: Severity = "error" if is_error else "warning"
                    yield Difference(goal, page.store, page.key, "outranked", problem, severity)

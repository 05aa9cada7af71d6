"""The one judge of an index: how a snapshot differs from what is expected. It does no I/O.

`verify` prints the differences, and `refresh` applies their cures.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from wheelmend.index.encodings import empty_page, read_page
from wheelmend.index.entry_rules import corrected, model_on, new_entry
from wheelmend.index.expectation import Expectation, IndexState
from wheelmend.index.page import Edit, Page
from wheelmend.index.restoring import edits_towards, state_to_restore
from wheelmend.index.snapshot import Snapshot
from wheelmend.installers.choice import miss_of
from wheelmend.site.manage_v2 import NO_NATIVE_CHECKSUM


@dataclass(frozen=True)
class SidecarCure:
    """Writes a sidecar, or with None deletes it."""

    data: bytes | None


@dataclass(frozen=True)
class PageCure:
    """Edits a page. Where the store lacks it, `page` is what to start from."""

    page: Page
    edit: Edit | None = None


@dataclass(frozen=True)
class Difference:
    """One thing that is not as it should be."""

    check: str
    """Its stable name."""
    wheel: Expectation
    store: str
    key: str
    """Of the wheel, the sidecar or the page at fault."""
    problem: str
    """Completes a sentence that starts with that file."""
    cure: SidecarCure | PageCure | None = None
    severity: Literal["error", "warning", "note"] = "error"
    """Only an error fails a verification. A note is something that would be nice to have."""


def differences(snapshot: Snapshot, expected: Sequence[Expectation]) -> list[Difference]:
    """Lists how the snapshot differs from what is expected, wheels and sidecars first.

    A link is judged by the sidecar that is there now.
    """
    files: list[Difference] = []
    pages: list[Difference] = []
    for wheel in expected:
        key = wheel.location.key
        if state := state_to_restore(snapshot, wheel):
            files += _of_restored(snapshot, wheel, state)
            continue
        for store in snapshot.stores:
            files += _of_wheel(snapshot, wheel, store)
        primary = snapshot.copies[key][snapshot.stores[0]]
        if primary.true_sha256 not in (None, primary.sha256):
            continue  # Nothing may be rewritten to agree with a checksum that is wrong.
        for store in snapshot.stores:
            files += _of_sidecar(snapshot, wheel, store)
            for page_key in wheel.pages.keys:
                pages += _of_page(snapshot, wheel, store, page_key)
        is_listed = any(snapshot.links_to(key, page_key) for page_key in wheel.pages.own)
        if wheel.pages.own and primary.wheel and not (is_listed or wheel.owns_links):
            problem = f"does not list {wheel.location.filename}"
            where = (snapshot.stores[0], wheel.pages.own[0])
            pages.append(Difference("unlisted", wheel, *where, problem, severity="warning"))
    return files + pages + list(_of_reach(snapshot, expected))


def _of_reach(snapshot: Snapshot, expected: Sequence[Expectation]) -> Iterator[Difference]:
    as_good = {wheel.location.filename for wheel in expected if wheel.reach}
    for wheel in (each for each in expected if each.reach):
        location, seen = wheel.location, set()
        held = (each for key in wheel.pages.own for each in snapshot.pages[key].items())
        for store, (page, _) in held:
            entries = [link.entry for link in page.links(location.name.parsed_version)]
            for link in page.links_to(location.key):
                if (miss := miss_of(link.entry, entries, as_good)) and miss not in seen:
                    seen.add(miss)
                    problem = f"{miss.problem}. {miss.remedy.removesuffix('.')}"
                    found = Difference("outranked", wheel, store, page.key, problem)
                    is_error = miss.is_total and wheel.reach == "required"
                    yield found if is_error else replace(found, severity="warning")


def _of_restored(snapshot: Snapshot, wheel: Expectation, state: IndexState) -> Iterator[Difference]:
    location = wheel.location
    for store in snapshot.stores:
        sidecar = snapshot.copies[location.key][store].sidecar
        if store in state.sidecars and state.sidecars[store] != (sidecar.data if sidecar else None):
            where, cure = (store, location.sidecar_key), SidecarCure(state.sidecars[store])
            yield Difference("not-restored", wheel, *where, "is not as it was", cure)
        for key, entries in state.entries.get(store, {}).items():
            held = snapshot.pages[key].get(store)
            page = held.page if held else _without_links(snapshot, wheel, store, key)
            for edit in edits_towards(entries, page, wheel):
                problem = f"does not list {location.filename} as it did"
                yield Difference("not-restored", wheel, store, key, problem, PageCure(page, edit))


def _of_wheel(snapshot: Snapshot, wheel: Expectation, store: str) -> Iterator[Difference]:
    key = wheel.location.key
    copy, primary = snapshot.copies[key][store], snapshot.copies[key][snapshot.stores[0]]

    def error(check: str, problem: str) -> Difference:
        return Difference(check, wheel, store, key, problem)

    if wheel.removed or copy.wheel is None:
        if wheel.removed and copy.wheel and store not in wheel.kept_in:
            yield error("not-removed", "still exists")
        elif not wheel.removed and not (primary.wheel and store in snapshot.reading_through):
            yield error("wheel-missing", "is missing")
        return
    needs_checksum = snapshot.needs_native_checksums and wheel.pages.hashes is not False
    if copy.wheel.sha256 is None and needs_checksum:
        problem = "has no published checksum, which `wheelmend check --fix` stores"
        if store == snapshot.stores[0]:
            problem += ". Until then, manage_v2 leaves the hash out of its links"
        yield Difference("checksum-missing", wheel, store, key, problem, severity="warning")
    if (expected := wheel.sha256 or primary.sha256) and copy.sha256 != expected:
        whose = "the run wrote" if wheel.sha256 else "the primary has"
        yield error("wheel-differs", f"has SHA-256 {copy.sha256}, but {whose} {expected}")
    elif primary.wheel and copy.sha256 == primary.sha256 and copy.wheel.size != primary.wheel.size:
        sizes = f"has {copy.wheel.size:,} bytes, but the primary has {primary.wheel.size:,}"
        yield error("wheel-differs", sizes)
    elif copy.true_sha256 not in (None, copy.sha256):
        problem = f"hashes to {copy.true_sha256}, but is published as {copy.sha256}"
        yield error("checksum-wrong", problem)
    elif copy.metadata is None and not wheel.sha256:
        yield error("wheel-unreadable", "is not a readable wheel")


def _is_announced(snapshot: Snapshot, wheel: Expectation, key: str | None) -> bool:
    links = (link for page in wheel.pages.keys for link in snapshot.links_to(key or "", page))
    return key is not None and any(link.entry.metadata_hashes for link in links)


def _of_sidecar(snapshot: Snapshot, wheel: Expectation, store: str) -> Iterator[Difference]:
    location = wheel.location
    own, served = snapshot.copies[location.key][store], snapshot.served(location.key, store)
    assert served is not None

    def difference(check: str, problem: str, data: bytes | None, urgent: bool = True) -> Difference:
        severity: Literal["error", "note"] = "error" if urgent else "note"
        cure = SidecarCure(data)
        return Difference(check, wheel, store, location.sidecar_key, problem, cure, severity)

    is_indexed = store == snapshot.stores[0] and snapshot.needs_native_checksums
    came_back_without = wheel.had_sidecar is False and served.sha256 == wheel.sha256
    if served.wheel is None or came_back_without:
        if own.sidecar and (served.wheel or wheel.owns_links):
            yield difference("sidecar-orphaned", "is left over", None, urgent=False)
    elif served.metadata is None:
        return  # An unreadable wheel tells nothing about its sidecar.
    elif own.sidecar is None:
        elsewhere = any(each.sidecar for each in snapshot.copies[location.key].values())
        if own.wheel and elsewhere:
            problem = "is missing, while another store has it"
            yield difference("sidecar-missing", problem, served.metadata, not served.sidecar)
        elif own.wheel and _is_announced(snapshot, wheel, location.key):
            yield difference(
                "sidecar-missing", "is missing, but is announced by a link", served.metadata
            )
        elif own.wheel and (
            wheel.pages.sidecars
            or wheel.had_sidecar
            or (wheel.owns_links and _is_announced(snapshot, wheel, wheel.original_key))
        ):
            yield difference("sidecar-missing", "is missing", served.metadata, urgent=False)
    elif own.sidecar.data != served.metadata:
        yield difference("sidecar-wrong", "differs from the wheel's METADATA", served.metadata)
    elif is_indexed and not own.sidecar.revision.native_sha256:
        yield difference("sidecar-unchecksummed", NO_NATIVE_CHECKSUM, served.metadata)


def _is_leaving(snapshot: Snapshot, wheel: Expectation) -> bool:
    """Whether its links go, whichever store they lead to."""
    is_gone = snapshot.copies[wheel.location.key][snapshot.stores[0]].wheel is None
    return wheel.removed and wheel.owns_links and (wheel.unlisted or is_gone)


def _would_hide_files(snapshot: Snapshot, wheel: Expectation, new_key: str) -> bool:
    """A server prefers a new `index.v1_json` to the `index.html` beside it, which lists more."""
    folder = new_key.rpartition("/")[0]
    beside = (key for key in wheel.pages.own if key.rpartition("/")[0] == folder)
    pages = (each.page for key in beside for each in snapshot.pages[key].values())
    links = (page.link_at(position) for page in pages for position in page.positions())
    return new_key in wheel.pages.own and any(k and k.key not in snapshot.copies for k in links)


def _belongs(snapshot: Snapshot, wheel: Expectation, page_key: str) -> bool:
    if _is_leaving(snapshot, wheel):
        return False
    if snapshot.links_to(wheel.location.key, page_key):
        return True
    if not wheel.owns_links:
        return False
    if wheel.restored or wheel.removed:
        return page_key in wheel.restored
    if not snapshot.pages[page_key] and _would_hide_files(snapshot, wheel, page_key):
        return False
    if page_key in wheel.pages.own or (page_key in wheel.pages.shared and snapshot.pages[page_key]):
        return True
    return bool(wheel.original_key and snapshot.links_to(wheel.original_key, page_key))


def _of_page(
    snapshot: Snapshot, wheel: Expectation, store: str, page_key: str
) -> Iterator[Difference]:
    key, filename, held = wheel.location.key, wheel.location.filename, snapshot.pages[page_key]
    belongs = _belongs(snapshot, wheel, page_key)

    def difference(check: str, problem: str, cure: PageCure | None) -> Difference:
        return Difference(check, wheel, store, page_key, problem, cure)

    if store in held:
        page = held[store].page
    elif not belongs or (store in snapshot.reading_through and snapshot.stores[0] in held):
        return
    else:
        page = _page_to_start_from(snapshot, wheel, store, page_key)
        if page.links_to(key):
            yield difference("link-missing", f"does not list {filename}", PageCure(page))

    for link in (links := page.links_to(key)):
        assert link.destination is not None
        served = snapshot.served(key, link.destination.store)
        if served is None:
            mirror = link.destination.store.upper()
            problem = (
                f"has links to {mirror} that were not checked or updated, since {mirror} was "
                f"skipped: update {mirror} too, before the indexer runs"
            )
            yield Difference("link-unchecked", wheel, store, page_key, problem, severity="warning")
        elif served.wheel and not _is_leaving(snapshot, wheel):
            entry, faults = corrected(link.entry, wheel, served, page)
            if entry != link.entry:
                cure = PageCure(page, Edit(link, entry))
                check, fault = faults[0] if faults else ("link-incomplete", "could say more")
                fault = "; ".join(text for _, text in faults) or fault
                severity: Literal["error", "note"] = "error" if faults else "note"
                problem = f"the link to {filename} {fault}"
                yield Difference(check, wheel, store, page_key, problem, cure, severity)
        elif wheel.owns_links or not any(each.wheel for each in snapshot.copies[key].values()):
            removal = PageCure(page, Edit(link, None)) if wheel.owns_links else None
            problem = f"still lists {filename}" + ("" if wheel.removed else ", which is gone")
            yield difference("link-dead", problem, removal)

    if belongs and not links and (wheel.owns_links or not wheel.removed):
        model = model_on(page, wheel)
        served = snapshot.served(
            key, model.destination.store if model and model.destination else store
        )
        addition = None
        if served and served.wheel:
            entry = new_entry(wheel, served, page, model, _yank_elsewhere(snapshot, wheel))
            addition = PageCure(page, Edit(None, entry, model))
        if served:
            yield difference("link-missing", f"does not list {filename}", addition)


def _yank_elsewhere(snapshot: Snapshot, wheel: Expectation) -> str | None:
    """The reason, if every link that the wheel has is yanked. One more must not undo that."""
    links = (k for page in wheel.pages.keys for k in snapshot.links_to(wheel.location.key, page))
    reasons = [link.entry.yanked for link in links]
    return reasons[0] if reasons and None not in reasons else None


def _page_to_start_from(snapshot: Snapshot, wheel: Expectation, store: str, key: str) -> Page:
    """For a store that lacks the page: another store's, or else an empty one."""
    for other in snapshot.pages[key].values():
        return other.page.in_store(store)
    return _without_links(snapshot, wheel, store, key)


def _without_links(snapshot: Snapshot, wheel: Expectation, store: str, key: str) -> Page:
    """What a run left of the page before it deleted it, or else a new one."""
    if emptied := wheel.pages.emptied.get(key, {}).get(store):
        return read_page(key, emptied.data, store, snapshot.hosts)
    return empty_page(key, wheel.location.name.project, store, snapshot.hosts)

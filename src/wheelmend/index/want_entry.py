"""What one link should say. It gains nothing that its channel does not use.

What it says of bytes belongs to those bytes. What it says of the release stays as it is.
"""

import hashlib
from contextlib import suppress

from msgspec.structs import replace

from wheelmend.index.entry import (
    ANNOUNCED,
    Entry,
    is_narrower,
    requires_python_of,
    same_specifier,
    time_of,
)
from wheelmend.index.goal import Add, AsFound, Form, Goal, Links, Restore, Yank, sets_yanks
from wheelmend.index.json_page import JsonPage
from wheelmend.index.links import escaped_url, url_like
from wheelmend.index.page import Link, Page
from wheelmend.index.state import Copy, Snapshot, twins_of
from wheelmend.site.file_name import file_name


def corrected(
    state: Snapshot, goal: Goal, page: Page, entry: Entry, copy: Copy, nth: int = 0
) -> Entry:
    """The entry as it should be for the copy that it leads to. A page may have several for it."""
    if goal.location.is_elsewhere:
        return replace(entry, yanked=_yank(state, goal, page, entry, nth))
    assert copy.file is not None
    saved = _saved(goal.links, page, nth) if copy.sha256 == goal.sha256 else None
    is_ours = page.is_generated or goal.takes_over(page.key)
    if is_ours and not (goal.restored and goal.restored.has_faults):
        # A link that comes back may be from before its page was taken over.
        saved = saved and _completed(state, goal, page, saved, copy)
        entry = _completed(state, goal, page, entry, copy)
    stated = entry
    if saved:
        metadata = saved.metadata_hashes or entry.metadata_hashes
        stated = replace(entry, hashes=saved.hashes or entry.hashes, metadata_hashes=metadata)
    new = replace(
        entry,
        hashes=_hashes(goal, page, stated, copy),
        metadata_hashes=_metadata_hashes(goal, page, stated, copy),
        requires_python=saved.requires_python if saved else _python(goal, page, entry, copy),
        yanked=_yank(state, goal, page, entry, nth),
        size=None if entry.size is None else copy.file.size,
    )
    if isinstance(goal.links, AsFound):
        return _as_asked(goal.links, page, new)
    if not _is_of_replaced_bytes(goal, entry, copy):
        return new
    if saved:
        return new.with_origin(*saved.origin)
    return new.with_origin(entry.upload_time and state.time, None, False)


def _completed(state: Snapshot, goal: Goal, page: Page, entry: Entry, copy: Copy) -> Entry:
    """With all that a generated page tells of a file."""
    assert copy.sha256 is not None
    if goal.generates and entry.sha256 not in (None, copy.sha256):  # It was overwritten by hand.
        entry = entry.with_origin(None, None, False)
    if not time_of(entry.upload_time):
        told = (link.entry for link in state.links_to(goal.location.key, *goal.pages.of_channel))
        times = (each.upload_time for each in told if each.sha256 in (None, copy.sha256))
        stored = goal.links.uploaded if isinstance(goal.links, AsFound) else ""
        entry = replace(entry, upload_time=next(filter(time_of, times), stored or state.time))
    return replace(
        entry,
        url=escaped_url(entry.url),
        hashes=entry.hashes if entry.sha256 else {"sha256": copy.sha256},
        requires_python=entry.requires_python or requires_python_of(copy.metadata or b""),
        size=0 if isinstance(page, JsonPage) else None,
    )


def _as_asked(found: AsFound, page: Page, entry: Entry) -> Entry:
    if found.uploaded and not entry.upload_time and page.has_upload_times:
        entry = replace(entry, upload_time=found.uploaded)
    return replace(entry, url=escaped_url(entry.url)) if found.escapes else entry


def _saved(links: Links, page: Page, nth: int) -> Entry | None:
    once = links.state.on(page.key, page.store).nth(nth) if isinstance(links, Restore) else None
    return once.entry if once else None


def _is_of_replaced_bytes(goal: Goal, entry: Entry, copy: Copy) -> bool:
    """A wrong hash alone does not tell, since it may be all that is wrong."""
    if not (goal.wrote and goal.wrote.is_new and copy.sha256 == goal.sha256):
        return False
    is_as_before = any(entry.origin == each.origin for each in goal.before.entries)
    return is_as_before or entry.sha256 not in (None, copy.sha256)


def _form(goal: Goal, page: Page) -> Form:
    """Another channel has settings of its own, which its links already follow."""
    return goal.pages.form if page.key in goal.pages.of_channel else Form()


def _needs_hash(goal: Goal, page: Page) -> bool:
    hashes = _form(goal, page).hashes
    return page.has_hashes if hashes is None else hashes


def _hashes(goal: Goal, page: Page, entry: Entry, copy: Copy) -> dict[str, str]:
    assert copy.sha256 is not None
    if entry.sha256 == copy.sha256 or not (entry.hashes or _needs_hash(goal, page)):
        return entry.hashes
    # A hash of another algorithm is trusted, unless a run has just written other bytes.
    is_replaced = copy.sha256 == goal.sha256 and not _saved(goal.links, page, 0)
    if entry.hashes and entry.sha256 is None and not is_replaced:
        return entry.hashes
    return {"sha256": copy.sha256}


def _metadata_hashes(goal: Goal, page: Page, entry: Entry, copy: Copy) -> tuple[str, ...]:
    if not goal.location.is_wheel:
        return entry.metadata_hashes
    if copy.sidecar is None or not (entry.metadata_hashes or _form(goal, page).sidecars):
        return ()
    data = copy.sidecar.data

    def is_right(stated: str) -> bool:
        algorithm, _, digest = stated.partition("=")
        with suppress(ValueError, TypeError):
            return stated == ANNOUNCED or hashlib.new(algorithm, data).hexdigest() == digest
        return False

    if entry.metadata_hashes and all(map(is_right, entry.metadata_hashes)):
        return entry.metadata_hashes
    return (f"sha256={hashlib.sha256(data).hexdigest()}",)


def _python(goal: Goal, page: Page, entry: Entry, copy: Copy) -> str | None:
    """An index may be stricter than METADATA. Only a fix of that field overrules it."""
    stated = entry.requires_python
    was_changed = goal.wrote and goal.wrote.python_changed and copy.sha256 == goal.sha256
    if copy.metadata is None or not (stated or was_changed):
        return stated
    actual = requires_python_of(copy.metadata)
    if same_specifier(stated, actual):
        return stated
    if not was_changed:
        return stated if stated and (not actual or is_narrower(stated, actual)) else actual
    neighbours = (link.entry for link in page.links(goal.location.file.version))
    return actual if any(e.requires_python is not None for e in (entry, *neighbours)) else None


def _yank(state: Snapshot, goal: Goal, page: Page, entry: Entry, nth: int) -> str | None:
    """Where a channel's pages disagree the yank is copied, but not in passing by another run."""
    if sets_yanks(goal.links):
        return yank_set_by(goal.links, page, nth)
    compares = isinstance(goal.links, AsFound) and page.key in goal.pages.of_channel
    others = state.links_to(goal.location.key, *goal.pages.of_channel) if compares else ()
    return _first_yank([entry, *(link.entry for link in others)])


def yank_set_by(links: Links, page: Page, nth: int = 0) -> str | None:
    """What a yank, or the rollback of one, gives a link on this page."""
    if isinstance(links, Restore):
        saved = _saved(links, page, nth)
        return saved.yanked if saved else _first_yank(links.state.entries)
    return links.reason if isinstance(links, Yank) else None


def _first_yank(entries: list[Entry]) -> str | None:
    return next((each.yanked for each in entries if each.yanked is not None), None)


def model_on(page: Page, goal: Goal) -> Link | None:
    """The link whose form a new one takes: its original's, or one to another of our wheels."""
    original = goal.links.original if isinstance(goal.links, Add) else None
    for link in page.links_to(original) if original else ():
        return link
    same_version = page.links(goal.location.file.version)
    ours = (link for link in same_version if (link.key or "").endswith(".whl"))
    return next(ours, None) or page.any_wheel_link


def new_entry(state: Snapshot, goal: Goal, page: Page, model: Link | None, copy: Copy) -> Entry:
    """The entry for a file that the page does not list yet."""
    key, form = goal.location.key, _form(goal, page)
    if goal.location.is_elsewhere:
        source = goal.links.source if isinstance(goal.links, Add) else None
        return source or state.links_to(key, *goal.pages.keys)[0].entry
    if model and model.key:
        url = url_like(model.entry.url, model.key, key)
    else:
        url = page.hosts.first_url(page.key, key, form.links_from_root or bool(page.base))
    twins = state.links_to(key, page.key, *twins_of(page.key, goal.pages.keys))
    told = twins[0].entry if twins else _first_entry(state, goal, model, copy)
    has_size = page.needs_sizes or (model and model.entry.size is not None)
    entry = replace(told, filename=goal.location.filename, url=url, size=0 if has_size else None)
    return corrected(state, goal, page, entry, copy)


def _first_entry(state: Snapshot, goal: Goal, model: Link | None, copy: Copy) -> Entry:
    """It has the fields that its neighbour has, and whatever is already said of the file."""
    assert copy.sha256 is not None
    like = model.entry if model else Entry("", "", {"sha256": ""})
    told = _told(state, goal, model)
    has_hash = bool(like.hashes) if goal.pages.form.hashes is None else goal.pages.form.hashes
    python = told.requires_python
    is_stated = goal.pages.form.generate or (python, like.requires_python) != (None, None)
    if is_stated and not python:
        python = requires_python_of(copy.metadata or b"")
    is_announced = like.metadata_hashes and goal.location.is_wheel
    found = goal.links if isinstance(goal.links, AsFound) else AsFound()
    withdrawn, stored = found.yanked, found.uploaded * found.generates
    return replace(
        told,
        yanked=withdrawn if told.yanked is None else told.yanked,
        hashes={"sha256": copy.sha256} if has_hash else {},
        metadata_hashes=("sha256=",) if is_announced else (),
        requires_python=python,
        upload_time=told.upload_time or (like.upload_time and (stored or state.time)),
    )


def _told(state: Snapshot, goal: Goal, model: Link | None) -> Entry:
    """What the channel says of the file elsewhere, or else of the one that it is made from."""
    for link in state.links_to(goal.location.key, *goal.pages.of_channel):
        return link.entry
    adding = goal.links if isinstance(goal.links, Add) else Add()
    if adding.source and not (goal.wrote and goal.wrote.is_new):
        return adding.source
    is_original = model is not None and model.key == adding.original
    if not (told := model.entry if model and is_original else adding.source):
        return Entry("", "")
    # A reissue of a yanked wheel is yanked too, or it would bring the version back.
    is_reissue = is_original and file_name(told.filename) == goal.location.file
    told = replace(told, yanked=told.yanked if is_reissue or not is_original else None)
    return told.with_origin(told.upload_time and state.time, None, False)

"""What a wheel's entry should say. An entry gains nothing that its channel does not use."""

import hashlib
from contextlib import suppress

from msgspec.structs import replace

from wheelmend.errors import UsageError
from wheelmend.index.entry import ANNOUNCED, Entry, requires_python_of, same_specifier
from wheelmend.index.expectation import Expectation
from wheelmend.index.links import url_like
from wheelmend.index.page import Link, Page
from wheelmend.index.snapshot import Copy
from wheelmend.wheel.name import WheelName

Fault = tuple[str, str]
"""The stable name of a check, and words that complete "The link ..."."""


def corrected(
    entry: Entry, wheel: Expectation, copy: Copy, page: Page
) -> tuple[Entry, list[Fault]]:
    """The entry as it should be for the copy that it leads to, and what is wrong with it now."""
    assert copy.wheel is not None
    is_ours = copy.sha256 == wheel.sha256
    restored = wheel.restored.get(page.key) if is_ours else None
    new = replace(
        entry,
        hashes=_hashes(entry, wheel, copy, restored, page),
        metadata_hashes=_metadata_hashes(entry, wheel, copy),
        requires_python=(
            restored.requires_python if restored else _requires_python(entry, wheel, copy, page)
        ),
        yanked=wheel.yank.on(page.key) if wheel.yank else entry.yanked,
        size=None if entry.size is None else copy.wheel.size,
    )
    faults = []
    if new.hashes != entry.hashes:
        check = "link-hash-wrong" if entry.hashes else "link-hash-missing"
        faults.append((check, f"has #sha256={entry.sha256 or '(none)'}, not {copy.sha256}"))
    if entry.metadata_hashes and not new.metadata_hashes:
        faults.append(("link-metadata-wrong", "announces a sidecar that does not exist"))
    elif wrong := set(entry.metadata_hashes) - set(new.metadata_hashes):
        have, want = (each.removeprefix("sha256=") for each in (min(wrong), *new.metadata_hashes))
        faults.append(("link-metadata-wrong", f"has the metadata hash {have}, not {want}"))
    if new.requires_python != entry.requires_python:
        have, want = (each.requires_python or "(none)" for each in (entry, new))
        faults.append(("link-python-wrong", f"has requires-python {have}, not {want}"))
    if new.yanked != entry.yanked:
        faults.append(
            ("link-yank-wrong", "is still yanked" if new.yanked is None else "lacks the yank")
        )
    if new.size != entry.size:
        faults.append(("link-size-wrong", f"has the size {entry.size}, not {new.size}"))
    return new, faults


def _hashes(
    entry: Entry, wheel: Expectation, copy: Copy, restored: Entry | None, page: Page
) -> dict[str, str]:
    assert copy.sha256 is not None
    if restored and restored.hashes and restored.sha256 in (None, copy.sha256):
        return restored.hashes
    wants_hash = entry.hashes or wheel.pages.hashes or page.key in wheel.pages.hashed
    if entry.sha256 == copy.sha256 or not wants_hash:
        return entry.hashes
    # A hash of another algorithm is trusted, unless a run has just replaced the bytes.
    if entry.hashes and entry.sha256 is None and copy.sha256 != wheel.sha256:
        return entry.hashes
    return {"sha256": copy.sha256}


def _metadata_hashes(entry: Entry, wheel: Expectation, copy: Copy) -> tuple[str, ...]:
    if copy.sidecar is None or not (entry.metadata_hashes or wheel.pages.sidecars):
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


def _requires_python(entry: Entry, wheel: Expectation, copy: Copy, page: Page) -> str | None:
    """An index may state it for a wheel whose METADATA does not. That is kept."""
    was_changed = wheel.python_changed and copy.sha256 == wheel.sha256
    if copy.metadata is None or not (entry.requires_python or was_changed):
        return entry.requires_python
    actual = requires_python_of(copy.metadata)
    if same_specifier(entry.requires_python, actual) or not (actual or was_changed):
        return entry.requires_python
    neighbours = (link.entry for link in page.links(wheel.location.name.parsed_version))
    is_used = any(each.requires_python is not None for each in (entry, *neighbours))
    return actual if is_used else None


def model_on(page: Page, wheel: Expectation) -> Link | None:
    """The link whose form a new one takes: its original's, or one to another of our wheels."""
    for link in page.links_to(wheel.original_key) if wheel.original_key else ():
        return link
    same_version = page.links(wheel.location.name.parsed_version)
    ours = (link for link in same_version if (link.key or "").endswith(".whl"))
    return next(ours, None) or page.any_wheel_link()


def url_on(page: Page, wheel: Expectation, model: Link | None) -> str:
    """The URL by which this page would link to the wheel."""
    key = wheel.location.key
    if restored := wheel.restored.get(page.key):
        return restored.url
    if model and model.key:
        return url_like(model.entry.url, model.key, key)
    return page.hosts.first_url(page.key, key, wheel.pages.links_from_root or bool(page.base))


def new_entry(
    wheel: Expectation, copy: Copy, page: Page, model: Link | None, yanked: str | None
) -> Entry:
    """The entry for a wheel that the page does not list yet. `yanked` is what other pages say."""
    assert copy.wheel is not None
    assert copy.sha256 is not None
    if restored := wheel.restored.get(page.key):
        return corrected(restored, wheel, copy, page)[0]
    like = model.entry if model else Entry("", "", {"sha256": ""})
    is_original = model is not None and model.key == wheel.original_key
    python = requires_python_of(copy.metadata or b"")
    if is_original and not (python or wheel.python_changed):
        python = like.requires_python  # The index states it, where METADATA does not.
    wants_hash = bool(like.hashes) if wheel.pages.hashes is None else wheel.pages.hashes
    wants_hash = wants_hash or page.key in wheel.pages.hashed
    if yanked is None and is_original and _is_same_version(like, wheel):
        yanked = like.yanked
    return Entry(
        wheel.location.filename,
        url_on(page, wheel, model),
        {"sha256": copy.sha256} if wants_hash else {},
        python if wheel.pages.states_python or like.requires_python is not None else None,
        _metadata_hashes(like, wheel, copy),
        yanked,
        None if like.size is None else copy.wheel.size,
    )


def _is_same_version(entry: Entry, wheel: Expectation) -> bool:
    """A reissue of a yanked wheel is yanked too, or it would bring the version back."""
    with suppress(UsageError):
        return WheelName.parse(entry.filename).parsed_version == wheel.location.name.parsed_version
    return False

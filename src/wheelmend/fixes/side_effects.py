"""What is still wrong in a wheel once all fixes have run, whichever fix is the cause."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress

from wheelmend.binary.formats import format_of
from wheelmend.binary.native import Format
from wheelmend.errors import BadWheelError
from wheelmend.fixes.top_level import gone_names
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.wheel import Wheel


def side_effects(old: Wheel, new: Wheel, release: str) -> list[str]:
    """Warnings, which call the wheel `release`."""
    warnings: list[str] = []
    for check in (_stale_sbom, _stale_top_level, _doubled_requirements, _unsigned_code):
        with suppress(BadWheelError):  # A damaged member that no fix reads does not stop one.
            warnings += (f"In {release}, {clause}" for clause in check(old, new))
    return warnings


def _stale_sbom(old: Wheel, new: Wheel) -> Iterator[str]:
    folder = f"{new.dist_info}/sboms/"
    untouched = [
        path.removeprefix(folder)
        for path in new.files()
        if path.startswith(folder) and not isinstance(new.entries[path].content, bytes)
    ]
    if untouched and (old.name != new.name or _payload(old) != _payload(new)):
        yield (
            f"the SBOM {untouched[0]} describes the wheel as it was before the fixes. Bring "
            "*.dist-info/sboms up to date in the recipe, or remove it."
        )


def _payload(wheel: Wheel) -> dict[str, object]:
    """The files outside .dist-info, with enough to tell a changed one and no reading."""
    paths = (path for path in wheel.files() if not path.startswith(f"{wheel.dist_info}/"))
    return {path: wheel.size_and_crc(path) for path in paths}


def _stale_top_level(old: Wheel, new: Wheel) -> Iterator[str]:
    if old.entries.keys() <= new.entries.keys() or not (gone := gone_names(new)):
        return
    before = set(gone_names(old))
    if names := [name for name in gone if name not in before]:
        yield (
            f"top_level.txt still lists {', '.join(names[:10])}, which the fixes take away. Give "
            "remove-file `update-top-level = true`, or edit that file with patch-text."
        )


def _unsigned_code(old: Wheel, new: Wheel) -> Iterator[str]:
    for path, entry in new.entries.items():
        if isinstance(data := entry.content, bytes) and format_of(data) == Format.MACH_O:
            from wheelmend.fixes.macos import lacks_signature

            if lacks_signature(data, path):
                yield (
                    f"{path} has no signature for arm64 that matches, so macOS refuses it. Add a "
                    "`sign` fix for it."
                )


def _doubled_requirements(old: Wheel, new: Wheel) -> Iterator[str]:
    path = f"{new.dist_info}/METADATA"
    is_edited = path in new and isinstance(new.entries[path].content, bytes)
    if not is_edited or f"{old.dist_info}/METADATA" not in old:
        return
    before = _requirements(old)
    for subject, lines in _requirements(new).items():
        if 0 < len(before.get(subject, ())) < len(lines):
            yield (
                f"METADATA now requires {' and also '.join(lines[:5])}, and installers hold to "
                "each. To replace a line whatever its version, use set-requirement."
            )


def _requirements(wheel: Wheel) -> dict[Hashable, list[str]]:
    """The Requires-Dist lines, together where only their versions differ."""
    from wheelmend.fixes.meaning import RequirementLine

    groups = defaultdict(list)
    for line in MetadataFields.parse(wheel.core_metadata()).values("Requires-Dist"):
        groups[RequirementLine.of(line).subject].append(line)
    return groups

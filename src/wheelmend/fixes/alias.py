"""The `alias` fix."""

import re
from typing import Literal

from wheelmend.decoding import Texts
from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, not_applicable, would_fix
from wheelmend.fixes.members import clean_folder
from wheelmend.spelling import words
from wheelmend.wheel.edits import Duplicate, Edit, Put
from wheelmend.wheel.wheel import Wheel

_LONGEST_LINK_TEXT = 255


class Alias(Fix):
    """Adds `<stem>.so` beside each bundled `<stem>.so.N`, for code that dlopens the bare name."""

    dir: str
    """The folder inside the wheel, such as `torch/lib`."""
    libraries: Texts
    """Stems, such as `libnuma`. Those that the wheel does not bundle are passed over."""
    method: Literal["copy", "forward"] = "copy"
    """A second copy, or a tiny library that leads `dlopen` and `dlsym` to the one real one."""

    def __post_init__(self) -> None:
        if not self._stems or not all(re.fullmatch(r"[\w.+-]+", stem) for stem in self._stems):
            raise ValueError('"libraries" must list plain names, such as "libnuma"')
        clean_folder(self.dir, "dir")

    @property
    def _stems(self) -> list[str]:
        stems = (re.sub(r"\.so(\.\d+)*$", "", library) for library in words(self.libraries))
        return list(dict.fromkeys(stems))

    def plan(self, wheel: Wheel) -> Outcome:
        prefix = clean_folder(self.dir, "dir")
        nearby = [path for path in wheel.entries if path.startswith(prefix) and ".so." in path]
        bundled = {
            bare: target
            for bare in (f"{prefix}{stem}.so" for stem in self._stems)
            if (target := _versioned_file(wheel, bare, nearby))
        }
        if not bundled:
            return not_applicable(f"{self.dir} bundles no versioned {', '.join(self._stems)}")
        forward = self.method == "forward"
        edits: list[Edit] = []
        changes = []
        for bare, target in bundled.items():
            if _lacks(wheel, bare, target) or (forward and _is_copy(wheel, bare, target)):
                edits.append(
                    _forwarder(wheel, bare, target) if forward else Duplicate(bare, target)
                )
                how = "forwards to" if forward else "copy of"
                changes.append(f"add {bare} ({how} {target.removeprefix(prefix)})")
        if not edits:
            return already_fixed(f"each bundled library in {self.dir} has its bare name")
        return would_fix(edits, *changes)


def _forwarder(wheel: Wheel, bare: str, target: str) -> Put:
    from wheelmend.binary.elf.forwarder import MACHINES, forwarder
    from wheelmend.fixes.libraries import dynamic_of

    architecture = dynamic_of(wheel, target).architecture
    if architecture not in MACHINES:
        raise FixError(
            f"{target} in {wheel.name} is built for {architecture}, and a forwarder can be made "
            f"only for {' and '.join(MACHINES)}.",
            'Use method = "copy".',
        )
    names = (path.rpartition("/")[2] for path in (bare, target))
    return Put(bare, forwarder(architecture, *names), 0o755)


def _is_copy(wheel: Wheel, bare: str, target: str) -> bool:
    return _unpatched(wheel, bare) == _unpatched(wheel, target)


def _unpatched(wheel: Wheel, path: str) -> tuple[int, int]:
    """Size and CRC, from before any ELF edit that is still to be made."""
    member = wheel.entries[path].like
    return wheel.size_and_crc(path) or (member.file_size, member.CRC)


def _versioned_file(wheel: Wheel, bare: str, nearby: list[str]) -> str | None:
    pattern = re.compile(re.escape(bare) + r"\.(\d+)(\.\d+)*")
    matches = [
        m for path in nearby if (m := pattern.fullmatch(path)) and not _is_link(wheel, path, bare)
    ]
    if len({match[1] for match in matches}) > 1 and _lacks(wheel, bare, matches[0][0]):
        raise FixError(
            f"{wheel.name} bundles {' and '.join(match[0] for match in matches)}, so it is unclear "
            f"which one {bare} should be.",
            "Remove the unwanted one first, or supply the bare name with add-file.",
        )
    return min((match[0] for match in matches), key=len, default=None)


def _lacks(wheel: Wheel, bare: str, target: str) -> bool:
    if bare not in wheel or _is_link(wheel, bare, bare):
        return True
    return wheel.size_and_crc(bare) == (0, 0) and not _is_copy(wheel, bare, target)


def _is_link(wheel: Wheel, path: str, bare: str) -> bool:
    if wheel.is_symlink(path):
        return True
    # A symlink that went through an installer or a repack is a text file with its target's name.
    fingerprint = wheel.size_and_crc(path)
    if fingerprint is None or fingerprint[0] > _LONGEST_LINK_TEXT:
        return False
    text = wheel.read(path).strip()
    link_text = re.escape(bare.rpartition("/")[2]).encode() + rb"(\.\d+)+"
    return bool(re.fullmatch(link_text, text))

"""The fixes that findings suggest, and the recipe that holds them."""

import posixpath
from collections.abc import Iterable

from wheelmend.audit.findings import FixTable
from wheelmend.audit.scan import Binary
from wheelmend.binary.elf import forwarder
from wheelmend.binary.elf.search import bare_name, entry_leading_to
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL

REPAIR: FixTable = {"kind": "repair"}


def on_member(kind: str, path: str, **keys: str) -> FixTable:
    return {"kind": kind, "path": path, **keys}


def alias(versioned: Binary) -> FixTable:
    return {
        "kind": "alias",
        "dir": posixpath.dirname(versioned.path) or ".",
        "libraries": (bare_name(versioned.path).removesuffix(".so"),),
        "method": "forward" if versioned.architecture in forwarder.MACHINES else "copy",
    }


def search_also(binary: Binary, targets: Iterable[Binary]) -> FixTable:
    entries = (entry_leading_to(target.path, binary.path) for target in targets)
    kept = (
        entry
        for entry in binary.dynamic.search_path
        if entry.startswith(("/", "$ORIGIN", "${ORIGIN}"))
    )
    return set_rpath(binary, [*kept, *entries])


def set_rpath(binary: Binary, entries: Iterable[str]) -> FixTable:
    return on_member("set-rpath", binary.path, rpath=":".join(dict.fromkeys(entries)))


def recipe_text(name: str, wheel: WheelName, variant: str, fixes: Iterable[FixTable]) -> str:
    """Only for this variant: the same fix can harm a sound wheel of another."""
    scope = {"package": wheel.project, "version": f"=={wheel.parsed_version.public}"}
    if variant != TOP_LEVEL:
        scope["variant"] = variant
    applies_to = ", ".join(f"{key} = {_toml(value)}" for key, value in scope.items())
    lines = [f"name = {_toml(name)}", f"applies-to = {{ {applies_to} }}"]
    for fix in _merged(fixes):
        lines += ["", "[[fix]]", *(f"{key} = {_toml(value)}" for key, value in fix.items())]
    return "\n".join(lines) + "\n"


def _merged(fixes: Iterable[FixTable]) -> list[FixTable]:
    """Each once, and with one search path a file, since a second would undo the first."""
    merged: dict[object, FixTable] = {}
    for fix in fixes:
        key = fix["path"] if fix["kind"] == "set-rpath" else tuple(fix.items())
        if "rpath" in fix and key in merged:
            entries = f"{merged[key]['rpath']}:{fix['rpath']}".split(":")
            merged[key] = {**fix, "rpath": ":".join(dict.fromkeys(entries))}
        merged.setdefault(key, fix)
    return list(merged.values())


def _toml(value: str | bool | tuple[str, ...]) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in escaped) + '"'

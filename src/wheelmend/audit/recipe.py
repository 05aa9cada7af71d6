"""Merges a wheel's suggested fixes into one recipe, in which none undoes another."""

import posixpath
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from wheelmend.audit.findings import Check, Finding, FixTable, Severity
from wheelmend.audit.mends import REPAIR
from wheelmend.errors import BadWheelError, FixError, UsageError
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.meaning import meaning
from wheelmend.fixes.members import is_pattern
from wheelmend.fixes.recipe import Recipe, parse_recipe
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.variant import TOP_LEVEL
from wheelmend.wheel.wheel import Wheel

# An alias must see a library before it is patched, and whatever renames comes last, since the
# other fixes name members as they are now.
_ORDER = (
    "repair",
    "remove-file",
    "alias",
    "add-needed",
    "replace-needed",
    "set-rpath",
    "sign",
    "clear-execstack",
    "set-mode",
    "patch-text",
    "edit-metadata",
    "remove-requirement",
    "add-requirement",
    "move-file",
    "retag",
    "relabel",
)
_IN_HEADER = ("replace-needed", "set-rpath", "sign")


def reconciled(findings: Sequence[Finding], wheel: WheelName, variant: str) -> list[Finding]:
    """One wheel's findings, with fixes that work each by itself, and together in any order."""
    findings = _without_needless(findings)
    fixes = [fix for finding in findings for fix in finding.fixes]
    search_paths = {fix["path"]: fix for fix in _merged(fixes) if fix["kind"] == "set-rpath"}
    # Other fixes refuse a member that RECORD disowns, and `repair` refuses a damaged one.
    first = [REPAIR] if any(_needs_repair(finding) for finding in findings) else []
    is_damaged = any(finding.check == Check.CORRUPT_MEMBER for finding in findings)
    dropped = _dropped_requirements(findings)
    result = []
    for finding in findings:
        own = [
            search_paths.get(fix["path"], fix) if fix["kind"] == "set-rpath" else fix
            for fix in finding.fixes
            if fix["kind"] != "add-requirement" or meaning(str(fix["requirement"])) not in dropped
        ]
        own = list(_merged([*first, *own])) if own else []
        if own and ((is_damaged and REPAIR in own) or not _is_valid(own, wheel, variant)):
            own = []
        result.append(replace(finding, fixes=tuple(own)))
    return result


def _without_needless(findings: Sequence[Finding]) -> list[Finding]:
    """Takes away the cures for what lies in a stray top-level name that another cure removes."""
    strays = {each.path for each in findings if each.check == Check.TOP_LEVEL_NAME and each.fixes}

    def goes(path: object) -> bool:
        return not strays.isdisjoint(accumulate(str(path).split("/"), "{}/{}".format))

    def needed(finding: Finding) -> tuple[FixTable, ...]:
        if finding.check == Check.TOP_LEVEL_NAME or _needs_repair(finding):
            return finding.fixes
        if all(map(goes, finding.causes or [finding.path])):
            return ()
        return tuple(fix for fix in finding.fixes if not goes(fix.get("path", "")))

    return [replace(each, fixes=needed(each)) for each in findings]


def _needs_repair(finding: Finding) -> bool:
    return REPAIR in finding.fixes and finding.severity == Severity.ERROR


def _dropped_requirements(findings: Iterable[Finding]) -> set[object]:
    """The requirements that a finding removes for good, which no other may put back."""
    dropped: set[object] = set()
    for finding in findings:
        dropped |= _requirements(finding.fixes, "remove") - _requirements(finding.fixes, "add")
    return dropped


def _requirements(fixes: Iterable[FixTable], verb: str) -> set[object]:
    return {meaning(str(f["requirement"])) for f in fixes if f["kind"] == f"{verb}-requirement"}


def _is_valid(fixes: Sequence[FixTable], wheel: WheelName, variant: str) -> bool:
    """A wheel's names may hold what a recipe can't say, such as a comma in a search path."""
    if any(is_pattern(str(fix.get("path", ""))) for fix in fixes):
        return False
    return _parses(recipe_text("check", wheel, variant, fixes))


@lru_cache(maxsize=16)  # Thousands of findings may suggest the same fix.
def _parses(text: str) -> bool:
    try:
        _parsed(text)
    except UsageError:
        return False
    return True


def _parsed(text: str) -> Recipe:
    return parse_recipe(text, "The suggested recipe", lambda _: b"")


def recipe_for(findings: Sequence[Finding], wheel: WheelName, variant: str) -> str | None:
    """The text of one recipe that cures all the findings which have a cure."""
    checks = {finding.check for finding in findings if finding.fixes}
    if not checks:
        return None
    name = f"mend-{min(checks) if len(checks) == 1 else wheel.project}"
    return recipe_text(name, wheel, variant, (fix for each in findings for fix in each.fixes))


def refusal(findings: Sequence[Finding], wheel: Wheel, variant: str) -> str | None:
    """Why `repackage` would refuse the findings' recipe, found by planning it; None if it won't."""
    try:
        apply_recipes(wheel, [_parsed(recipe_for(findings, wheel.name, variant) or "")], variant)
    except (FixError, BadWheelError, UsageError) as error:
        return error.cause
    return None


def without_refused(
    findings: Sequence[Finding], mach_o: Collection[str], wheel: Wheel, variant: str
) -> list[Finding]:
    """Takes from the findings the edits that these Mach-O files can't take, as for want of room."""
    by_file: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.path in mach_o and any(fix["kind"] in _IN_HEADER for fix in finding.fixes):
            by_file.setdefault(finding.path, []).append(finding)
    repairs = [finding for finding in findings if _needs_repair(finding)][:1]

    def is_refused(tried: Iterable[Finding]) -> bool:
        return refusal([*repairs, *tried], wheel, variant) is not None

    if not by_file or not is_refused(each for own in by_file.values() for each in own):
        return list(findings)
    refused = set()
    for own in filter(is_refused, by_file.values()):
        accepted: list[Finding] = []
        for finding in own:
            if is_refused([*accepted, finding]):
                refused.add(id(finding))
            else:
                accepted.append(finding)
    return [replace(each, fixes=()) if id(each) in refused else each for each in findings]


def recipe_text(name: str, wheel: WheelName, variant: str, fixes: Iterable[FixTable]) -> str:
    """Writes a recipe for this build alone: the same fix can harm a sound wheel of another."""
    scope = _scope(wheel, variant)
    applies_to = ", ".join(f"{key} = {_toml(value)}" for key, value in scope.items())
    lines = [f"name = {_toml(name)}", f"applies-to = {{ {applies_to} }}"]
    for fix in _merged(fixes):
        lines += ["", "[[fix]]", *(f"{key} = {_toml(value)}" for key, value in fix.items())]
    return "\n".join(lines) + "\n"


def _scope(wheel: WheelName, variant: str) -> dict[str, str]:
    version, label = str(wheel.parsed_version), wheel.parsed_version.local or ""
    # `==2.1.0` would take in `2.1.0+cpu` too.
    operator = "===" if not label and version == wheel.version else "=="
    scope = {"package": wheel.project, "version": operator + version}
    # For a local file the variant is only a guess from the label, and the label is surer.
    if variant != TOP_LEVEL and not label.startswith(variant.lower()):
        scope["variant"] = variant
    if wheel.label:
        scope["label"] = wheel.label
    return scope | {"platform": wheel.platform}


def _merged(fixes: Iterable[FixTable]) -> list[FixTable]:
    """Each fix once and in a working order, with one `retag`, `relabel` and search path."""
    merged: dict[object, FixTable] = {}
    for fix in fixes:
        if fix["kind"] == "retag":
            merged["retag"] = {**merged.get("retag", {}), **fix}
        elif fix["kind"] == "relabel":  # One that drops the label also sets METADATA right.
            merged["relabel"] = fix if "local" in fix else merged.get("relabel", fix)
        elif fix["kind"] == "set-rpath":
            both = f"{merged.get(('rpath', fix['path']), fix)['rpath']}:{fix['rpath']}"
            entries = dict.fromkeys(filter(None, both.split(":")))
            merged["rpath", fix["path"]] = {**fix, "rpath": ":".join(entries)}
        else:
            merged.setdefault(tuple(fix.items()), fix)
    # A forwarder takes the place of the copy that these fixes were meant for.
    replaced = {
        posixpath.normpath(f"{fix['dir']}/{stem}.so")
        for fix in merged.values()
        if isinstance(stems := fix.get("libraries"), tuple)
        for stem in stems
    }
    kept = [fix for fix in merged.values() if fix.get("path") not in replaced]
    # A line that is removed and added again ends up last, so a second run must find it there.
    removed = _requirements(kept, "remove")
    return sorted(
        kept,
        key=lambda fix: (
            _ORDER.index(str(fix["kind"])),
            bool(_requirements([fix], "add") & removed),
        ),
    )


def _toml(value: str | bool | tuple[str, ...]) -> str:
    """tomli-w leaves unprintable characters as they are, which a terminal would then show wrong."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in escaped) + '"'

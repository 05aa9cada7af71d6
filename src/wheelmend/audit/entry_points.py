"""Checks that a wheel's scripts and plugins lead to code."""

import sys
from collections.abc import Iterator

from wheelmend.audit.findings import Check, Finding, Severity, Verdict, error_if
from wheelmend.audit.modules import Modules
from wheelmend.audit.subject import Subject
from wheelmend.wheel.entry_points import Declaration


def entry_points(subject: Subject) -> Iterator[Finding]:
    """Finds entry points that installers refuse, or that name code which is not there."""
    path = subject.entry_points_path
    try:
        declarations = subject.entry_points or subject.read_entry_points()
    except ValueError as error:
        yield Finding(Check.ENTRY_POINT, Severity.ERROR, path, f"can't be parsed: {error}")
        return
    has_others = bool(subject.requirements) or any(p.endswith(".pth") for p in subject.members)
    for each in declarations:
        if verdict := _malformed(each) or _lack(subject.modules, each, has_others=has_others):
            yield Finding(Check.ENTRY_POINT, verdict[0], path, each.described(verdict[1]))


def _malformed(declaration: Declaration) -> Verdict | None:
    fault = declaration.malformed()
    return (error_if(declaration.is_script), fault) if fault else None


def _lack(modules: Modules, declaration: Declaration, *, has_others: bool) -> Verdict | None:
    """`has_others` is whether the wheel brings in code from elsewhere."""
    target = declaration.target
    assert target
    module, top = target["module"], target["module"].partition(".")[0]
    if module in modules.files:
        name = (target["attr"] or "").partition(".")[0]
        is_submodule = f"{module}.{name}" in modules.files
        if declaration.is_script and not (is_submodule or modules.may_define(module, name)):
            return Severity.ERROR, f"but {modules.files[module]} does not define {name}"
        return None
    if module in modules or top in sys.stdlib_module_names:
        return None
    if top not in modules.files and has_others:
        return None
    # Some groups hold names that are no modules at all.
    return error_if(declaration.is_script), f"but the wheel has no module {module}"

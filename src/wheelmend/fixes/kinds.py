"""The kinds of fix by name. Each module loads only when a recipe uses it."""

from importlib import import_module

from wheelmend.fixes.base import Fix

KINDS = {
    "alias": "alias.Alias",
    "add-file": "files.AddFile",
    "remove-file": "files.RemoveFile",
    "move-file": "move_file.MoveFile",
    "set-mode": "set_mode.SetModeFix",
    "patch": "patch.Patch",
    "patch-text": "patch_text.PatchText",
    "add-requirement": "requirements.AddRequirement",
    "remove-requirement": "requirements.RemoveRequirement",
    "set-requirement": "requirements.SetRequirement",
    "relax-requirement": "requirements.RelaxRequirement",
    "edit-metadata": "edit_metadata.EditMetadata",
    "relabel": "relabel.Relabel",
    "retag": "retag.Retag",
    "set-rpath": "libraries.SetRpath",
    "add-needed": "libraries.AddNeeded",
    "replace-needed": "libraries.ReplaceNeeded",
    "clear-execstack": "libraries.ClearExecstack",
    "sign": "macos.Sign",
    "repair": "repair.Repair",
}


def fix_class(kind: str) -> type[Fix]:
    """Imports the class of a kind."""
    module, _, name = KINDS[kind].partition(".")
    found: type[Fix] = getattr(import_module(f"wheelmend.fixes.{module}"), name)
    return found


def kind_of(fix: Fix) -> str:
    """The name that recipes give this kind of fix."""
    return next(kind for kind, place in KINDS.items() if place.endswith(f".{type(fix).__name__}"))

"""Checks that Windows will find each DLL that a PE file imports.

Python looks beside the module that it loads, in its own and Windows' folders, and in those that
code has named with `os.add_dll_directory`. It does not search PATH.
"""

import posixpath
from collections.abc import Iterator
from functools import partial

from wheelmend.audit import suppliers
from wheelmend.audit.findings import Finding, Severity, Verdict
from wheelmend.audit.imports import Imports
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import installed_folder
from wheelmend.binary.native import Image
from wheelmend.binary.system_libraries import is_visual_cpp_runtime


def missing_libraries(subject: Subject) -> Iterator[Finding]:
    """Finds the imports and delay imports that Windows would not."""
    for machine in subject.machines:
        if machine.system == "Windows":
            imports = Imports(subject, machine, _folders, _candidates)
            yield from imports.findings(partial(_judge, subject, imports))


def _folders(path: str, _: Image) -> list[str]:
    return [installed_folder(path)]


def _candidates(name: str, _: str, folders: tuple[str, ...]) -> list[str]:
    return [f"{folder}/{name}" for folder in folders]


def _judge(subject: Subject, imports: Imports, path: str, name: str) -> Verdict | None:
    bundled = imports.bundled(name)
    is_program = imports.images[path].is_program
    folder_names = {posixpath.basename(posixpath.dirname(each)).lower() for each in bundled}
    if folder_names & subject.dll_search_words and not is_program:
        return None
    is_loaded_first = bundled and imports.may_be_loaded_first(name) and not is_program
    if is_visual_cpp_runtime(name) and not is_loaded_first:
        return Severity.WARNING, "left to the Visual C++ Redistributable, which Windows may lack"
    if not bundled:
        left = suppliers.left_to_others(name, subject.requirements, searches_other_packages=False)
        return left or (Severity.ERROR, "neither bundled nor part of Windows or Python")
    reason = f"bundled as {bundled[0]}, but not beside it"
    # PATH serves programs, and ctypes with winmode=0, but no extension module.
    if subject.dll_search_words or subject.uses_path:
        return Severity.WARNING, f"{reason}, so it works only if Python code adds that folder"
    if is_loaded_first:
        return Severity.WARNING, f"{reason}, so it works only if that is loaded first"
    return Severity.ERROR, f"{reason}, and no Python code adds a folder to the search"

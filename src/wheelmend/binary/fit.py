"""Whether a file may go into a wheel with a given platform tag."""

import io
import re
from collections.abc import Collection

from wheelmend.binary import platforms
from wheelmend.binary.formats import format_of, read_native_file
from wheelmend.binary.native import ANY_PROCESSOR, Format, Native

_LIBRARY_NAMES = {
    "Linux": (r"\.so(\.\d+)*$", Format.ELF),
    "macOS": (r"\.(so|dylib)$", Format.MACH_O),
    "Windows": (r"(?i)\.(dll|pyd)$", Format.PE),
}


def objections(
    data: bytes, label: str, platform: str, supplied: Collection[str], path: str = ""
) -> list[str]:
    """Says why the file does not suit the platform tag, in clauses that start with "it".

    The file may be of any kind. `supplied` has the file names of the libraries that need not come
    from the user's system, and `path` is the file's name in the wheel. Raises MalformedBinaryError
    for a damaged binary.
    """
    file_format = format_of(data)
    if file_format is None:
        expected = library_format(path, platform)
        return [f"it is named like a library but is no {expected} file"] if expected else []
    native = read_native_file(file_format, io.BytesIO(data), label)
    if native is None:
        return []
    if built := platforms.wrong_machine(native, platform):
        return [f"it is {built}, and the wheel for {platform}"]
    problems = []
    if newer := platforms.newer_system_needed(native, platform):
        needed = f"{native.system} {platforms.dotted(newer[1])}"
        problems.append(f"it needs {needed}, which {platform} does not promise")
    if page := platforms.unmappable_page(native, platform):
        problems.append(f"its segments can't be mapped with pages of {page >> 10} KiB")
    if file_format == Format.ELF:
        from wheelmend.binary.elf import policy

        return problems + policy.objections(data, label, platform, supplied)
    return problems + [
        f"it needs {name}, which is neither in the wheel nor part of {native.system}"
        for name in _unsupplied(native, supplied)
    ]


def library_format(path: str, platform: str) -> Format | None:
    """The format that a file of this name should have, if the platform names its libraries so."""
    for machine in platforms.machines_of(platform):
        pattern, file_format = _LIBRARY_NAMES[machine.system]
        if re.search(pattern, path):
            return file_format
    return None


def _unsupplied(native: Native, supplied: Collection[str]) -> list[str]:
    from wheelmend.binary.system_libraries import is_part_of_system, is_visual_cpp_runtime

    known = {name.rpartition("/")[2].lower() for name in supplied}
    names = (
        name
        for image in native.images
        if image.processor != ANY_PROCESSOR
        for name in image.needed
        if not (is_part_of_system(name, image) or is_visual_cpp_runtime(name))
        # dyld takes an absolute path as it is, whatever the wheel holds.
        if name not in supplied
        and (name[:1] == "/" or name.rpartition("/")[2].lower() not in known)
    )
    return list(dict.fromkeys(names))

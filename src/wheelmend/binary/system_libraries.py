"""The libraries that macOS and Windows bring. For Linux, auditwheel's policies list them."""

import posixpath
import re

from wheelmend.binary.native import Image

_APPLE_FOLDERS = ("/usr/lib/", "/System/")
_WINDOWS_PATTERNS = re.compile(
    r"(api|ext)-ms-.*"
    # These come with Python.
    r"|python\d+t?\.dll|libpypy[\d.]*-c\.dll|python-native\.dll|vcruntime140(_1)?\.dll"
    # delvewheel lists what Windows 7 had; Python has needed Windows 10 since 3.13.
    r"|(combase|ucrtbase|shcore|d3d12|dxcore|dcomp|directml|d3dcompiler_47|icu|icuuc|icuin"
    r"|coremessaging|bcryptprimitives|dbgcore|xinput1_4|xaudio2_[89]|mfcore|windows\.[\w.]+)\.dll"
)
_VISUAL_CPP = re.compile(
    r"(msvc[pr]|vcruntime|vcomp|vcamp|concrt|vccorlib|mfcm?)\d+u?(_(\d|[a-z_]{5,}))?\.dll"
)


def is_part_of_system(name: str, user: Image) -> bool:
    """Whether every machine that can run `user` from Python has a library of this name."""
    if user.system != "Windows":
        return is_apple_folder(posixpath.dirname(name))
    from delvewheel._dll_list import MachineType, ignore_names

    machine = {"x86": MachineType.I386, "arm64": MachineType.ARM64}.get(user.processor)
    name = name.lower() if "." in name else f"{name.lower()}.dll"
    return name in ignore_names[machine or MachineType.AMD64] or bool(
        _WINDOWS_PATTERNS.fullmatch(name)
    )


def is_apple_folder(folder: str) -> bool:
    """Whether only macOS itself can put libraries there."""
    return f"{posixpath.normpath(folder)}/".startswith(_APPLE_FOLDERS)


def is_visual_cpp_runtime(name: str) -> bool:
    """Whether the Visual C++ Redistributable installs this DLL. Its debug builds are not in it."""
    return _VISUAL_CPP.fullmatch(name.lower()) is not None

"""Where a wheel's files land, and where the dynamic loader then looks for libraries."""

import posixpath
import re

SITE_PACKAGES = "/prefix/lib/python/site-packages"
"""Stands for any environment's; installed paths are only ever compared with each other."""
_SCHEMES = {
    "purelib": SITE_PACKAGES,
    "platlib": SITE_PACKAGES,
    "scripts": "/prefix/bin",
    "data": "/prefix",
}
_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")
_LIBRARY_NAME = re.compile(r"\.so(\.\d\w*)*$")


def is_library_name(path: str) -> bool:
    return _LIBRARY_NAME.search(path) is not None


def bare_name(path: str) -> str:
    """`libnuma.so` for `torch/lib/libnuma.so.1`."""
    return _LIBRARY_NAME.sub(".so", posixpath.basename(path))


def installed_path(member: str) -> str:
    """Where an installer puts a member of the wheel."""
    match = re.fullmatch(r"[^/]+\.data/(\w+)/(.+)", member)
    if match and match[1] in _SCHEMES:
        return _normal(f"{_SCHEMES[match[1]]}/{match[2]}")
    return _normal(f"{SITE_PACKAGES}/{member}")


def installed_folder(member: str) -> str:
    return posixpath.dirname(installed_path(member))


def folder_named_by(entry: str, member: str) -> str | None:
    """The installed folder that an entry of the member's search path names.

    None unless the entry starts with $ORIGIN.
    """
    origin = _ORIGIN.match(entry)
    return _normal(installed_folder(member) + entry[origin.end() :]) if origin else None


def entry_leading_to(target: str, member: str) -> str:
    """The entry that the member's search path needs, to find `target`."""
    relative = posixpath.relpath(installed_folder(target), installed_folder(member))
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


def is_portable(entry: str, target: str, member: str) -> bool:
    """Whether the entry that `entry_leading_to` gave finds the target in every environment."""
    # The way down into site-packages holds Python's version, which the model leaves out.
    lib = posixpath.dirname(SITE_PACKAGES) + "/"
    goes_down = installed_path(target).startswith(lib) and not installed_path(member).startswith(
        lib
    )
    return not (goes_down or re.search(r".\$|[:,]|\s$", entry))


def _normal(path: str) -> str:
    return re.sub(r"^/prefix/lib/python3\.\d+t?/", "/prefix/lib/python/", posixpath.normpath(path))

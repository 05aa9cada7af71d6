"""What the checks report."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    """An error is a fault, a warning may be one, and a note says what the wheel relies on."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Check(StrEnum):
    """Waivers and scripts rely on these names: add new ones, and never change one."""

    BARE_DLOPEN = "bare-dlopen"
    MISSING_LIBRARY = "missing-library"
    UNDEFINED_SYMBOL = "undefined-symbol"
    SYMBOL_VERSION = "symbol-version"
    SYSTEM_VERSION = "system-version"
    ARCHITECTURE = "architecture"
    SEGMENT_ALIGNMENT = "segment-alignment"
    ABSOLUTE_RPATH = "absolute-rpath"
    EXECUTABLE_STACK = "executable-stack"
    CODE_SIGNATURE = "code-signature"
    LOAD_COMMAND = "load-command"
    DUPLICATE_LIBRARY = "duplicate-library"
    MALFORMED_ELF = "malformed-elf"
    MALFORMED_BINARY = "malformed-binary"
    EXTENSION_MODULE = "extension-module"
    ENTRY_POINT = "entry-point"
    MISSING_MODULE = "missing-module"
    PYTHON_SYNTAX = "python-syntax"
    NO_CODE = "no-code"
    TOP_LEVEL_NAME = "top-level-name"
    BYTECODE = "bytecode"
    PROGRAM_MODE = "program-mode"
    INSTALL_PATH = "install-path"
    COLLISION = "collision"
    UNREADABLE = "unreadable"
    CORRUPT_MEMBER = "corrupt-member"
    RECORD = "record"
    ZIP_STRUCTURE = "zip-structure"
    SYMLINK = "symlink"
    METADATA = "metadata"
    NAME_MISMATCH = "name-mismatch"
    TAG_MISMATCH = "tag-mismatch"
    VARIANT_LABEL = "variant-label"
    NATIVE_IN_PURELIB = "native-in-purelib"
    DUPLICATE_REQUIREMENT = "duplicate-requirement"
    CONFLICTING_REQUIREMENTS = "conflicting-requirements"
    MATRIX_HOLE = "matrix-hole"
    REQUIREMENTS_DIFFER = "requirements-differ"
    MODULES_DIFFER = "modules-differ"
    MODULES_LOST = "modules-lost"
    PYPI_LOCAL_LABEL = "pypi-local-label"
    PYPI_PLATFORM_TAG = "pypi-platform-tag"
    PYPI_FILE_NAME = "pypi-file-name"
    PYPI_SIZE = "pypi-size"
    PYPI_CLASSIFIER = "pypi-classifier"
    PYPI_DIRECT_URL = "pypi-direct-url"
    PYPI_METADATA = "pypi-metadata"
    PYPI_SCRIPT_NAME = "pypi-script-name"


FixTable = Mapping[str, str | bool | tuple[str, ...]]
"""The keys of one `[[fix]]` table."""


@dataclass(frozen=True)
class Finding:
    """One fault of a wheel, or one thing that it relies on."""

    check: Check
    severity: Severity
    path: str
    """The member at fault; empty where it is the wheel as a whole."""
    message: str
    fixes: tuple[FixTable, ...] = ()
    """What cures it; empty where the cure is not known."""
    causes: tuple[str, ...] = ()
    """The members without which there would be no fault, if those are not `path`."""


Verdict = tuple[Severity, str]
"""How grave something is, and the reason in words."""


def error_if(certain: object) -> Severity:
    """An error where the fault is certain, and else a warning."""
    return Severity.ERROR if certain else Severity.WARNING

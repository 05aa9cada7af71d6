"""Holds a patched Python file to compiling, if it compiled before."""

import warnings

from wheelmend.errors import FixError
from wheelmend.wheel.limits import MIB

# The compiler needs some hundred times a file's size in memory.
_LARGEST = 4 * MIB
_FILENAME = "<patched>"


def is_python(path: str) -> bool:
    """Whether the member is Python source, by its name."""
    return path.endswith((".py", ".pyi", ".pyw"))


def require_still_compiles(old: bytes, new: bytes, where: str) -> list[str]:
    """Raises FixError if only the old text compiles. Returns a note if it could not tell."""
    if max(len(old), len(new)) > _LARGEST:
        return [f"skip the syntax check of {where}, which is over {_LARGEST // MIB} MiB"]
    if (problem := _problem(new)) and not _problem(old):
        raise FixError(
            f"{where} would no longer compile once patched: {problem}.",
            "Correct the new text in the recipe or its diff.",
        )
    return []


def _problem(source: bytes) -> str | None:
    # Not catch_warnings, which is unsafe where several wheels are planned at once.
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        compile(source, _FILENAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"{type(error).__name__} in line {error.lineno}, {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error) or "it is nested too deeply"
    return None

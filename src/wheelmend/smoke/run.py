"""Chooses the libraries, has them loaded, and judges the outcome."""

import platform
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging import tags

from wheelmend.binary.elf import dynamic
from wheelmend.binary.elf.search import bare_name, is_library_name
from wheelmend.errors import RecipeError, VerificationError
from wheelmend.fixes.members import matching_files, no_such
from wheelmend.fixes.recipe import Recipe
from wheelmend.progress import Reporter
from wheelmend.smoke.child import Ending, load_in_child
from wheelmend.smoke.unpack import Unpacked
from wheelmend.wheel.wheel import Wheel

TIME_LIMIT = 60


def smoke_test(
    wheel: Wheel, recipes: Sequence[Recipe], reporter: Reporter, *, seconds: float = TIME_LIMIT
) -> None:
    """Loads the libraries that the recipes name, and raises an error if that fails.

    `wheel` has the fixes applied, and need not have been written yet.
    """
    members = _named_libraries(wheel, recipes, reporter)
    platforms = set(wheel.name.platform.split("."))
    if sys.platform != "linux" or platforms.isdisjoint({"any", *tags.platform_tags()}):
        host = " ".join(filter(None, [sys.platform, platform.machine(), *platform.libc_ver()]))
        raise _cannot_run(wheel, f"it is for {wheel.name.platform}, and this host is {host}")

    with tempfile.TemporaryDirectory(dir=wheel.work_dir, prefix="wheelmend-smoke-") as folder:
        scratch = Path(folder).resolve()
        unpacked = Unpacked(wheel, scratch, reporter)
        unpacked.extract(members)
        if unpacked.needs_python(members) and wheel.name.tags.isdisjoint(tags.sys_tags()):
            raise _cannot_run(
                wheel,
                f"its libraries call into Python {wheel.name.interpreter}, and wheelmend runs on "
                f"{platform.python_version()}",
            )
        files = [unpacked.file_of(member) for member in members]
        ending = load_in_child(files, scratch, seconds)
        problem = _problem(ending, unpacked, scratch, seconds)
        if problem and ending.status is not None and unpacked.left_out():
            # A name that is put together at run time is in no string.
            reporter.note("The smoke test failed; trying again with every bundled library.")
            unpacked.extract(unpacked.left_out())
            ending = load_in_child(files, scratch, seconds)
            problem = _problem(ending, unpacked, scratch, seconds)
        if problem:
            output = ending.output.replace(f"{unpacked.file_of('.')}/", "")
            raise VerificationError(
                f"The smoke test of {wheel.name} failed: loading {', '.join(members)} {problem}."
                + (f" Its output ends:\n{output}" if output else ""),
                "This wheel was not written or staged. `wheelmend audit` may tell what the recipe "
                "still lacks; a dependency's libraries must be on LD_LIBRARY_PATH.",
            )
        for path, bundled in _from_the_host(ending.preloaded, unpacked, scratch):
            reporter.warn(f"The smoke test can't try {bundled}: Python had loaded {path} already.")
    reporter.note(f"Smoke test passed for {wheel.name}: loaded {', '.join(members)}.")


def _named_libraries(wheel: Wheel, recipes: Sequence[Recipe], reporter: Reporter) -> list[str]:
    patterns = [pattern for recipe in recipes for pattern in recipe.info.smoke]
    if not patterns:
        raise RecipeError(
            "--smoke was given, but no recipe names a library to load.",
            'Add a key such as smoke = ["torch/lib/libtorch_cpu.so"], above the first [[fix]].',
        )
    members, misses = [], []
    for pattern in patterns:
        try:
            found = matching_files(wheel, pattern)
        except ValueError:
            raise RecipeError(
                f'"smoke" holds {pattern!r}, which is not a path inside the wheel.',
                'Write it as "torch/lib/libtorch_cpu.so".',
            ) from None
        if found != [pattern.strip()]:
            found = list(filter(is_library_name, found))
        members += found
        if not found:
            misses.append(no_such(wheel, pattern))
    if not members:
        raise VerificationError(
            f"The smoke test has no library to load from {wheel.name}: {'; '.join(misses)}.",
            'Correct the recipe\'s "smoke" key, or leave out --smoke.',
        )
    for miss in misses:
        reporter.warn(f"The smoke test of {wheel.name} loads less than the recipes name: {miss}.")
    return list(dict.fromkeys(members))


def _cannot_run(wheel: Wheel, reason: str) -> VerificationError:
    return VerificationError(
        f"The smoke test can't run {wheel.name} here: {reason}.",
        "Run it on a host that can install the wheel, or leave out --smoke.",
    )


def _problem(ending: Ending, unpacked: Unpacked, scratch: Path, seconds: float) -> str | None:
    if ending.status is None:
        return f"hung{' on exit' if ending.finished else ''}, and was killed after {seconds:g} s"
    if ending.status < 0:
        return f"crashed ({signal.strsignal(-ending.status)})"
    if ending.status or not ending.finished:
        return f"ended the process with exit status {ending.status}"
    for path, bundled in _from_the_host(ending.loaded, unpacked, scratch):
        return f"took {path} from the host, although the wheel bundles {bundled}"
    return None


def _from_the_host(
    paths: Iterable[Path], unpacked: Unpacked, scratch: Path
) -> Iterator[tuple[Path, str]]:
    for path in sorted(paths):
        for name in () if path.is_relative_to(scratch) else _bare_names(path):
            if bundled := unpacked.libraries.get(name):
                yield path, bundled[0]


def _bare_names(path: Path) -> list[str]:
    """Its SONAME counts too: libelf.so.1 is a link to libelf-0.188.so."""
    names = [path.name]
    if ".so" in path.name and path.is_file():
        with path.open("rb") as file, suppress(dynamic.MalformedElfError):
            names.append(dynamic.read_file(file, str(path)).soname or "")
    return [bare_name(name) for name in names]

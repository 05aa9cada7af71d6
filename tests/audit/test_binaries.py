"""What the checks of ELF files let pass, and how sure they are of the rest."""

import struct
import subprocess
from platform import machine

import pytest

from tests.audit.parts import (
    ANSWER,
    CALLER,
    NAME,
    PLATFORM,
    demo,
    findings,
    library,
    opener,
    rpath,
    verdicts,
)
from tests.support.libraries import compile_library
from tests.support.programs import install, run_python
from tests.support.wheels import File
from wheelmend.binary.elf.host import host_for
from wheelmend.binary.elf.symbols import Version

FOREIGN, FOREIGN_MACHINE = ("aarch64", 183) if machine() == "x86_64" else ("x86_64", 62)


def patched(file, offset, layout, value):
    data = bytearray(file.data)
    struct.pack_into(layout, data, offset, value)
    return File(bytes(data))


@pytest.mark.parametrize(
    ("strings", "severity"),
    [
        (["libanswer.so"], "error"),
        (["libanswer.so.1", "libanswer.so"], "note"),
        (["libanswer.so.%d", "libanswer.so"], "note"),
        (["libanswer.so", "%s.%d.%d"], "warning"),
        (["can't open libanswer.so"], "warning"),
        (["libanswer.so.1"], None),
        (["mylibanswer.so", "libother.so"], None),
    ],
)
def test_how_sure_a_bare_name_is(tmp_path, strings, severity):
    files = {"libanswer.so.1": library(ANSWER, "libanswer.so.1"), "libuser.so": opener(*strings)}
    assert verdicts(demo(tmp_path, files)) == ([("bare-dlopen", severity)] if severity else [])


def test_a_name_without_dlopen_is_only_text(tmp_path):
    files = {
        "libanswer.so.1": library(ANSWER, "libanswer.so.1"),
        "libuser.so": library('const char *name(void) { return "libanswer.so"; }', "libuser.so"),
    }
    assert verdicts(demo(tmp_path, files)) == []


@pytest.mark.parametrize(
    ("needed", "requirement", "search", "severity"),
    [
        ("libz.so.1", "", "$ORIGIN", None),
        ("libnuma.so.1", "", "$ORIGIN", "error"),
        ("libnuma.so.1", "filelock", "$ORIGIN/lib", "error"),
        ("libnuma.so.1", "filelock", "$ORIGIN/../other/lib", "warning"),
        ("libcuda.so.1", "", "$ORIGIN", "note"),
        ("libcublas.so.12", "", "$ORIGIN", "error"),
        ("libcublasLt.so.12", "nvidia-cublas-cu12", "$ORIGIN", "note"),
        ("libc10.so", "Torch==2.13.0", "$ORIGIN", "note"),
        ("libtbb.so.12", "tbb", "$ORIGIN", "note"),
    ],
)
def test_who_supplies_a_library(tmp_path, needed, requirement, search, severity):
    user = library("int unused;", "libuser.so", needs=[needed], rpath=rpath(search))
    metadata = f"Requires-Dist: {requirement}\n" if requirement else ""
    wheel = demo(tmp_path, {"demo/libuser.so": user}, metadata=metadata)
    assert verdicts(wheel) == ([("missing-library", severity)] if severity else [])


@pytest.mark.parametrize(("tag", "loads"), [("RPATH", True), ("RUNPATH", False)])
def test_the_model_of_the_loader_agrees_with_the_loader(tmp_path, tag, loads):
    """Only RPATH serves the libraries further down."""
    files = {
        "demo/libtop.so": library(
            "int top;", "libtop.so", needs=["libmid.so"], rpath=rpath("${ORIGIN}/../libs", tag)
        ),
        "libs/libmid.so": library(CALLER, "libmid.so", needs=["liblow.so"], rpath=()),
        "demo-1.0.data/platlib/libs/liblow.so": library(ANSWER, "liblow.so", rpath=()),
    }
    wheel = demo(tmp_path, files)

    install("uv", tmp_path / "site", wheel)
    done = run_python("", f"import ctypes; ctypes.CDLL('{tmp_path}/site/demo/libtop.so')")

    assert (done.returncode == 0) == loads
    assert verdicts(wheel) == ([] if loads else [("missing-library", "error")])


def test_a_library_that_python_code_names_may_be_loaded_first(tmp_path):
    files = {
        "demo/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/x/libanswer.so.1')",
        "demo/x/libanswer.so.1": library(ANSWER, "libanswer.so.1"),
        "demo/libuser.so": library(CALLER, "libuser.so", needs=["libanswer.so.1"]),
    }
    assert verdicts(demo(tmp_path, files)) == [("missing-library", "warning")]


@pytest.mark.parametrize(
    ("declaration", "needs", "expected"),
    [
        ("int nowhere(void)", [], [("undefined-symbol", "warning")]),
        ("int nowhere(void) __attribute__((weak))", [], []),
        ('int nowhere(void) __asm__("PyLong_FromLong")', [], []),
        ('int nowhere(void) __asm__("inflate")', ["libz.so.1"], []),
        ("int nowhere(void)", ["libcuda.so.1"], [("missing-library", "note")]),
    ],
)
def test_a_symbol_that_no_bundled_library_exports(tmp_path, declaration, needs, expected):
    user = library(f"{declaration}; int use(void) {{ return nowhere(); }}", "liba.so", needs=needs)
    assert verdicts(demo(tmp_path, {"liba.so": user})) == expected


def test_a_symbol_may_come_through_another_library(tmp_path):
    files = {
        "libtop.so": library(CALLER, "libtop.so", needs=["libmid.so"]),
        "libmid.so": library("int mid;", "libmid.so", needs=["liblow.so"]),
        "liblow.so": library(ANSWER, "liblow.so"),
        "librival.so": library(ANSWER, "librival.so"),
    }
    assert verdicts(demo(tmp_path, files)) == []


@pytest.mark.parametrize(
    ("platform", "library_name", "version", "lacks"),
    [
        ("manylinux_2_28_x86_64", "libc.so.6", "GLIBC_2.28", False),
        ("manylinux_2_28_x86_64.manylinux2014_x86_64", "libc.so.6", "GLIBC_2.18", True),
        ("manylinux_2_25_x86_64", "libc.so.6", "GLIBC_2.25", False),
        ("manylinux_2_25_x86_64", "libc.so.6", "GLIBC_2.26", True),
        ("manylinux_2_28_x86_64", "libstdc++.so.6", "GLIBCXX_3.4.24", False),
        ("manylinux_2_28_x86_64", "libstdc++.so.6", "GLIBCXX_3.4.26", True),
        ("manylinux_2_28_x86_64", "libc.so.6", "GLIBC_PRIVATE", True),
        ("manylinux_2_28_x86_64", "libgfortran.so.5", "GCC_99", False),
        ("linux_x86_64", "libc.so.6", "GLIBC_2.99", False),
    ],
)
def test_symbol_versions_by_tag(platform, library_name, version, lacks):
    assert host_for(platform, "x86_64").lacks(Version(library_name, version)) == lacks


@pytest.mark.parametrize(
    ("path", "number", "expected"),
    [
        ("demo/liba.so", FOREIGN_MACHINE, [("architecture", "error")]),
        (f"demo/{FOREIGN}/liba.so", FOREIGN_MACHINE, [("architecture", "warning")]),
        ("demo/kernel_gfx942.hsaco", 224, []),
    ],
)
def test_code_for_another_processor(tmp_path, path, number, expected):
    foreign = patched(library(ANSWER, "liba.so"), 18, "<H", number)
    assert verdicts(demo(tmp_path, {path: foreign})) == expected


def test_a_library_in_a_wheel_for_any_platform(tmp_path):
    wheel = demo(tmp_path, {"liba.so": library(ANSWER, "liba.so")}, NAME.replace(PLATFORM, "any"))
    assert verdicts(wheel) == [("architecture", "error"), ("native-in-purelib", "warning")]


def test_a_raised_x86_level(tmp_path):
    try:
        data = compile_library(ANSWER, "liba.so", "-Wl,-z,x86-64-v3,--fatal-warnings")
    except subprocess.CalledProcessError:
        pytest.skip("this linker can't mark an x86-64 level")
    [finding] = findings(demo(tmp_path, {"liba.so": data}))
    assert (finding["check"], finding["severity"]) == ("architecture", "warning")
    assert "x86-64-v3" in finding["message"]


def test_a_patched_copy_is_still_a_copy(tmp_path):
    files = {
        "a/libanswer.so.1": library(ANSWER, "libanswer.so.1"),
        "b/libanswer-1a2b.so.1": library(ANSWER, "libanswer.so.1", rpath=()),
    }
    assert verdicts(demo(tmp_path, files)) == [("duplicate-library", "warning")]


def test_past_the_limit_on_libraries_the_other_checks_still_run(tmp_path):
    files = {f"{number}/liba.so": library(ANSWER, "liba.so") for number in range(2001)}
    found = findings(demo(tmp_path, files, piped=True))
    assert [finding["check"] for finding in found] == ["zip-structure", "unreadable"]
    assert "2,001, past wheelmend's limit of 2,000" in found[1]["message"]


def test_damaged_elf_files(tmp_path):
    sound = library(CALLER, "liba.so", needs=["libz.so.1"])
    files = {
        "cut/liba.so": sound.data[:1000],
        "sections-past-the-end/liba.so": patched(sound, 40, "<Q", 1 << 40),
        "no-sections/liba.so": patched(sound, 60, "<H", 0),
    }
    found = findings(demo(tmp_path, files))
    assert {finding["check"] for finding in found} == {"malformed-elf"}
    assert [(finding["path"], finding["severity"]) for finding in found] == list(
        zip(files, ("error", "warning", "note"), strict=True)
    )

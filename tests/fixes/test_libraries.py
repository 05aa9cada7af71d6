"""The ELF fixes, judged by pyelftools and by the loader."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.fixes.bench import NAME, fix
from tests.support.libraries import ORIGIN_RPATH, compile_library
from tests.support.programs import start_wheelmend
from tests.support.wheels import File, sha256
from wheelmend.binary.elf import patch
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.recipe import load_recipe
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.wheel import Wheel

LIB = "demo/libmain.so"
ANSWER = "int answer(void) { return 42; }"
ASK = "int answer(void); int ask(void) { return answer(); }"
LOAD = "import ctypes, demo; print(ctypes.CDLL(demo.__path__[0] + '/libmain.so').ask())"
RUNPATH = ("-Wl,--enable-new-dtags", "-Wl,-rpath,$ORIGIN")
CLEAR = fix("clear-execstack", path=LIB)


def answering(soname):
    return compile_library(ANSWER, soname, "-Wl,--default-symver")


def wheel_with(bench, *flags, needs=None, more=()):
    linked = ((needs, answering(needs)),) if needs else ()
    library = File(compile_library(ASK, "libmain.so", *flags, needs=linked), 0o100755)
    return bench.wheel({"demo/__init__.py": "", LIB: library, **dict(more)})


def entries(data, *kinds):
    tags = ELFFile(io.BytesIO(data)).get_section_by_name(".dynamic").iter_tags()
    named = ((tag.entry.d_tag[3:].lower(), tag) for tag in tags)
    return [(kind, getattr(tag, kind)) for kind, tag in named if kind in kinds]


def stack_flags(data):
    segments = ELFFile(io.BytesIO(data)).iter_segments("PT_GNU_STACK")
    return [segment["p_flags"] for segment in segments]


@pytest.mark.parametrize(
    ("flags", "kind"), [(ORIGIN_RPATH, "rpath"), (RUNPATH, "runpath"), ((), "rpath")]
)
def test_set_rpath_keeps_its_kind(bench, flags, kind):
    more = {"demo/deps/libanswer.so": answering("libanswer.so")}
    wheel = wheel_with(bench, *flags, needs="libanswer.so", more=more)
    assert "libanswer.so: cannot open" in bench.python(wheel, LOAD)
    fixed = bench.fixed(wheel, fix("set-rpath", path=LIB, rpath=["$ORIGIN: ", "$ORIGIN/deps:"]))
    assert entries(fixed.files[LIB], "rpath", "runpath") == [(kind, "$ORIGIN:$ORIGIN/deps")]
    assert bench.python(fixed.path, LOAD) == "42"
    assert os.access(bench.installed(fixed.path) / LIB, os.X_OK)


@pytest.mark.parametrize("flags", [ORIGIN_RPATH, RUNPATH])
def test_an_empty_rpath_removes_it(bench, flags):
    fixed = bench.fixed(wheel_with(bench, *flags), fix("set-rpath", path=LIB, rpath=""))
    assert entries(fixed.files[LIB], "rpath", "runpath") == []


def test_an_rpath_that_a_runpath_overrides_goes(bench):
    library = bytearray(compile_library(ANSWER, "/stale", *RUNPATH))
    first_entry = ELFFile(io.BytesIO(library)).get_section_by_name(".dynamic")["sh_offset"]
    library[first_entry] = 15  # The SONAME becomes an RPATH.
    assert entries(library, "rpath", "runpath") == [("rpath", "/stale"), ("runpath", "$ORIGIN")]
    fixed = bench.fixed(bench.wheel({LIB: bytes(library)}), fix("set-rpath", path=LIB, rpath="/a"))
    assert entries(fixed.files[LIB], "rpath", "runpath") == [("runpath", "/a")]


def test_replace_needed_follows_symbol_versions_and_passes_over_the_rest(bench):
    more = {"demo/libnew.so.2": answering("libold.so"), "demo/libnote.so": "INPUT(x)"}
    wheel = wheel_with(bench, *ORIGIN_RPATH, needs="libold.so", more=more)
    assert "libold.so: cannot open" in bench.python(wheel, LOAD)
    table = fix("replace-needed", path="demo/*", library="libold.so", replacement="libnew.so.2")
    fixed = bench.fixed(wheel, table)
    assert fixed.changes == [f"patch {LIB}: needs libnew.so.2 in place of libold.so"]
    assert bench.python(fixed.path, LOAD) == "42"
    assert bench.untouched(wheel_with(bench), table)[0] == "not-applicable"


def test_clear_execstack(bench):
    source = ANSWER + ASK
    code = f"{LOAD}; print(*(m.split()[1] for m in open('/proc/self/maps') if '[stack]' in m))"
    library = compile_library(source, "libmain.so", "-Wl,-z,execstack")
    wheel = bench.wheel({"demo/__init__.py": "", LIB: library})
    before = bench.python(wheel, code)
    assert "rwxp" in before or "cannot enable executable stack" in before
    assert bench.python(bench.fixed(wheel, CLEAR).path, code) == "42\nrw-p"


def test_a_library_without_a_stack_header_gets_one(bench):
    library = compile_library(ANSWER, "libmain.so").replace(b"\x51\xe5\x74\x64", bytes(4), 1)
    assert stack_flags(library) == []
    assert stack_flags(bench.fixed(bench.wheel({LIB: library}), CLEAR).files[LIB]) == [6]


def all_edits():
    return (
        fix("add-needed", path=LIB, library="libfirst.so"),
        fix("replace-needed", path=LIB, library="libold.so", replacement="libnew.so"),
        fix("set-rpath", path=LIB, rpath="$ORIGIN/deps"),
        CLEAR,
        fix("add-needed", path=LIB, library="libm.so.6"),
    )


@pytest.mark.parametrize("flags", [ORIGIN_RPATH, RUNPATH])
def test_edits_of_one_member_compose_with_each_other_and_with_a_relabel(bench, flags):
    more = {
        "demo/deps/libnew.so": answering("libold.so"),
        "demo/deps/libfirst.so": compile_library("int first;", "libfirst.so"),
    }
    wheel = wheel_with(bench, *flags, "-Wl,-z,execstack", needs="libold.so", more=more)
    fixed = bench.fixed(wheel, *all_edits(), fix("relabel", local=""))
    needed = [name for _, name in entries(fixed.files[LIB], "needed")]
    assert needed[:3] == ["libm.so.6", "libfirst.so", "libnew.so"]
    assert stack_flags(fixed.files[LIB]) == [6]
    assert bench.python(fixed.path, LOAD) == "42"


def test_a_plan_extracts_nothing_and_the_edits_share_one_extraction(bench):
    path = wheel_with(bench, "-Wl,-z,execstack", needs="libold.so")
    work = bench.fresh()
    wheel = Wheel(LocalFile(path), WheelName.parse(NAME), work)
    recipe = load_recipe(str(bench.recipe(*all_edits())))
    mended = apply_recipes(wheel, [recipe], "cpu")  # While the work folder does not exist.
    work.mkdir()
    chunks = mended.wheel.chunks(LIB)
    first = next(chunks)
    assert len([each for each in work.rglob("*") if each.is_file()]) == 1
    assert first + b"".join(chunks) == mended.wheel.read(LIB)
    assert list(work.iterdir()) == []


def test_patchelf_is_found_without_an_activated_environment(bench):
    wheel, out = wheel_with(bench, "-Wl,-z,execstack", needs="libold.so"), bench.fresh()
    recipe = bench.recipe(*all_edits())
    command = ("repackage", "--wheel", wheel, "--output-dir", out, "--recipe", recipe)
    process = start_wheelmend(*command, env=os.environ | {"PATH": str(out)})
    assert process.wait() == 0, process.communicate()
    assert sha256(out / NAME) == bench.run(wheel, recipe)["sha256"]
    process.communicate()


@pytest.mark.parametrize(
    ("misdeed", "cause"),
    [
        ("os.truncate(sys.argv[-1], 5000)", "lies past the end of the file"),
        ("pass", "with executable_stack True, not False"),
        ("sys.exit('no room for headers')", "no room for headers"),
    ],
)
def test_what_a_faulty_patchelf_leaves_is_refused(bench, monkeypatch, misdeed, cause):
    faulty = bench.folder / "patchelf"
    faulty.write_text(
        f"#!{sys.executable}\nimport os, sys\n"
        f"if '--version' in sys.argv: print('patchelf 0.18.0')\nelse: {misdeed}\n"
    )
    faulty.chmod(0o755)
    monkeypatch.setattr(patch, "_find_patchelf", lambda: faulty)
    work = bench.fresh()
    wheel = wheel_with(bench, "-Wl,-z,execstack")
    assert cause in bench.refusal(wheel, CLEAR, args=("--work-dir", work))
    assert list(work.iterdir()) == []


def test_too_little_room_is_refused_before_extraction(bench, monkeypatch):
    work, usage = bench.fresh(), shutil.disk_usage
    monkeypatch.setattr(
        shutil, "disk_usage", lambda at: usage(at)._replace(free=9) if at == work else usage(at)
    )
    message = bench.refusal(wheel_with(bench, "-Wl,-z,execstack"), CLEAR, args=("--work-dir", work))
    assert f"too full: patching {LIB}" in message


def test_a_library_that_fails_its_record_row_is_not_patched(bench):
    wheel = bench.wheel(
        {LIB: compile_library(ANSWER, "libmain.so", "-Wl,-z,execstack")},
        record=lambda data: data.replace(b".so,sha256=", b".so,sha256=A"),
    )
    assert "does not match its RECORD row" in bench.refusal(wheel, CLEAR, status=7)


def test_members_that_are_missing_or_no_libraries(bench):
    assert bench.untouched(bench.wheel(), CLEAR) == ("not-applicable", f"the wheel has no {LIB}")
    assert "not a sound ELF file" in bench.refusal(bench.wheel({LIB: "text"}), CLEAR, status=7)
    output = Path(bench.folder, "object")
    subprocess.run(["cc", "-c", "-xc", "-", "-o", output], input=ANSWER, text=True, check=True)
    assert "not dynamically linked" in bench.refusal(bench.wheel({LIB: output.read_bytes()}), CLEAR)

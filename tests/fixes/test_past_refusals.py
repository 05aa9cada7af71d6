"""Faults with one safe meaning, each with the fix that gets past it."""

import warnings
import zipfile

import pytest

from tests.fixes.bench import INFO, METADATA, fix
from tests.support.libraries import NUMA, compile_library
from tests.support.programs import install_over_http, wheelmend
from tests.support.wheels import PLATFORM, contents

REPAIR = fix("repair")
SIX = fix("add-requirement", requirement="six")
FILES = {"demo/a.py": "a = 1\n" * 100}


def rewritten(wheel, *, without=(), names=str, method=zipfile.ZIP_DEFLATED, first=()):
    """The same members in a new ZIP file; RECORD stays as it is."""
    members = [*dict(first).items(), *contents(wheel).items()]
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(wheel, "w", method) as archive:
        for path, data in members:
            if path not in without:
                archive.writestr(names(path), data)
    return wheel


def backslashes(path):
    return path.replace("/", "\\")


def prefixed(wheel):
    wheel.write_bytes(b"#!/bin/sh\n" + wheel.read_bytes())
    return wheel


def local_backslash(wheel):
    wheel.write_bytes(wheel.read_bytes().replace(b"demo/a.py", b"demo\\a.py", 1))
    return wheel


DAMAGE = {
    "backslash in a name": lambda wheel: rewritten(wheel, names=backslashes),
    "one name twice": lambda wheel: rewritten(wheel, first={"demo/a.py": "stale"}),
    "RECORD)": lambda wheel: rewritten(wheel, first={f"{INFO}/RECORD": ""}),
    "other than deflate": lambda wheel: rewritten(wheel, method=zipfile.ZIP_BZIP2),
    "compression": lambda wheel: rewritten(wheel, method=zipfile.ZIP_LZMA),
    "does not list": prefixed,
    "local header disagrees": local_backslash,
    "needless": lambda wheel: rewritten(wheel, names=lambda path: path.replace("o/a", "o//./a")),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_repair_gives_the_wheel_that_was_meant(bench, fault):
    wheel = DAMAGE[fault](bench.wheel(FILES))
    assert "repair" in wheelmend("audit", wheel, expect=4).stdout
    fixed = bench.fixed(wheel, REPAIR)
    assert fault in fixed.changes[0] or fault in fixed.changes[-1], fixed.changes
    assert fixed.files.keys() == contents(bench.wheel(FILES)).keys()
    with zipfile.ZipFile(fixed.path) as archive:
        assert {member.compress_type for member in archive.infolist()} <= {0, 8}
    install_over_http("uv", site := bench.fresh(), fixed.path)
    assert (site / "demo/a.py").read_text() == FILES["demo/a.py"]


def test_a_record_with_a_backslash_as_maturin_wrote_it(bench):
    wheel = bench.wheel(FILES, record=lambda data: data.replace(b"/RECORD", b"\\RECORD"))
    rewritten(wheel, names=lambda path: path.replace("/RECORD", "\\RECORD"))
    assert 'with a backslash.\nAdd a fix of kind "repair"' in bench.refusal(wheel, SIX, status=7)
    assert (bench.installed(bench.fixed(wheel, SIX, REPAIR).path, "pip") / METADATA).exists()


def test_only_a_repair_chooses_between_two_members_and_only_with_record(bench):
    wheel = DAMAGE["one name twice"](bench.wheel(FILES))
    assert "twice.\nAdd a fix" in bench.refusal(wheel, SIX, status=7)
    wheel = bench.wheel(FILES)
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("demo/a.py", "appended")
    assert "RECORD does not list" in bench.refusal(wheel, REPAIR, status=7)


@pytest.mark.parametrize("name", ["..\\a", "\\a", "C:\\a", "demo\\..\\..\\a"])
def test_repair_takes_no_name_that_escapes(bench, name):
    assert "not a plain path" in bench.refusal(bench.wheel({name: ""}), REPAIR, status=7)


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_stream_is_refused(bench, method):
    wheel = rewritten(bench.wheel(FILES), method=method)
    data = wheel.read_bytes()
    wheel.write_bytes(data[:48] + b"\xff" * 8 + data[56:])
    assert "truncated or corrupt: demo/a.py" in bench.refusal(wheel, REPAIR, status=7)


GOOD = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0+cpu\n"


@pytest.mark.parametrize(
    ("files", "table"),
    [
        ({"demo-0.9.dist-info/METADATA": "old"}, fix("remove-file", path="demo-0.9.dist-info")),
        ({METADATA: GOOD.replace("demo", "x")}, fix("edit-metadata", field="Name", set="demo")),
        ({METADATA: GOOD + "Classifiers: a\n"}, fix("edit-metadata", field="Classifiers", set=[])),
        ({METADATA: "\ufeff" + GOOD}, fix("patch-text", path=METADATA, find="\ufeff", replace="")),
        (
            {METADATA: GOOD + "Requires-Dist: torch (>=1.8.*)\n"},
            fix("remove-requirement", requirement="Torch>=1.8.*"),
        ),
    ],
)
def test_faulty_metadata_is_cured(bench, files, table):
    fixed = bench.fixed(bench.wheel(FILES | files), table)
    assert (bench.installed(fixed.path) / METADATA).read_text() == GOOD


def test_name_can_only_become_the_file_names(bench):
    table = fix("edit-metadata", field="Name", set="other")
    assert "not what the wheel's file name says" in bench.refusal(bench.wheel(), table)


def test_missing_metadata_and_wheel_files_are_supplied(bench):
    wheel = rewritten(bench.wheel(FILES), without=(METADATA, f"{INFO}/WHEEL"))
    add = fix("add-file", path="*.dist-info/METADATA", source=bench.attach("M", GOOD.encode()))
    fixed = bench.fixed(wheel, REPAIR, add, fix("retag"))
    for installer in ("pip", "uv"):
        assert (bench.installed(fixed.path, installer) / "demo/a.py").exists()
    bench.attach("M", GOOD.replace("1.0", "2.0").encode())
    assert "would change Version" in bench.refusal(wheel, add)


@pytest.mark.parametrize(
    ("table", "note"),
    [
        (fix("remove-requirement", requirement="torch"), "marker: torch (==2.13.0))"),
        (fix("remove-file", path="demo/b.py"), "the wheel has no demo/b.py"),
        (fix("edit-metadata", field="Classifiers", set=[]), 'Did you mean "Classifier"?'),
    ],
)
def test_a_removal_that_finds_nothing_is_reported(bench, table, note):
    wheel = bench.wheel(FILES, metadata="Requires-Dist: torch (==2.13.0)\n")
    miss, _ = bench.fixed(wheel, table, fix("add-requirement", requirement="torch==2.14")).changes
    assert miss.startswith("skip ")
    assert note in miss


@pytest.mark.parametrize(
    "keys", [{"local": "cu11cxx11abiFALSE"}, {"version": "1.0.0+cu11cxx11abifalse"}]
)
def test_relabel_to_an_equal_version_keeps_the_file_name(bench, keys):
    wheel = bench.wheel(FILES, f"demo-1.0-py3-none-{PLATFORM}.whl")
    wheel = wheel.rename(wheel.with_name(wheel.name.replace("1.0", "1.0+cu11cxx11abiFALSE")))
    fixed = bench.fixed(wheel, fix("relabel", **keys))
    assert fixed.path.name == wheel.name
    code = "import importlib.metadata as m; print(m.version('demo'))"
    assert bench.python(fixed.path, code) == "1.0+cu11cxx11abiFALSE"
    bench.installed(fixed.path, "pip")


@pytest.mark.parametrize("path", ["demo/libnuma.so*", "demo/libnuma.so.1"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_becomes_a_forwarder_beside_an_elf_fix_in_either_order(bench, path, order):
    numa = compile_library(NUMA, "libnuma.so.1")
    wheel = bench.wheel({"demo/libnuma.so.1": numa, "demo/libnuma.so": numa})
    tables = [
        fix("set-rpath", path=path, rpath="$ORIGIN/.."),
        fix("alias", dir="demo", libraries="libnuma", method="forward"),
    ]
    fixed = bench.fixed(wheel, *tables[::order])
    assert len(fixed.files["demo/libnuma.so"]) < 1024
    code = (
        "import ctypes, demo; ctypes.CDLL(demo.__path__[0] + '/libnuma.so');"
        "print(demo.__path__[0] + '/libnuma.so.1' in open('/proc/self/maps').read())"
    )
    assert bench.python(fixed.path, code) == "True"

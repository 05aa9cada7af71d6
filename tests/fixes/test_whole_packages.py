"""Packages that were left out of a wheel, that strayed into it, or that belie its tag."""

import os

import pytest

from tests.fixes.bench import INFO, fix
from tests.support.libraries import NUMA, compile_library
from tests.support.programs import wheelmend
from tests.support.wheels import PLATFORM
from wheelmend.fixes import attachment

TOP_LEVEL = f"{INFO}/top_level.txt"
ADD = fix("add-file", path="demo", source="src")


def fill(bench, files):
    for name, data in files.items():
        path = bench.folder / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


@pytest.mark.parametrize(("path", "source"), [("demo", "src"), ("demo/", ".\\src\\")])
def test_add_file_adds_what_a_folder_has_and_the_wheel_lacks(bench, path, source):
    start = b"from demo.trees.oak import height\n"
    fill(bench, {"__init__.py": start, "trees/oak.py": b"height = 30\n", "run": b"#!/bin/sh\n"})
    wheel = bench.wheel({"demo/__init__.py": start})
    assert "No module named" in bench.python(wheel, "import demo")
    fixed = bench.fixed(wheel, fix("add-file", path=path, source=source))
    assert [change.split(" (")[0] for change in fixed.changes] == [
        "add demo/run",
        "add demo/trees/oak.py",
    ]
    code = "import demo, os; print(demo.height, os.access(demo.__path__[0] + '/run', os.X_OK))"
    assert bench.python(fixed.path, code) == "30 True"


def test_each_file_of_a_folder_is_held_to_the_rules_for_one(bench):
    numa = compile_library(NUMA, "libnuma.so.1")
    user = compile_library("int x;", "liba.so", needs=(("libnuma.so.1", numa),))
    fill(bench, {"a.py": b"", "liba.so": user, "z.py": b"new"})
    assert "src/liba.so does not suit" in bench.refusal(bench.wheel(), ADD)
    fill(bench, {"libnuma.so.1": numa})
    wheel = bench.wheel({"demo/z.py": "old"})
    assert "already holds demo/z.py" in bench.refusal(wheel, ADD)
    assert bench.fixed(wheel, ADD + "overwrite = true\n").files["demo/z.py"] == b"new"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda folder: (folder / ".env").touch(), ".env is a dotfile"),
        (lambda folder: (folder / ".git").mkdir(), ".git is a dotfile"),
        (lambda folder: (folder / "__pycache__").mkdir(), "__pycache__ is Python's cache"),
        (lambda folder: (folder / "up").symlink_to(".."), "up is a symbolic link"),
        (lambda folder: (folder / "b.py").symlink_to("a.py"), "b.py is a symbolic link"),
        (lambda folder: os.mkfifo(folder / "pipe"), "pipe is no regular file"),
        (lambda folder: (folder / os.fsdecode(b"\xff")).touch(), "unprintable character"),
        (lambda folder: (folder / "a.py").unlink(), "holds no file"),
        (lambda folder: os.truncate(folder / "a.py", 129 << 20), "limit of 128 MiB"),
        (lambda folder: [(folder / name).touch() for name in "xyz"], "limit of 3 files"),
    ],
)
def test_a_folder_with_what_should_not_be_published_is_refused(bench, monkeypatch, make, cause):
    monkeypatch.setattr(attachment, "MAX_FILES", 3)
    fill(bench, {"deep/a.py": b""})
    make(bench.folder / "src/deep")
    assert cause in bench.refusal(bench.wheel(), ADD, status=2)


def test_a_folder_is_no_diff_and_an_empty_source_no_folder(bench):
    fill(bench, {"a.py": b""})
    for table, cause in [
        (fix("patch", source="src"), "a folder and not a diff"),
        (fix("add-file", path="demo", source=" "), '"source" is empty'),
    ]:
        assert cause in wheelmend("recipes", bench.recipe(table), expect=2).stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_remove_file_keeps_top_level_true_if_asked(bench, newline):
    listing = newline.join(["benchmarks", "demo", "fast", "tests", ""])
    files = {"demo/__init__.py": "", "tests/a.py": "", "benchmarks/a.py": "", TOP_LEVEL: listing}
    wheel = bench.wheel(files | {"demo-1.0+cpu.data/platlib/fast.abi3.so": ""})
    plain = bench.fixed(wheel, fix("remove-file", path="tests"))
    assert plain.files[TOP_LEVEL] == listing.encode()
    tables = [
        fix("remove-file", path=name) + "update-top-level = true\n"
        for name in ("tests", "benchmarks")
    ]
    for start in (wheel, plain.path):
        fixed = bench.fixed(start, *tables)
        assert fixed.files[TOP_LEVEL] == f"demo{newline}fast{newline}".encode()
        assert "remove tests from top_level.txt" in fixed.changes


def test_retag_gives_native_code_in_a_pure_wheel_its_platform(bench):
    files = {"demo/fast.abi3.so": compile_library(NUMA, "fast.abi3.so")}
    wheel = bench.wheel(files, "demo-1.0-py3-none-any.whl")
    assert "architecture" in wheelmend("audit", wheel, expect=4).stdout
    scope = 'applies-to = { platform = "any" }\n'
    fixed = bench.fixed(wheel, scope, fix("retag", platform=PLATFORM))
    assert fixed.path.name == f"demo-1.0-py3-none-{PLATFORM}.whl"
    assert "architecture" not in wheelmend("audit", fixed.path).stdout

"""The diffs that a reviewer is shown."""

import shutil
import subprocess

from tests.fixes.bench import INFO, METADATA, fix
from tests.support.wheels import File, contents
from wheelmend.fixes.apply import apply_recipes
from wheelmend.fixes.recipe import load_recipe
from wheelmend.fixes.text_diff import MAX_ALL_DIFFS, MAX_DIFFS, MAX_ONE_DIFF
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.wheel import Wheel


def diffs(bench, path, *tables, build_tag=""):
    wheel = Wheel(LocalFile(path), WheelName.parse(path.name))
    recipe = load_recipe(str(bench.recipe(*tables)))
    return dict(apply_recipes(wheel, [recipe], "cpu", build_tag).diffs)


def test_git_makes_the_fixed_text_from_the_diffs(bench):
    wheel = bench.wheel({"a.py": "x = 1\n" + "#\n" * 9 + "x = 1", "b.txt": "b\n", "c.bin": "\0"})
    tables = (
        fix("patch-text", path="a.py", find="x = 1", replace="x = 2", count=2),
        fix("remove-file", path="?.???"),
        fix("add-file", path="NOTICE", source=bench.attach("NOTICE", "é\n".encode())),
        fix("add-requirement", requirement="six"),
    )
    shown = diffs(bench, wheel, *tables, build_tag="1")
    assert list(shown) == ["a.py", METADATA, f"{INFO}/WHEEL", "NOTICE", "b.txt"]
    tree = bench.fresh()
    shutil.unpack_archive(wheel, tree, "zip")
    subprocess.run(["git", "apply"], input="".join(shown.values()).encode(), cwd=tree, check=True)
    fixed = contents(bench.run(wheel, *tables, args=("--build-tag", "1"))["output"])
    for path in shown:
        assert ((tree / path).read_bytes() if (tree / path).exists() else None) == fixed.get(path)


def test_a_moved_member_is_compared_with_its_old_self(bench):
    wheel = bench.wheel({"a": "a\n"})
    shown = diffs(bench, wheel, fix("relabel", local=""), fix("move-file", path="a", to="b"))
    [(path, diff)] = shown.items()
    assert diff.startswith(f"--- a/{METADATA}\n+++ b/{path}\n")
    assert diff.endswith("-Version: 1.0+cpu\n+Version: 1.0\n")
    assert diffs(bench, wheel, fix("repair")) == {}


def test_no_move_nul_or_long_line_hides_an_edit(bench):
    wheel = bench.wheel({"a.py": "safe\n", "b.py": "evil\n", "c": "x" * 20_000 + "\nold\n"})
    shown = diffs(
        bench,
        wheel,
        fix("move-file", path="b.py", to="a.py", overwrite=True),
        fix("add-file", path="z.pth", source=bench.attach("z", b"import os\n#\0\n")),
        fix("patch-text", path="c", find="old", replace="new"),
    )
    assert shown["a.py"].endswith("-safe\n+evil\n")
    assert "+import os" in shown["z.pth"]
    assert shown["c"].endswith("the rest of this line\n-old\n+new\n")


def test_the_diffs_are_bounded_and_say_what_is_left_out(bench):
    text = "".join(f"keep {n}\nold {n}\n" for n in range(20_000))
    table = fix("patch-text", path="a", find="old", replace="new", count=20_000)
    [long] = diffs(bench, bench.wheel({"a": text}), table).values()
    assert len(long) < MAX_ONE_DIFF + 100
    assert long.endswith("more lines of this diff\n")
    many = {f"d/{n}": "x\n" for n in range(500)}
    shown = diffs(bench, bench.wheel(many), fix("remove-file", path="d"))
    assert len(shown) == MAX_DIFFS + 1
    assert "this member and 399 more" in shown[f"d/{MAX_DIFFS}"]
    wide = {f"d/{n}": "x\n" * 9000 for n in range(20)} | {"big": "x" * (2 << 20)}
    shown = diffs(bench, bench.wheel(wide), fix("remove-file", path="d"))
    assert sum(map(len, shown.values())) < MAX_ALL_DIFFS + MAX_ONE_DIFF + 200
    assert "too large" in diffs(bench, bench.wheel(wide), fix("remove-file", path="big"))["big"]


def test_a_damaged_member_can_still_be_removed(bench):
    wheel = bench.wheel({"a": File(b"old text", stored=True)})
    wheel.write_bytes(wheel.read_bytes().replace(b"old text", b"odd text"))
    assert diffs(bench, wheel, fix("remove-file", path="a")) == {}

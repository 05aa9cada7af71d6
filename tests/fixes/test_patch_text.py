import signal
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fixes.bench import METADATA, NAME, fix
from tests.support.programs import start_wheelmend
from tests.support.wheels import wheel_bytes
from wheelmend.errors import FixError
from wheelmend.fixes import search
from wheelmend.fixes.patch_text import PatchText
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.wheel import Wheel

PATH = "demo/a.py"
REGEX = {"regex": True}


def patch(find, replace, **keys):
    return fix("patch-text", **{"path": PATH, "find": find, "replace": replace, **keys})


@pytest.mark.parametrize(
    ("before", "find", "replace", "keys", "after"),
    [
        (b"a.*b a.*b axb", "a.*b", r"\1", {"count": 2}, rb"\1 \1 axb"),
        (b"import os\n", "import os", "import os, sys", {}, b"import os, sys\n"),
        (b"x\nimport os\n", "import os", "import re\nimport os", {}, b"x\nimport re\nimport os\n"),
        (b"so.1.2 so.1", "so.1.2", "so.1", {}, b"so.1 so.1"),
        (b"keep\ndrop\n", "drop\n", "", {}, b"keep\n"),
        (b"f() f(1) f", "f(", "f(0, ", {"count": 2}, b"f(0, ) f(0, 1) f"),
        (b"v = 12\n", r"^v = \d+$", "v = 5", REGEX, b"v = 5\n"),
        (b"v = 1\nv = 5\n", r"^v = \d+$", "v = 5", REGEX | {"count": 2}, b"v = 5\nv = 5\n"),
        (b"  go(7)\n", r"(?P<lead> +)go\((\d)\)", r"\g<lead>stop(\2)", REGEX, b"  stop(7)\n"),
        (b"import os\n", r"^import \w+$", r"\g<0>\nx = 1", REGEX, b"import os\nx = 1\n"),
        (b'f"{e}" f"x"', 'f"{e}"', "e,", REGEX, b'e, f"x"'),
        (b"aa{1} a", r"a{2}\{1}", "b,", REGEX, b"b, a"),
        (b"a\r\nb\r\n", "a\nb", "a\nc\nb", {}, b"a\r\nc\r\nb\r\n"),
        (b"a\r\nb\r\n", "^a$", "c", REGEX, b"c\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "c\r\n", {}, b"c\r\nb\r\n"),
        (b"a\r\nb\n", "b", "c", {}, b"a\r\nc\n"),
        (b"\xef\xbb\xbf# caf\xe9\nold", "old", "n\xe9", {}, b"\xef\xbb\xbf# caf\xe9\nn\xc3\xa9"),
    ],
)
def test_patched_text(bench, before, find, replace, keys, after):
    fixed = bench.fixed(bench.wheel({PATH: before}), patch(find, replace, **keys))
    assert fixed.files[PATH] == after


@pytest.mark.parametrize(("text", "found"), [("", 0), ("old", 1), ("old new", 1), ("old" * 3, 3)])
def test_any_other_number_of_matches_is_an_error(bench, text, found):
    message = bench.refusal(bench.wheel({PATH: text}), patch("old", "new", count=2))
    assert f"has {found} match(es) of 'old', but the recipe expects 2" in message


def test_a_regex_that_finds_neither_old_nor_new_text_is_an_error(bench):
    table = patch(r"go\((\d)\)", r"stop(\1)", regex=True)
    assert "has 0 match(es)" in bench.refusal(bench.wheel({PATH: "walk(1)"}), table)


def test_a_wheel_without_the_file_is_not_applicable_and_half_a_recipe_says_so(bench):
    wheel = bench.wheel({"demo/b": ""})
    assert bench.untouched(wheel, patch("a", "b")) == ("not-applicable", f"the wheel has no {PATH}")
    fixed = bench.fixed(wheel, patch("a", "b"), fix("remove-file", path="demo/b"))
    assert fixed.changes == [f"skip patch-text: the wheel has no {PATH}", "remove demo/b"]


@pytest.mark.parametrize(
    ("text", "table", "cause"),
    [
        ("aab", patch("ab", "b"), "a second run would change it further"),
        ("x = (1)\n", patch("1)", "2"), "would no longer compile once patched: SyntaxError in"),
        ("def f():\n  return\n", patch("  return", "return 1"), "IndentationError in line 2"),
        ("\0old", patch("old", "new"), "not UTF-8 text"),
        ("", patch("1.0+cpu", "2", path=METADATA), "would change Version"),
        ("", patch("demo", "x", path="*.dist-info/RECORD"), "writes RECORD itself"),
    ],
)
def test_refusals(bench, text, table, cause):
    assert cause in bench.refusal(bench.wheel({PATH: text}), table)


def test_only_the_result_of_all_patches_must_compile_wherever_it_has_moved(bench):
    wheel = bench.wheel({PATH: "x = 1 is 1\ny = 2\n"})
    opens, closes = patch("x = 1", "x = (1"), patch("y = 2", ", 2)")
    assert bench.fixed(wheel, opens, closes).files[PATH] == b"x = (1 is 1\n, 2)\n"
    move = fix("move-file", path=PATH, to="demo/b.py")
    assert "demo/b.py in demo" in bench.refusal(wheel, opens, move)


@pytest.mark.parametrize("regex", [False, True])
def test_thirty_million_matches_are_refused(bench, regex):
    wheel = bench.wheel({PATH: b"a" * 30_000_000})
    assert "more than 200,000 matches" in bench.refusal(wheel, patch("a", "b", regex=regex))


def test_a_result_past_the_size_limit_is_refused(bench):
    table = patch("(a+);", r"\1" * 1000, count=2, regex=True)
    wheel = bench.wheel({PATH: ("a" * 100_000 + ";") * 2})
    assert "The patched size" in bench.refusal(wheel, table, status=7)


def test_replacements_that_cannot_fit_are_refused_before_the_search(bench):
    table = patch("a", "b" * 500_000, count=1000)
    refusal = bench.refusal(bench.wheel({PATH: "a" * 1000}), table, status=7)
    assert "The least patched size" in refusal


ENDLESS = {PATH: "import " + "a" * 200_000}, patch(r"^import (\w+,? ?)+;", "x", regex=True)


def test_a_pattern_has_a_time_limit(bench, monkeypatch):
    monkeypatch.setattr(search, "_SECONDS", 0.2)
    assert "took more than" in bench.refusal(bench.wheel(ENDLESS[0]), ENDLESS[1])


def test_a_signal_ends_a_search(bench):
    # A large file has a long time limit, so that only the signal can end this in time.
    wheel = bench.wheel({PATH: ENDLESS[0][PATH] + "\n" * 100_000_000})
    command = (
        "--wheel",
        wheel,
        "--recipe",
        bench.recipe(ENDLESS[1]),
        "--output-dir",
        bench.fresh(),
    )
    process = start_wheelmend("repackage", *command)
    while process.poll() is None and "_regex" not in Path(f"/proc/{process.pid}/maps").read_text():
        time.sleep(0.02)
    time.sleep(0.3)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=7)
    assert process.returncode == 130


def test_a_file_that_fails_its_record_row_is_not_patched(bench):
    wheel = bench.wheel({PATH: "old"}, record=lambda data: data.replace(b",3\n", b",4\n"))
    assert "does not match its RECORD row" in bench.refusal(wheel, patch("old", "new"), status=7)


@given(st.text("ab", max_size=8), st.text("ab", min_size=1, max_size=3), st.text("ab", max_size=4))
def test_whatever_is_patched_is_already_fixed_next_time(tmp_path_factory, text, find, replace):
    if find == replace:
        return
    path = tmp_path_factory.getbasetemp() / "patched.whl"
    path.write_bytes(wheel_bytes(NAME, {PATH: text}))
    wheel = Wheel(LocalFile(path), WheelName.parse(NAME))
    patcher = PatchText(PATH, find, replace, count=max(1, text.count(find)))
    try:
        patched = wheel.with_edits(patcher.plan(wheel).edits)
    except FixError:
        return
    assert patcher.plan(patched).status == "already-fixed"
    if find not in replace:
        assert patched.read(PATH).decode() == text.replace(find, replace)

"""No recipe turns a sound wheel into one that installers refuse, or runs without end."""

import json

import pytest

from tests.support.programs import repackage, wheelmend
from tests.support.wheels import build_wheel

INFO = "demo-1.0.dist-info"
FILES = {
    "demo/a.py": "def main(): pass\n",
    "demo/b.py": "",
    f"demo/{'a' * 60}": "",
    f"{INFO}/entry_points.txt": "[console_scripts]\ntool = demo.a:main\n",
}


def arguments(folder, fix, diff=b"", files=FILES, requires="a>=1"):
    name = "demo-1.0-py3-none-win_amd64.whl"
    wheel = build_wheel(folder, name, files, metadata=f"Requires-Dist: {requires}\n")
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in fix.items())
    (folder / "recipe.toml").write_text(f'name = "test"\n[[fix]]\n{keys}')
    (folder / "pull.diff").write_bytes(diff)
    return wheel, folder / "out", "--recipe", folder / "recipe.toml"


def refusal(*args, **options):
    wheel, out, *recipe = arguments(*args, **options)
    result = wheelmend("repackage", "--wheel", wheel, "--output-dir", out, *recipe, expect=None)
    assert result.status in (1, 2)
    assert not list(out.glob("*.whl"))
    return result.stderr


def replacing(name, find, replace):
    return {"kind": "patch-text", "path": f"{INFO}/{name}", "find": find, "replace": replace}


def moving(to):
    return {"kind": "move-file", "path": "demo/b.py", "to": to}


@pytest.mark.parametrize(
    ("fix", "cause"),
    [
        (replacing("METADATA", ">=1", "~=1"), "METADATA could not be parsed"),
        (replacing("METADATA", "Requires-Dist", "Requires-Python"), "could not be parsed"),
        (replacing("METADATA", "Metadata-Version", "Other"), "no Metadata-Version"),
        (replacing("WHEEL", "Version: 1.0", "Version: 2.0"), "no Wheel-Version of 1.x"),
        (replacing("entry_points.txt", ":main", ""), "no :callable"),
        (replacing("entry_points.txt", " = ", " "), "line 2"),
        (moving("demo-1.0.data/purelib/demo/a.py"), "installed over demo/a.py"),
        (moving("demo/A.py"), "installed over demo/a.py"),
        (moving("demo-1.0.data/scripts/folder/b"), "among the scripts"),
        (moving("demo/b:c.py"), "Windows refuses"),
        (moving("b" * 256), "over 255 bytes"),
        ({"kind": "remove-file", "path": "**a" * 20}, "** more than 4 times"),
    ],
)
def test_a_fix_that_would_break_the_wheel_is_refused(tmp_path, fix, cause):
    assert cause in refusal(tmp_path, fix)


def test_a_fault_that_was_there_does_not_stop_another_fix(tmp_path):
    fix = {"kind": "add-requirement", "requirement": "b"}
    assert repackage(*arguments(tmp_path, fix, requires="a>=1.*"))["status"] == "fixed"


@pytest.mark.parametrize(("ending", "status"), [("b", "already-fixed"), ("a", "fixed")])
def test_a_pattern_with_many_stars_is_answered(tmp_path, ending, status):
    fix = {"kind": "remove-file", "path": f"demo/{'*a' * 25}{ending}"}
    assert repackage(*arguments(tmp_path, fix))["status"] == status


def adding(name):
    return b"--- /dev/null\n+++ b/demo/%s\n@@ -0,0 +1 @@\n+1\n" % name


@pytest.mark.parametrize(
    ("diff", "cause"),
    [
        (adding(b"\xe9"), "not a plain path"),
        (adding(b"x/"), "is a folder"),
        (adding(b"x/" * 400_000 + b"y"), "too long"),
        (b"Binary files " + b"a and " * 300_000, "heading of over 1,000"),
    ],
    ids=["not UTF-8", "folder", "deep", "long heading"],
)
def test_a_diff_with_an_impossible_name_is_refused(tmp_path, diff, cause):
    assert cause in refusal(tmp_path, {"kind": "patch", "source": "pull.diff"}, diff)


def test_the_search_for_hunks_that_have_all_moved_is_bounded(tmp_path):
    files = {"demo/t": "".join(f"{n}\n" for n in range(200_000))}
    hunks = (f"@@ -{n} +{n} @@\n-{2 * n}\n+new\n" for n in range(1, 5_000))
    diff = f"--- a/demo/t\n+++ b/demo/t\n{''.join(hunks)}".encode()
    assert "lines searched" in refusal(
        tmp_path, {"kind": "patch", "source": "pull.diff"}, diff, files
    )

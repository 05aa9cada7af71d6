"""The `patch` fix, on diffs that git and diff really wrote."""

import difflib
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fixes.bench import METADATA, fix
from tests.support.wheels import contents
from wheelmend.fixes.diff_file import parse_diff
from wheelmend.fixes.hunks import MisfitError, patched

OLD = "".join(f"n{n} = {n}\n\n" for n in range(20))
NEW = "import os\n" + OLD.replace("n9 = 9\n", "n9 = -9\n") + "end = 1"
BEFORE = {
    "demo/a.py": OLD,
    "demo/gone.py": "gone = 1\n",
    "demo/old name.py": OLD.replace("n", "m"),
    "demo/é.sh": "#!/bin/sh\n",
}
AFTER = {
    "demo/a.py": NEW,
    "demo/sub/__init__.py": "",
    "demo/sub/new.py": "new = 1\n",
    "demo/new name.py": OLD.replace("n", "m") + "more = 1\n",
    "demo/é.sh": "#!/bin/sh\ntrue\n",
}


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


@pytest.fixture(scope="module")
def diffs(tmp_path_factory):
    """Of a pull request with two commits, whose package lies in src/."""
    root = tmp_path_factory.mktemp("repository")

    def git(*arguments):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
        alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(command, cwd=root, env=alone, capture_output=True, check=True).stdout

    def commit():
        git("add", "-A")
        git("commit", "-m", "Fix it\n\n- one thing\n- another")

    git("init")
    write(root / "src", BEFORE)
    write(root, {"setup.py": "a\n"})
    commit()
    write(root / "src", {"demo/a.py": OLD.replace("n9 = 9", "n9 = 0"), "demo/sub/new.py": "0\n"})
    write(root, {"setup.py": "b\n", "tests/test_a.py": "pass\n"})
    commit()
    git("rm", "src/demo/gone.py", "src/demo/old name.py")
    write(root / "src", AFTER)
    (root / "src/demo/é.sh").chmod(0o755)
    commit()
    plain = git("diff", "HEAD~2")
    return {
        "diff": plain,
        "patch": git("format-patch", "--stdout", "HEAD~2"),
        "windows": b"\xef\xbb\xbf" + plain.replace(b"\n", b"\r\n"),
        "trimmed": plain.replace(b"\n \n", b"\n\n").rstrip(),
    }


def patch(bench, diff, **keys):
    data = diff.encode() if isinstance(diff, str) else diff
    return fix("patch", source=bench.attach("pull.diff", data), **keys)


def package(files):
    return {path: data.decode() for path, data in files.items() if path.startswith("demo/")}


def unified(old, new, path="demo/a.py", context=3):
    lines = (text.splitlines(True) for text in (old, new))
    marker = "\n\\ No newline at end of file\n"
    diff = difflib.unified_diff(*lines, f"a/{path}", f"b/{path}", n=context)
    return "".join(line if line.endswith("\n") else line + marker for line in diff)


@pytest.mark.parametrize("form", ["diff", "patch", "windows", "trimmed"])
def test_a_pull_request_as_it_is_saved(bench, diffs, form):
    fixed = bench.fixed(bench.wheel(BEFORE), patch(bench, diffs[form]))
    assert package(fixed.files) == AFTER
    assert {line for line in fixed.changes if line.startswith("skip")} == {
        "skip patch: the wheel has no setup.py",
        "skip patch: the wheel has no tests/test_a.py",
    }
    assert os.access(bench.installed(fixed.path) / "demo/é.sh", os.X_OK)


def test_the_output_of_plain_diff(bench):
    after = AFTER | {"demo/sub/__init__.py": "#\n"}
    write(bench.folder / "orig", BEFORE)
    write(bench.folder / "fixed", after)

    def diff(*arguments):
        return subprocess.run(["diff", *arguments], cwd=bench.folder, capture_output=True).stdout

    wheel = bench.wheel(BEFORE)
    assert package(bench.fixed(wheel, patch(bench, diff("-ruN", "orig", "fixed"))).files) == after
    write(bench.folder, {"edited.py": NEW})
    one = patch(bench, diff("-u", "orig/demo/a.py", "edited.py"))
    assert bench.fixed(wheel, one).files["demo/a.py"].decode() == NEW


def test_a_windows_wheel_keeps_its_line_endings_and_lines_may_have_moved(bench):
    wheel = bench.wheel({"demo/a.py": ("# more\n" * 5 + OLD).replace("\n", "\r\n")})
    new = OLD.replace("n9 = 9\n", "n9 = 1\nx = 2\n")
    fixed = bench.fixed(wheel, patch(bench, unified(OLD, new)))
    assert fixed.files["demo/a.py"].decode() == ("# more\n" * 5 + new).replace("\n", "\r\n")


def test_strip_and_dir_say_where_the_files_lie(bench):
    wheel = bench.wheel({"demo/a.py": OLD})
    both = unified(OLD, NEW, "src/demo/a.py") + unified("x\n", "y\n", "tests/demo/a.py")
    assert "'src', 'tests'.\nName the one" in bench.refusal(wheel, patch(bench, both))
    assert package(bench.fixed(wheel, patch(bench, both, strip="src/")).files) == {"demo/a.py": NEW}
    elsewhere = unified(OLD, NEW, "backend/a.py")
    assert bench.untouched(wheel, patch(bench, elsewhere))[0] == "not-applicable"
    table = patch(bench, elsewhere, strip="backend", dir="demo")
    assert package(bench.fixed(wheel, table).files) == {"demo/a.py": NEW}


NINE = unified(OLD, OLD.replace("n9 = 9", "n9 = 1"))
HEAD = "diff --git a/demo/a.py b/demo/a.py\n"
CREATE = "--- /dev/null\n+++ b/{}\n@@ -0,0 +1 @@\n+x\n"


@pytest.mark.parametrize(
    ("text", "diff", "status", "cause"),
    [
        (OLD.replace("n8 = 8", "n8 = 0"), NINE, 1, "line 16 does not fit: no line is 'n8 = 8'"),
        ("#\n" + OLD + OLD, NINE, 1, "fits in several places"),
        (
            "a\nb\nb\n",
            "--- a/demo/a.py\n+++ b/demo/a.py\n@@ -1,2 +1,3 @@\n a\n+b\n b\n",
            1,
            "repeat",
        ),
        (OLD, NINE.replace("+n9 = 1", "+n9 = (1"), 1, "no longer compile"),
        (OLD, unified(OLD, OLD + "x\n", context=0), 1, "has no lines around it"),
        (OLD, CREATE.format("demo/a.py"), 1, "is for a new or empty file"),
        (OLD, CREATE.format("demo/../../x"), 1, "not a plain path"),
        (OLD, HEAD + "Binary files a/demo/a.py and b/demo/a.py differ\n", 1, "as a binary file"),
        (OLD, unified("a\r\n", "a\n"), 1, "only line endings"),
        (OLD, HEAD, 2, "cut off"),
        (OLD, (HEAD + NINE).replace("\n", "\r"), 2, "do not end in LF or CRLF"),
        (OLD, NINE[:-9], 2, "not a whole unified diff"),
        (OLD, unified("a\n", "b\n") + "+c\n", 2, "more lines than the @@ heading"),
        (OLD, NINE.encode("utf-16"), 2, "not UTF-8"),
        (OLD, "<!DOCTYPE html>", 2, "with .diff added"),
    ],
    ids=range(15),
)
def test_refusals(bench, text, diff, status, cause):
    wheel = bench.wheel({"demo/a.py": text})
    assert cause in bench.refusal(wheel, patch(bench, diff), status=status)


def test_a_diff_cannot_change_the_version(bench):
    wheel = bench.wheel()
    old = contents(wheel)[METADATA].decode()
    diff = unified(old, old.replace("1.0", "2.0"), METADATA)
    assert "would change Version" in bench.refusal(wheel, patch(bench, diff))


TEXTS = st.text("ab\n\n", max_size=30)


@given(TEXTS, TEXTS, st.integers(1, 3))
def test_a_diff_of_a_text_gives_the_other_text_and_then_no_more(old, new, context):
    if old == new:
        return
    [file] = parse_diff(unified(old, new, context=context).encode())
    try:
        results = patched(old, file.commits), patched(new, file.commits)
    except MisfitError as error:
        results = "may or may not be applied already" in str(error) and (new, new)
    assert results == (new, new)

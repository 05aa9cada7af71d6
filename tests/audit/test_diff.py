"""`wheelmend diff`."""

import random
from urllib.parse import quote

import pytest

from tests.audit.parts import ANSWER, INFO, NAME, demo, library, rpath
from tests.support.native import native
from tests.support.programs import wheelmend
from tests.support.web import serve_folder
from tests.support.wheels import File


def members(old, new, *flags):
    found = wheelmend("diff", old, new, "--json", *flags).json["members"]
    return {member["path"]: member for member in found}


def test_added_removed_and_changed_members(tmp_path):
    old = demo(tmp_path / "old", {"gone.py": "", "a.py": "one\ntwo\n", "tool": "x", "b": b"\0a"})
    files = {"new.py": "", "a.py": "one\n2", "tool": File(b"x", 0o100755), "b": b"\0b"}
    new = demo(tmp_path / "new", files, metadata="Requires-Dist: six\n")

    found = members(old, new)

    assert {path: member["status"] for path, member in found.items()} == {
        "gone.py": "removed",
        "new.py": "added",
        **dict.fromkeys(["a.py", "b", "tool", f"{INFO}/METADATA", f"{INFO}/RECORD"], "changed"),
    }
    assert found["a.py"]["diff"] == (
        "--- old/a.py\n+++ new/a.py\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
        "\\ No newline at end of file\n"
    )
    assert found["b"]["diff"] is None
    assert found["tool"]["changes"] == [{"what": "mode", "old": "plain", "new": "executable"}]
    assert "\n+new.py,sha256=" in found[f"{INFO}/RECORD"]["diff"]
    printed = wheelmend("diff", old, new).stdout
    assert "\n+Requires-Dist: six\n" in printed
    assert printed.endswith("1 added, 5 changed, 1 removed, 2 unchanged.\n")


def test_equal_wheels(tmp_path):
    old, new = demo(tmp_path / "old"), demo(tmp_path / "new", piped=True)
    assert wheelmend("diff", old, new).stdout == "No member differs; 4 unchanged.\n"


def test_a_change_of_line_endings_shows(tmp_path):
    old, new = demo(tmp_path / "old", {"a.py": "a\n"}), demo(tmp_path / "new", {"a.py": "a\r\n"})
    assert "-a\n+a\\r\n" in wheelmend("diff", old, new).stdout


def test_changes_to_libraries_small_and_large(tmp_path):
    before = library(ANSWER, "liba.so.1", needs=["libold.so", "libkept.so"]).data
    after = library(
        ANSWER, "liba.so.2", needs=["libkept.so", "libnew.so"], rpath=rpath("/x", "RUNPATH")
    ).data
    old = demo(tmp_path / "old", {"small.so": before, "large.so.1": before + bytes(500_000)})
    new = demo(tmp_path / "new", {"small.so": after, "large.so.1": after + bytes(500_000)})

    found = members(old, new)

    changes = {each["what"]: (each["old"], each["new"]) for each in found["small.so"]["changes"]}
    assert changes.pop("NEEDED")[1].startswith("libkept.so libnew.so")
    assert changes == {
        "SONAME": ("liba.so.1", "liba.so.2"),
        "RPATH": ("$ORIGIN", None),
        "RUNPATH": (None, "/x"),
    }
    assert found["large.so.1"]["changes"] == found["small.so"]["changes"]
    assert "NEEDED: -libold.so +libnew.so" in wheelmend("diff", old, new).stdout


@pytest.mark.parametrize("padding", [0, 500_000])
def test_changes_to_macos_and_windows_libraries(tmp_path, padding):
    pairs = {
        "a.so": (
            native("ask.so", "/opt/liba.dylib", "/opt"),
            native("ask.so", "@rpath/liba.dylib"),
        ),
        "b.dylib": (native("answer-arm64.dylib"), native("answer-macos14.2.dylib")),
        "c.dylib": (native("answer-arm64.dylib"), native("answer-universal.dylib")),
        "d.PYD": (native("ask.dll", "a.dll"), native("ask-later.dll", "a.dll")),
        "e.dll": (native("answer-amd64.dll"), native("answer-arm64.dll")),
    }
    old, new = (
        demo(
            tmp_path / str(side),
            {path: both[side] + bytes(padding) for path, both in pairs.items()},
        )
        for side in (0, 1)
    )

    found = members(old, new)

    assert {path: [tuple(c.values()) for c in found[path]["changes"]] for path in pairs} == {
        "a.so": [
            ("imports", "/opt/liba.dylib", "@rpath/liba.dylib"),
            ("LC_RPATH", "/opt", "@loader_path"),
        ],
        "b.dylib": [("minimum system", "macOS 11.0", "macOS 14.2")],
        "c.dylib": [
            ("architecture", "arm64", "arm64 x86_64"),
            ("minimum system", "macOS 11.0", "arm64: macOS 11.0; x86_64: macOS 10.13"),
        ],
        "d.PYD": [("imports", "a.dll", None), ("delay imports", None, "a.dll")],
        "e.dll": [("architecture", "amd64", "arm64")],
    }
    assert "imports: -a.dll" in wheelmend("diff", old, new).stdout


def test_members_pair_up_across_a_new_version(tmp_path):
    old = demo(tmp_path, {"demo-1.0.data/scripts/run": "x"})
    new = demo(tmp_path, {"demo-2.0+a.data/scripts/run": "x"}, NAME.replace("1.0", "2.0+a"))

    found = members(old, new)

    assert {path: member["status"] for path, member in found.items()} == {
        "demo-2.0+a.data/scripts/run": "renamed",
        "demo-2.0+a.dist-info/METADATA": "changed",
        "demo-2.0+a.dist-info/RECORD": "changed",
        "demo-2.0+a.dist-info/WHEEL": "renamed",
    }
    assert "-Version: 1.0\n+Version: 2.0+a\n" in found["demo-2.0+a.dist-info/METADATA"]["diff"]


def test_of_remote_wheels_only_what_differs_is_read(tmp_path, monkeypatch):
    bulk = {"demo/bulk.so": File(random.Random(0).randbytes(8_000_000), stored=True)}
    demo(tmp_path / "old", {"a.py": "old\n"} | bulk)
    demo(tmp_path / "whl/test", {"a.py": "new\n"} | bulk)
    (tmp_path / "whl/test/demo").mkdir()
    (tmp_path / "whl/test/demo/index.html").write_text(f'<a href="/whl/test/{NAME}">{NAME}</a>')
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    served = []
    with serve_folder(tmp_path, served=served) as url:
        found = members(f"{url}/old/{quote(NAME)}", NAME, "--public-url", url)
    assert "-old\n+new\n" in found["a.py"]["diff"]
    assert sum(served) < 1_200_000


def test_what_is_left_out_is_said(tmp_path):
    def build(word):
        files = {f"m{number:03}.py": word for number in range(210)}
        long = "".join(f"{word if n % 2 else ''}{n}\n" for n in range(6000))
        return demo(tmp_path / word, files | {"big.txt": word * 100_000, "long.txt": long})

    old, new = build("old"), build("new")
    found = members(old, new)

    assert found["big.txt"]["remark"] == "too large for a text diff"
    assert found["long.txt"]["diff"].count("\n+new") == 3000
    assert found["m209.py"]["remark"] == "past the first 200 text diffs"
    assert "more lines; see --json" in wheelmend("diff", old, new).stdout


def test_a_damaged_member_or_wheel_is_named(tmp_path):
    old = demo(tmp_path / "old", {"a.py": "old"})
    new = demo(tmp_path / "new", {"a.py": File(b"fresh", stored=True)})
    new.write_bytes(new.read_bytes().replace(b"fresh", b"stale"))
    assert "a.py fails its CRC check" in members(old, new)["a.py"]["remark"]
    new.write_bytes(b"no zip")
    assert "truncated or corrupt" in wheelmend("diff", old, new, expect=7).stderr
    assert "one is empty" in wheelmend("diff", old, " ", expect=2).stderr

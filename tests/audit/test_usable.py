"""Whether a wheel installs, and whether what it installs can be used."""

import os
import struct
import subprocess

import pytest

from tests.audit.parts import (
    ANSWER,
    INFO,
    MANYLINUX,
    PLATFORM,
    demo,
    findings,
    library,
    mended,
    program,
    requires,
    tagged,
    verdicts,
)
from tests.support.native import native
from tests.support.programs import install
from tests.support.wheels import File

MAC, WINDOWS = "macosx_11_0_arm64", "win_amd64"
IDENTITY = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"


def with_entry_points(folder, text, **options):
    files = {
        f"{INFO}/entry_points.txt": text,
        "demo/cli.py": "def main(): pass",
        "demo/lazy.py": "from .cli import *",
        "demo/share/data/x.txt": "",
    }
    return demo(folder, files, **options)


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        ("[console_scripts]\r\n  Tool = demo.cli:main [x]\r\n  b=demo.lazy:main\r\n", None),
        ("[plugins]\na = demo.cli : main\n", None),
        ("[plugins]\na = demo.cli\nb = demo.share\nc = json:loads\n", None),
        ("[console_scripts]\ntool = demo.cli\n", "error"),
        ("[gui_scripts]\ntool = demo/cli.py:main\n", "error"),
        ("[console_scripts]\ntool = demo.gone:main\n", "error"),
        ("[console_scripts]\ntool = other:main\n", "error"),
        ("[console_scripts]\ntool = demo.cli:mai\n", "error"),
        ("[console_scripts]\n../tool = demo.cli:main\n", "error"),
        ("[console_scripts]\ntool\n", "error"),
        (b"[console_scripts]\ntool = \xff\n", "error"),
        ("[plugins]\na = demo.gone\n", "warning"),
    ],
)
def test_entry_points(tmp_path, text, severity):
    wheel = with_entry_points(tmp_path, text)
    assert verdicts(wheel) == ([("entry-point", severity)] if severity else [])


def test_a_script_may_lead_into_a_dependency(tmp_path):
    text = "[console_scripts]\ntool = other:main\n"
    assert verdicts(with_entry_points(tmp_path, text, **requires("other"))) == []


def test_installers_refuse_what_the_audit_says_they_do(tmp_path):
    no_callable = with_entry_points(tmp_path / "a", "[console_scripts]\ntool = demo.cli\n")
    no_place = demo(tmp_path / "b", {"demo-1.0.data/docs/a.txt": ""})
    assert verdicts(no_place) == [("install-path", "error")]
    for installer, wheel in (("pip", no_callable), ("uv", no_callable), ("pip", no_place)):
        assert install(installer, tmp_path / "site", wheel, check=False).returncode


@pytest.mark.parametrize(
    ("installer", "check", "path", "text"),
    [
        ("pip", "entry-point", f"{INFO}/entry_points.txt", "[gui_scripts]\na = json : loads"),
        ("uv", "entry-point", f"{INFO}/entry_points.txt", "[plugins]\na = json\na = json"),
        ("uv", "entry-point", f"{INFO}/entry_points.txt", "[plugins]\n[plugins]"),
        ("uv", "install-path", "demo-1.0.data/scripts/folder/a", ""),
        ("uv", "metadata", f"{INFO}/METADATA", f"{IDENTITY}Requires-Python: 3.6+\n"),
        ("pip", "metadata", f"{INFO}/METADATA", f"{IDENTITY}Author: é\n".encode("latin-1")),
    ],
)
def test_what_only_one_installer_refuses_is_found(tmp_path, installer, check, path, text):
    wheel = demo(tmp_path, {path: text})
    assert install(installer, tmp_path / "site", wheel, check=False).returncode
    assert [each["check"] for each in findings(wheel)] == [check]


def test_uv_minds_a_folder_only_among_the_wheels_own_scripts(tmp_path):
    wheel = demo(tmp_path, {"other-1.data/scripts/folder/a": ""})
    install("uv", tmp_path / "site", wheel)
    assert verdicts(wheel) == []


def test_a_script_is_looked_for_in_the_file_that_python_takes(tmp_path):
    files = {"demo/cli/__init__.py": "def main(): pass", "demo/cli.py": ""}
    files[f"{INFO}/entry_points.txt"] = "[console_scripts]\ntool = demo.cli:main\n"
    assert verdicts(demo(tmp_path, files)) == []


def test_a_program_runs_after_its_recipe(tmp_path):
    files = {"demo/bin/tool": program(), "demo-1.0.data/scripts/run": File(b"#!/bin/sh\n", 0o755)}
    wheel = demo(tmp_path, files)
    bundled, script = findings(wheel)
    fixed = mended(
        mended(wheel, bundled["recipe"], tmp_path / "1"), script["recipe"], tmp_path / "2"
    )

    install("pip", tmp_path / "before", wheel)
    install("pip", tmp_path / "after", fixed)

    for path in ("demo/bin/tool", "bin/run"):
        assert not os.access(tmp_path / "before" / path, os.X_OK)
        subprocess.run([tmp_path / "after" / path], check=True)


def test_libraries_and_python_files_need_no_mode(tmp_path):
    files = {"demo/bin/a.node": library(ANSWER, "a").data, "demo/bin/a.py": "#!/usr/bin/env python"}
    assert verdicts(demo(tmp_path, files)) == []


@pytest.mark.parametrize(
    ("python", "suffixes", "severity"),
    [
        ("cp312-cp312", [".cpython-312-darwin"], None),
        ("cp37-cp37m", [".cpython-37m-darwin"], None),
        ("cp312-none", [".cpython-312-darwin"], None),
        ("cp312-cp312", [".cpython-311-darwin"], "error"),
        ("cp312-cp312", [".cpython-311-darwin", ".cpython-312-darwin"], None),
        ("cp313-cp313t", [".cpython-313-darwin"], "error"),
        ("cp313-cp313t", [".abi3"], "error"),
        ("cp312-cp312", [".abi3"], None),
        ("cp39-abi3", [".abi3"], None),
        ("cp39-abi3", [""], None),
        ("cp39-abi3", [".cpython-39-darwin"], "error"),
        ("py3-none", [".cpython-311-darwin", ".cpython-312-darwin"], "warning"),
        ("pp310-pypy310_pp73", [".pypy310-pp73-darwin"], None),
        ("cp312-cp312", [".pypy310-pp73-darwin"], "error"),
        ("cp312-cp312", [".cpython-312-x86_64-linux-gnu"], "error"),
    ],
)
def test_an_extension_module_against_the_python_tags(tmp_path, python, suffixes, severity):
    files = {f"demo/_c{suffix}.so": native("answer-arm64.dylib") for suffix in suffixes}
    wheel = demo(tmp_path, files, tagged(MAC, python))
    assert verdicts(wheel) == ([("extension-module", severity)] if severity else [])


@pytest.mark.parametrize(
    ("python", "name", "imports", "is_sound"),
    [
        ("cp312-cp312", "_c.cp312-win_amd64.pyd", "python312.dll", True),
        ("cp312-cp312", "_c.cp312-win_amd64.pyd", "python311.dll", False),
        ("cp312-cp312", "_c.cp312-win32.pyd", "python312.dll", False),
        ("cp39-abi3", "_c.pyd", "python3.dll", True),
        ("cp39-abi3", "_c.pyd", "python39.dll", False),
    ],
)
def test_a_windows_module_is_tied_to_the_python_it_imports(
    tmp_path, python, name, imports, is_sound
):
    wheel = demo(tmp_path, {f"demo/{name}": native("ask.dll", imports)}, tagged(WINDOWS, python))
    assert verdicts(wheel) == ([] if is_sound else [("extension-module", "error")])


def test_a_module_that_is_no_library(tmp_path):
    assert verdicts(demo(tmp_path, {"demo/_c.abi3.so": "text"})) == [("extension-module", "error")]


def for_aarch64(page_size):
    """This host's library, marked as one for aarch64."""
    flags = ("-nostdlib", f"-Wl,-z,max-page-size={page_size}")
    data = bytearray(library(ANSWER, "liba.so", *flags).data)
    struct.pack_into("<H", data, 18, 183)
    return bytes(data)


@pytest.mark.parametrize(("page_size", "is_sound"), [(4096, False), (16384, False), (65536, True)])
def test_segments_must_fit_the_largest_page(tmp_path, page_size, is_sound):
    wheel = demo(tmp_path, {"liba.so": for_aarch64(page_size)}, tagged(f"{MANYLINUX}_aarch64"))
    assert verdicts(wheel) == ([] if is_sound else [("segment-alignment", "error")])


def test_a_segment_whose_address_and_offset_differ_by_a_small_page(tmp_path):
    data = bytearray(for_aarch64(4096))
    for header in range(64, 64 + 56 * data[56], 56):
        struct.pack_into("<Q", data, header + 48, 65536)  # Only the stated alignment is right.
    wheel = demo(tmp_path, {"liba.so": bytes(data)}, tagged(f"{MANYLINUX}_aarch64"))
    assert verdicts(wheel) == [("segment-alignment", "error")]


@pytest.mark.parametrize(
    ("platform", "files", "expected"),
    [
        (PLATFORM, {"a.py": "1", "demo-1.0.data/purelib/a.py": "2"}, ("collision", "error")),
        (PLATFORM, {"a.py": "1", "demo-1.0.data/platlib/a.py": "1"}, ("collision", "warning")),
        (PLATFORM, {"a.py": "1", "demo-1.0.data/data/a.py": "2"}, None),
        (PLATFORM, {"a": "1", "a/b/c.py": "2"}, ("collision", "error")),
        (PLATFORM, {"a.py": "1", "A.py": "2"}, ("collision", "note")),
        ("any", {"a.py": "1", "A.py": "2"}, ("collision", "warning")),
        (WINDOWS, {"a/x.py": "1", "A/x.py": "2"}, ("collision", "error")),
        (WINDOWS, {"a/x.py": "1", "A/y.py": "2"}, None),
        (MAC, {"Make": "1", "make/x.py": "2"}, ("collision", "error")),
        (MAC, {"\u00e9.py": "1", "e\u0301.py": "2"}, ("collision", "error")),
        (WINDOWS, {"demo/12:00.txt": ""}, ("install-path", "error")),
        ("any", {"demo/aux.py": "", "demo/auxiliary.py": ""}, ("install-path", "warning")),
        (PLATFORM, {"demo/12:00.txt": ""}, None),
    ],
)
def test_where_members_land(tmp_path, platform, files, expected):
    assert verdicts(demo(tmp_path, files, tagged(platform))) == ([expected] if expected else [])


def test_a_module_that_only_some_wheels_of_a_release_have(tmp_path):
    mac = {f"demo/{name}.so": native("answer-arm64.dylib") for name in ("_C", "image")}
    windows = {f"demo/{name}.pyd": native("answer-amd64.dll") for name in ("_C", "image", "_win")}
    wheels = [
        demo(tmp_path, mac, tagged(MAC)),
        demo(tmp_path, windows, tagged(WINDOWS)),
        demo(tmp_path, {"demo/_C.so": native("answer-x86_64.dylib")}, tagged("macosx_11_0_x86_64")),
        demo(tmp_path, name=tagged("any")),
    ]

    found = findings(*wheels)

    assert {each["check"] for each in found} == {"modules-differ"}
    [warning] = [each for each in found if each["severity"] != "note"]
    assert (warning["wheel"], warning["severity"]) == (wheels[2].name, "warning")
    assert warning["message"] == f"lacks the native demo.image of {wheels[0].name}"

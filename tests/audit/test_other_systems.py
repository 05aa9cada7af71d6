"""The checks of macOS and Windows wheels, on real Mach-O and PE files."""

import pytest

from tests.audit.parts import (
    ANSWER,
    PLATFORM,
    demo,
    findings,
    library,
    native,
    requires,
    tagged,
    verdicts,
)
from tests.support.wheels import File

MAC, WINDOWS = "macosx_11_0_arm64", "win_amd64"
ERROR, WARNING, NOTE = (("missing-library", each) for each in ("error", "warning", "note"))
ABSOLUTE = ("absolute-rpath", "warning")
ID = "@rpath/libanswer.dylib"


@pytest.mark.parametrize(
    ("file", "needs", "search", "expected"),
    [
        ("ask.so", ID, "@loader_path/libs", []),
        ("ask.so", ID, "@loader_path/../demo/LIBS/", []),
        ("ask.so", ID, "@loader_path", [ERROR]),
        ("ask.so", ID, "@executable_path/libs", [ERROR]),
        ("program-macos", ID, "@executable_path/libs", []),
        ("ask.so", ID, "$ORIGIN/libs", [ERROR, ABSOLUTE]),
        ("ask.so", "@loader_path/libs/libanswer.dylib", "/usr/lib", []),
        ("ask.so", "@loader_path/libanswer.dylib", "@loader_path/libs", [ERROR]),
        ("ask.so", "/opt/homebrew/lib/libanswer.dylib", "@loader_path/libs", [ERROR]),
        ("ask.so", "/usr/local/lib/libother.dylib", "@loader_path", [ERROR]),
        ("ask.so", "/usr/lib/../local/lib/libother.dylib", "@loader_path", [ERROR]),
        ("ask.so", "/usr/lib/libSystem.B.dylib", "@loader_path", []),
        ("ask.so", "/System/Library/Frameworks/Metal.framework/Metal", "@loader_path", []),
        ("ask.so", "@rpath/libc++.1.dylib", "/usr/lib", []),
        ("ask.so", "@rpath/libc++.1.dylib", "@loader_path", [WARNING]),
        ("ask.so", "@rpath/libomp.dylib", "/Users/runner/miniconda3/lib", [ERROR, ABSOLUTE]),
        ("ask-weakly.so", "@rpath/libomp.dylib", "@loader_path", [WARNING]),
        ("ask.so", "@rpath/libtbb.12.dylib", "@loader_path", [NOTE]),
        ("ask.so", "@rpath/libother.dylib", "@loader_path/../other", [WARNING]),
    ],
)
def test_what_dyld_finds(tmp_path, file, needs, search, expected):
    files = {
        "demo/user": File(native(file, needs, search), 0o100755),
        "demo/libs/libanswer.dylib": native("answer-arm64.dylib"),
    }
    wheel = demo(tmp_path, files, tagged(MAC), **requires("tbb"))
    assert verdicts(wheel) == expected


def test_an_rpath_serves_the_libraries_further_down(tmp_path):
    files = {
        "demo/middle/libmiddle.dylib": native("ask.so", ID),
        "demo/libs/libanswer.dylib": native("answer-arm64.dylib"),
    }
    top = native("ask.so", "@loader_path/middle/libmiddle.dylib", "@loader_path/libs")
    assert verdicts(demo(tmp_path, files, tagged(MAC))) == [ERROR]
    assert verdicts(demo(tmp_path, files | {"demo/top.so": top}, tagged(MAC))) == []


def test_a_library_that_python_code_names_may_be_loaded_first(tmp_path):
    files = {
        "demo/__init__.py": "ctypes.CDLL(here / 'libs/libanswer.dylib')",
        "demo/user.so": native("ask.so", ID),
        "demo/libs/libanswer.dylib": native("answer-arm64.dylib"),
    }
    assert verdicts(demo(tmp_path, files, tagged(MAC))) == [WARNING]


@pytest.mark.parametrize(
    ("file", "needs", "code", "expected"),
    [
        ("ask.dll", "BESIDE.dll", "", []),
        ("ask.dll", "KERNEL32.dll", "", []),
        ("ask.dll", "api-ms-win-crt-heap-l1-1-0.dll", "", []),
        ("ask.dll", "python3.dll", "", []),
        ("ask.dll", "VCRUNTIME140_1.dll", "", []),
        ("ask.dll", "MSVCP140.dll", "", [WARNING]),
        ("ask.dll", "MSVCP140D.dll", "", [ERROR]),
        ("ask.dll", "libomp140.x86_64.dll", "", [ERROR]),
        ("ask-later.dll", "libomp140.x86_64.dll", "", [WARNING]),
        ("ask.dll", "nvcuda.dll", "", [NOTE]),
        ("ask.dll", "c10.dll", "", [NOTE]),
        ("ask.dll", "apart.dll", "", [ERROR]),
        ("ask.dll", "apart.dll", "os.add_dll_directory(join(here, '..', 'demo.libs'))", []),
        ("ask.dll", "apart.dll", "os.add_dll_directory(somewhere)", [WARNING]),
        ("ask.dll", "apart.dll", "os.environ['PATH'] += join(here, 'demo.libs')", [WARNING]),
        ("ask.dll", "apart.dll", "ctypes.CDLL(here / '../demo.libs/apart.dll')", [WARNING]),
    ],
)
def test_what_windows_finds(tmp_path, file, needs, code, expected):
    files = {
        "demo/__init__.py": code,
        "demo/user.pyd": native(file, needs),
        "demo/beside.DLL": native("answer-amd64.dll"),
        "demo.libs/apart.dll": native("answer-amd64.dll"),
    }
    assert verdicts(demo(tmp_path, files, tagged(WINDOWS), **requires("torch"))) == expected


def test_a_bundled_runtime_is_not_left_to_the_redistributable(tmp_path):
    files = {
        "demo/__init__.py": "WinDLL(join(libs, 'vcomp140.dll'))",
        "demo/user.pyd": native("ask.dll", "VCOMP140.DLL"),
        "demo/.libs/vcomp140.dll": native("answer-amd64.dll"),
    }
    [finding] = findings(demo(tmp_path, files, tagged(WINDOWS)))
    assert finding["message"].endswith("works only if that is loaded first")


def test_a_plugin_that_lacks_a_library_is_a_warning(tmp_path):
    files = {"demo/plugins/sql/oracle.dll": native("ask.dll", "OCI.dll")}
    assert verdicts(demo(tmp_path, files, tagged(WINDOWS))) == [WARNING]


@pytest.mark.parametrize(
    ("platform", "path", "file", "expected"),
    [
        (WINDOWS, "a.dll", "answer-arm64.dll", ("architecture", "error")),
        (WINDOWS, "arm64/a.dll", "answer-arm64.dll", ("architecture", "warning")),
        (WINDOWS, "arm64/a.pyd", "answer-arm64.dll", ("architecture", "error")),
        (WINDOWS, "a.dll", "data-x86.dll", None),
        (WINDOWS, "a.exe", "program-x86.exe", None),
        (WINDOWS, "a.exe", "program-arm64.exe", ("architecture", "error")),
        (WINDOWS, "a.dll", "answer-arm64.dylib", ("architecture", "error")),
        ("any", "cli.exe", "program-x86.exe", ("architecture", "note")),
        (PLATFORM, "a.dll", "answer-amd64.dll", ("architecture", "error")),
        (PLATFORM, "liba.so", "answer-arm64.dylib", ("architecture", "error")),
        (MAC, "a.dylib", "answer-x86_64.dylib", ("architecture", "error")),
        (MAC, "a.dylib", "answer-ios.dylib", ("architecture", "error")),
        (MAC, "a.dylib", "answer-universal.dylib", None),
        ("macosx_11_0_universal2", "a.dylib", "answer-arm64.dylib", ("architecture", "error")),
        ("macosx_10_13_universal2", "a.dylib", "answer-universal.dylib", None),
        (
            "macosx_10_9_universal2",
            "a.dylib",
            "answer-universal.dylib",
            ("system-version", "error"),
        ),
        ("macosx_14_0_arm64", "a.dylib", "answer-macos14.2.dylib", ("system-version", "warning")),
        ("macosx_15_0_arm64", "a.dylib", "answer-macos14.2.dylib", None),
    ],
)
def test_a_binary_against_the_tag(tmp_path, platform, path, file, expected):
    wheel = demo(tmp_path, {f"demo/{path}": native(file)}, tagged(platform))
    assert verdicts(wheel) == ([expected] if expected else [])


def test_another_systems_library_beside_the_wheels_own_is_a_warning(tmp_path):
    files = {"demo/a.dll": native("answer-amd64.dll"), "demo/liba.so": library(ANSWER, "liba.so")}
    for platform, foreign in ((WINDOWS, "demo/liba.so"), (PLATFORM, "demo/a.dll")):
        [finding] = findings(demo(tmp_path, files, tagged(platform)))
        assert (finding["path"], finding["severity"]) == (foreign, "warning")


def test_a_binary_that_is_cut_off(tmp_path):
    files = {"a.dll": native("answer-amd64.dll")[:1100], "a": native("answer-arm64.dylib")[:999]}
    assert verdicts(demo(tmp_path, files, tagged(WINDOWS))) == [
        ("malformed-binary", "error"),
        ("malformed-binary", "warning"),
    ]


@pytest.mark.parametrize(
    ("wrong", "right", "expected"),
    [
        ("libaudio32bit-asio.dll", "libaudio64bit-asio.dll", "warning"),
        ("audio32.dll", "audio64.dll", "warning"),
        ("32/audio.dll", "64/audio.dll", "warning"),
        ("audio.dll", "audio_x64.dll", "warning"),
        ("audio32.dll", "video64.dll", "error"),
    ],
)
def test_a_library_beside_its_twin_is_chosen_at_run_time(tmp_path, wrong, right, expected):
    files = {f"demo/{wrong}": native("answer-x86.dll"), f"demo/{right}": native("answer-amd64.dll")}
    assert verdicts(demo(tmp_path, files, tagged(WINDOWS))) == [("architecture", expected)]

"""Fixes on wheels for macOS and Windows."""

import pytest

from tests.fixes.bench import fix
from tests.support.native import native

WINDOWS, MAC = "win_amd64", "macosx_11_0_arm64"


def wheel_for(bench, platform, files=()):
    return bench.wheel(files, f"demo-1.0-py3-none-{platform}.whl")


@pytest.mark.parametrize(
    ("platform", "name", "kind", "why"),
    [
        (MAC, "answer-arm64.dylib", "Mach-O", "only set-rpath with a folder that starts with @"),
        (WINDOWS, "answer-amd64.dll", "PE", "editing PE files is out of scope"),
    ],
)
def test_an_elf_fix_says_that_it_edits_only_elf(bench, platform, name, kind, why):
    wheel = wheel_for(bench, platform, {f"demo/{name}": native(name)})
    for table in (
        fix("set-rpath", path=f"demo/{name}", rpath="$ORIGIN"),
        fix("add-needed", path=f"demo/{name}", library="a"),
        fix("clear-execstack", path=f"demo/{name}"),
    ):
        assert f"is a {kind} file: {why}" in bench.refusal(wheel, table)
    status, reason = bench.untouched(wheel, fix("clear-execstack", path="demo/*"))
    assert (status, why in reason) == ("not-applicable", True)


def add(bench, name, data=None, **keys):
    return fix(
        "add-file", path=f"demo/{name}", source=bench.attach(name, data or native(name)), **keys
    )


@pytest.mark.parametrize(
    ("platform", "name", "cause"),
    [
        (WINDOWS, "answer-arm64.dll", "built for Windows on arm64"),
        (WINDOWS, "answer-arm64.dylib", "built for macOS"),
        ("any", "answer-amd64.dll", "built for Windows"),
        (MAC, "answer-x86_64.dylib", "built for macOS on x86_64"),
        (MAC, "answer-macos14.2.dylib", "needs macOS 14.2"),
        ("macosx_11_0_universal2", "answer-arm64.dylib", "built for macOS on arm64"),
    ],
)
def test_add_file_holds_a_binary_to_the_tag(bench, platform, name, cause):
    assert cause in bench.refusal(wheel_for(bench, platform), add(bench, name))


def test_add_file_takes_a_binary_that_suits(bench):
    bench.fixed(wheel_for(bench, MAC), add(bench, "answer-universal.dylib"))
    wheel, dll = wheel_for(bench, WINDOWS), native("ask.dll", needs="other.dll")
    assert "it needs other.dll" in bench.refusal(wheel, add(bench, "ask.dll", dll))
    bench.fixed(wheel, add(bench, "ask.dll", dll, external="other.dll"))
    assert "no PE file" in bench.refusal(wheel, add(bench, "a.dll", b"version https://git-lfs"))


@pytest.mark.parametrize(
    ("names", "status"),
    [
        (["answer-arm64.dylib", "answer-universal.dylib"], "fixed"),
        (["answer-arm64.dylib", "answer-x86_64.dylib"], "not-applicable"),
        (["answer-universal.dylib"], "not-applicable"),
    ],
)
def test_retag_changes_the_processor_only_where_the_tag_is_wrong(bench, names, status):
    wheel = wheel_for(bench, "macosx_11_0_x86_64", {name: native(name) for name in names})
    assert bench.run(wheel, fix("retag", platform=MAC))["status"] == status

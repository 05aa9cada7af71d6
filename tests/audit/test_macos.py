"""Signatures and load commands of Mach-O files, and the recipes for them."""

import struct

import pytest

from tests.audit.parts import demo, findings, mended, native, resealed, tagged, verdicts
from tests.support.native import native as as_built

ARM, INTEL, BOTH = (tagged(f"macosx_11_0_{each}") for each in ("arm64", "x86_64", "universal2"))
LC_UUID, LC_SIGNATURE, LC_BUILD_VERSION, LC_ID = 0x1B, 0x1D, 0x32, 0xD
LC_SEGMENT, LC_RPATH, LC_LOAD, LC_IGNORED = 0x19, 0x8000001C, 0xC, 0x9
ANSWER = {"demo/libs/libanswer.dylib": native("answer-arm64.dylib")}


def offset_of(data, kind):
    at = 32
    while struct.unpack_from("<I", data, at)[0] != kind:
        at += struct.unpack_from("<I", data, at + 4)[0]
    return at


def with_field(data, kind, offset, value):
    """Sets one word of the first load command of a kind."""
    at = offset_of(data, kind) + offset
    return data[:at] + struct.pack("<I", value) + data[at + 4 :]


def twice(data, kind):
    """Repeats a load command, in the room after the last."""
    at, (count, size) = offset_of(data, kind), struct.unpack_from("<II", data, 16)
    command = data[at : at + struct.unpack_from("<I", data, at + 4)[0]]
    header = data[:16] + struct.pack("<II", count + 1, size + len(command)) + data[24 : 32 + size]
    return header + command + data[len(header) + len(command) :]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def cured(wheel, folder):
    findings(wheel, "--save-recipe", folder / "recipes")
    [recipe] = (folder / "recipes").iterdir()
    return mended(wheel, recipe.read_text(), folder / "out")


THIN, FAT = as_built("answer-arm64.dylib"), as_built("answer-universal.dylib")
SIGNATURE = THIN.index(b"\xfa\xde\x0c\xc0")
UNSIGNED = with_field(THIN, LC_SIGNATURE, 0, LC_IGNORED)


@pytest.mark.parametrize(
    ("name", "data", "evidence"),
    [
        (ARM, as_built("ask.so", "/usr/lib/libz.1.dylib"), "the hash differs for 1 of"),
        (ARM, flipped(THIN, SIGNATURE - 1), "the hash differs for 1 of"),
        (BOTH, flipped(FAT, FAT.index(THIN) + 4000), "for arm64 that does not match"),
        (ARM, flipped(THIN, THIN.index(b"\xfa\xde\x0c\x02") + 35), "bytes, and there are"),
        (ARM, flipped(THIN, SIGNATURE), "damaged"),
        (ARM, flipped(THIN, THIN.index(b"\xfa\xde\x0c\x02") + 30), "damaged"),
        (ARM, UNSIGNED, "has no signature for arm64"),
    ],
    ids=["edited", "last byte", "fat", "other size", "damaged", "more pages", "unsigned"],
)
def test_arm64_needs_a_signature_that_matches(tmp_path, name, data, evidence):
    wheel = demo(tmp_path, {"demo/liba.dylib": data}, name)
    [finding] = findings(wheel)
    assert (finding["check"], finding["severity"]) == ("code-signature", "error")
    assert evidence in finding["message"]
    assert findings(cured(wheel, tmp_path)) == []


def test_x86_64_needs_none_and_code_that_is_never_loaded_does_not_count(tmp_path):
    stale = flipped(THIN, 4000)
    assert verdicts(demo(tmp_path, {"demo/liba.dylib": FAT.replace(THIN, stale)}, INTEL)) == []
    as_intel = stale[:4] + struct.pack("<II", 0x1000007, 3) + stale[12:]
    found = verdicts(demo(tmp_path, {"demo/liba.dylib": as_intel}, INTEL))
    assert found == [("code-signature", "warning")]


@pytest.mark.parametrize("at", range(4, 64, 4))
def test_a_signature_with_a_wild_field_is_judged_without_a_crash(tmp_path, at):
    data = THIN[: SIGNATURE + at] + b"\xff" * 4 + THIN[SIGNATURE + at + 4 :]
    found = verdicts(demo(tmp_path, {"demo/liba.dylib": data}, ARM))
    # The rest are lengths past the end, padding, a version, flags, and fields that are not needed.
    is_needed = at in (8, 12, 16, 24, 40, 52, 56, 60)
    assert found == [("code-signature", "error")] * is_needed


ROOMY = resealed(
    as_built("roomy-arm64.so")
    .replace(b"/opt/lib/libanswer.dylib", b"/usr/lib/libanswer.dylib")
    .replace(b"/build/one", b"/usr/lib/a")
    .replace(b"/build/two", b"/usr/lib/b")
)


@pytest.mark.parametrize(
    ("data", "sdk", "expected"),
    [
        (twice(ROOMY, LC_RPATH), 0x0F0400, "error"),
        (twice(ROOMY, LC_RPATH), 0x0F0200, "warning"),
        (twice(ROOMY, LC_LOAD), 0x0F0000, "error"),
        (twice(ROOMY, LC_LOAD), 0x0E0500, "warning"),
        (twice(ROOMY, LC_UUID), 0x0B0000, "error"),
        (with_field(ROOMY, LC_UUID, 0, LC_IGNORED), 0x0C0000, "error"),
        (with_field(ROOMY, LC_UUID, 0, LC_IGNORED), 0x0B0300, None),
        (with_field(ROOMY, LC_SEGMENT, 60, 7), 0x0B0000, "error"),
        (with_field(THIN, LC_ID, 0, LC_IGNORED), 0x0B0000, "error"),
        (THIN, 0x1A0000, "error"),
        (ROOMY, 0x1A0000, None),
    ],
    ids=lambda each: "" if isinstance(each, bytes) else None,
)
def test_what_dyld_refuses_depends_on_the_sdk(tmp_path, data, sdk, expected):
    built = resealed(with_field(data, LC_BUILD_VERSION, 16, sdk))
    found = verdicts(demo(tmp_path, {"demo/liba.dylib": built}, ARM))
    assert found == ([("load-command", expected)] if expected else [])


def test_one_recipe_cures_a_build_machines_paths(tmp_path):
    user = resealed(twice(as_built("roomy-arm64.so"), LC_RPATH))
    wheel = demo(tmp_path, {"demo/user.so": user, **ANSWER}, ARM)
    checks = [check for check, _ in verdicts(wheel)]
    assert checks == ["missing-library", "load-command", "absolute-rpath"]
    assert findings(cured(wheel, tmp_path)) == []


def test_a_folder_that_may_hold_a_missing_library_is_not_dropped(tmp_path):
    user = native("ask.so", "@rpath/libomp.dylib", "/opt/homebrew/lib")
    found = findings(demo(tmp_path, {"demo/user.so": user}, ARM))
    assert [(each["check"], each["recipe"]) for each in found] == [
        ("missing-library", None),
        ("absolute-rpath", None),
    ]


@pytest.mark.parametrize(
    "twin", [(), ("program-macos", "/usr/lib/libz.dylib"), ("roomy-arm64.so",)]
)
def test_only_another_library_is_suggested_for_one_that_is_missing(tmp_path, twin):
    files = {"demo/libx.dylib" if not twin else "demo/ask.so": native("ask.so", "/opt/libx.dylib")}
    files |= {"demo/bin/libx.dylib": native(*twin)} if twin else {}
    findings(demo(tmp_path, files, ARM), "--save-recipe", tmp_path / "recipes")
    assert not any("/opt/libx.dylib" in each.read_text() for each in tmp_path.glob("recipes/*"))


def test_slices_that_need_different_cures_get_none(tmp_path):
    files = {
        "demo/ask.so": native("roomy-universal.so"),
        "demo/arm64/libanswer.dylib": native("answer-arm64.dylib"),
        "demo/x86_64/libanswer.dylib": native("answer-x86_64.dylib"),
    }
    found = findings(demo(tmp_path, files, BOTH), "--save-recipe", tmp_path / "recipes")
    assert any("bundled as demo/x86_64" in each["message"] for each in found)
    assert not any("replace-needed" in each.read_text() for each in tmp_path.glob("recipes/*"))

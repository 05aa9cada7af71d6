"""Edits of Mach-O files. `judged` reads each result with llvm-objdump, and checks its signature."""

import struct

import pytest

from tests.fixes.apple import commands, directory_of, judged, objdump, signatures
from tests.fixes.bench import fix
from tests.support.libraries import NUMA, compile_library
from tests.support.native import native
from tests.support.programs import wheelmend

PATH, OLD, NEW = "demo/ask.so", "/opt/lib/libanswer.dylib", "@loader_path/.dylibs/libanswer.dylib"
BUILT_IN = ["/build/one", "/build/two"]
ROOMY = {"roomy-arm64.so": 1, "roomy-x86_64.so": 1, "roomy-universal.so": 2}
ARM = native("roomy-arm64.so")
SIGN, RPATH = fix("sign", path="**"), fix("set-rpath", path=PATH, rpath="@loader_path")
REPLACE = fix("replace-needed", path="demo/*", library=OLD, replacement=NEW)


def wheel_with(bench, data, others=()):
    return bench.wheel({PATH: data, **dict(others)}, "demo-1.0-py3-none-macosx_11_0_arm64.whl")


def edited(bench, data, *tables):
    return judged(data, bench.fixed(wheel_with(bench, data), *tables).files[PATH])


def overwritten(data, at, new):
    return data[:at] + new + data[at + len(new) :]


@pytest.mark.parametrize(("name", "count"), ROOMY.items())
def test_each_fix_edits_and_signs_every_slice(bench, name, count):
    data, folders = native(name), ["@loader_path/../lib", "/usr/local/lib", "@executable_path"]
    rpath = fix("set-rpath", path=PATH, rpath=folders)
    assert edited(bench, data, rpath) == [folders * count, [OLD] * count]
    assert edited(bench, data, REPLACE) == [BUILT_IN * count, [NEW] * count]
    assert edited(bench, data, REPLACE, SIGN, RPATH) == [["@loader_path"] * count, [NEW] * count]


def test_a_replacement_may_hold_a_space(bench):
    table = fix("replace-needed", path=PATH, library=OLD, replacement="@rpath/my lib.dylib")
    assert b"@rpath/my lib.dylib\0" in bench.fixed(wheel_with(bench, ARM), table).files[PATH]


def test_a_folder_that_is_named_twice_is_cured(bench):
    data = ARM.replace(b"/build/two", b"/build/one")
    rpath = fix("set-rpath", path=PATH, rpath=" @loader_path : /build/one:/build/one")
    assert edited(bench, data, rpath)[0] == ["@loader_path", "/build/one"]


def test_a_weak_library_stays_weak_and_a_program_is_edited_too(bench):
    weak = native("ask-weakly.so", needs=OLD)
    new = bench.fixed(wheel_with(bench, weak), REPLACE).files[PATH]
    assert judged(weak, new)[1] == [NEW]
    assert "LC_LOAD_WEAK_DYLIB" in objdump(new, "--private-headers")
    assert NEW in edited(bench, native("program-macos", needs=OLD), REPLACE)[1]


def test_flags_before_a_librarys_name_stay(bench):
    [at] = [at for at, kind in commands(ARM) if kind == 0xC]
    flagged = overwritten(ARM, at + 8, struct.pack("<I", 28))
    flagged = overwritten(flagged, at + 24, b"\4\0\0\0" + OLD.encode() + b"\0")
    new = bench.fixed(wheel_with(bench, flagged), REPLACE).files[PATH]
    assert judged(flagged, new)[1] == [NEW]
    assert new[at + 8 : at + 28] == flagged[at + 8 : at + 28]


def test_sign_mends_stale_and_missing_signatures_and_leaves_all_else(bench):
    stale = {
        "demo/thin.so": ARM.replace(b"/build/one", b"/build/1\0\0"),
        "demo/fat.so": native("roomy-universal.so").replace(b"/build/one", b"/build/1\0\0"),
        "demo/unsigned.so": native("roomy-x86_64.so"),
    }
    assert list(map(signatures, stale.values())) == [["stale"], ["none", "stale"], ["none"]]
    kept = {
        "demo/a.o": native("object-macos.o"),
        "demo/a.py": b"",
        "demo/a.dll": native("answer-amd64.dll"),
    }
    fixed = bench.fixed(wheel_with(bench, ARM, stale | kept), SIGN)
    assert fixed.changes == [
        f"patch {path}: has a signature that matches" for path in sorted(stale)
    ]
    for path, data in stale.items():
        judged(data, fixed.files[path])
    assert (kept | {PATH: ARM}).items() <= fixed.files.items()


@pytest.mark.parametrize("offset", [0, 8, 16, 32, 37, 39])
def test_sign_replaces_a_signature_that_is_misshapen(bench, offset):
    start, directory = directory_of(ARM)
    data = overwritten(ARM, directory + offset if offset else start, b"\x7f")
    wheel = wheel_with(bench, data)
    if offset == 8:  # The version, which no page depends on.
        assert bench.untouched(wheel, SIGN)[0] == "already-fixed"
    else:
        judged(data, bench.fixed(wheel, SIGN).files[PATH])


def test_sign_mends_a_signature_whose_requirements_were_changed(bench):
    signed = bench.fixed(wheel_with(bench, ARM), RPATH).files[PATH]
    changed = overwritten(signed, signed.rindex(b"\xfa\xde\x0c\x01") + 11, b"\1")
    assert bench.fixed(wheel_with(bench, changed), SIGN).files[PATH] == signed


def test_dropping_a_publishers_signature_draws_a_warning(bench):
    published = overwritten(ARM, directory_of(ARM)[1] + 12, bytes(4))
    assert signatures(published) == ["publisher's"]
    wheel = wheel_with(bench, published, {"demo/b.so": published})
    [warning] = bench.warnings(wheel, REPLACE, RPATH)
    assert f"drops the publisher's signature of {PATH} and 1 other file." in warning
    assert bench.untouched(wheel, SIGN)[0] == "already-fixed"
    assert bench.warnings(wheel_with(bench, ARM), RPATH) == []
    # A second entry in the signature's index, where lld leaves padding and the directory's start.
    start = directory_of(ARM)[0]
    entitled = overwritten(overwritten(ARM, start + 11, b"\2"), start + 23, b"\5")
    [warning] = bench.warnings(wheel_with(bench, entitled), RPATH)
    assert "drops the entitlements" in warning


def test_dropping_a_bundles_seal_draws_a_warning(bench):
    signed = bench.fixed(wheel_with(bench, ARM), RPATH).files[PATH]
    directory = directory_of(signed)[1]
    hashes = directory + int.from_bytes(signed[directory + 16 : directory + 20])
    sealed = overwritten(overwritten(signed, directory + 27, b"\3"), hashes - 96, b"seal")
    assert bench.warnings(wheel_with(bench, signed), REPLACE) == []
    [warning] = bench.warnings(wheel_with(bench, sealed), REPLACE)
    assert "drops the seal on the bundle's resources" in warning


def test_an_added_file_with_a_stale_signature_draws_a_warning_until_it_is_signed(bench):
    stale = bench.attach("new.so", ARM.replace(b"/build/one", b"/build/1\0\0"))
    add, wheel = (
        fix("add-file", path="demo/new.so", source=stale, external=OLD),
        wheel_with(bench, ARM),
    )
    [warning] = bench.warnings(wheel, add)
    assert "demo/new.so has no signature for arm64 that matches" in warning
    assert bench.warnings(wheel, add, SIGN) == []


@pytest.mark.parametrize(
    ("name", "origin"), [("roomy-universal.so", "@loader_path"), ("ask-linux.so", "$ORIGIN")]
)
def test_a_broad_search_path_and_then_a_narrow_one_are_applied_once(bench, name, origin):
    broad = fix("set-rpath", path="demo/*", rpath=origin)
    narrow = fix("set-rpath", path=PATH, rpath=f"{origin}/lib")
    assert bench.fixed(wheel_with(bench, native(name)), broad, narrow).changes


def test_the_header_is_filled_to_its_last_byte_and_no_further(bench):
    def rpath(length):
        return fix("set-rpath", path=PATH, rpath="@loader_path/".ljust(length, "x"))

    data = native("roomy-x86_64.so")
    message = bench.refusal(wheel_with(bench, data), rpath(4003))
    excess = int(message.split("the load commands need ")[1].split()[0])
    longest = 4003 - excess - -excess % 8
    assert len(edited(bench, data, rpath(longest))[0][0]) == longest
    assert "no room" in bench.refusal(wheel_with(bench, data), rpath(longest + 1))


def with_unknown_command():
    [at] = [at for at, kind in commands(ARM) if kind == 0x1B]
    return overwritten(ARM, at, b"\x7e")


@pytest.mark.parametrize(
    ("data", "table", "cause"),
    [
        (native("cramped-x86_64.so"), SIGN, "has no room in its header"),
        (native("cramped-x86_64.so"), REPLACE, "-headerpad_max_install_names"),
        (ARM + b"appended archive", RPATH, "does not end with its __LINKEDIT"),
        (native("roomy-universal.so") + b"archive", SIGN, "data after its last slice"),
        (with_unknown_command(), RPATH, "unknown kind 0x7e"),
        (native("answer-amd64.dll"), RPATH, "is no Mach-O program or library"),
        (native("ask-linux.so"), fix("sign", path=PATH), "is no Mach-O program or library"),
        (ARM, RPATH + fix("clear-execstack", path=PATH), "is a Mach-O file: only set-rpath"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_would_be_damaged_is_refused(bench, data, table, cause):
    assert cause in bench.refusal(wheel_with(bench, data), table)


def test_a_damaged_file_is_refused(bench):
    for data in (ARM[:2000], overwritten(native("roomy-universal.so"), 27, b"\x30")):
        assert "not a sound Mach-O file" in bench.refusal(wheel_with(bench, data), SIGN, status=7)


def test_a_library_is_not_named_twice(bench):
    [at, _] = [at for at, kind in commands(ARM) if kind == 0x8000001C]
    second = struct.pack("<6I", 0xC, 48, 24, 0, 0, 0) + b"/usr/lib/libz.dylib".ljust(24, b"\0")
    count = struct.pack("<I", len(list(commands(ARM))) - 1)
    data = overwritten(overwritten(ARM, at, second), 16, count)
    table = fix("replace-needed", path=PATH, library=OLD, replacement="/usr/lib/libz.dylib")
    assert "named twice" in bench.refusal(wheel_with(bench, data), table)


def test_a_fix_for_one_system_leaves_the_other_systems_files(bench):
    elf = compile_library(NUMA, "libnuma.so.1")
    wheel = wheel_with(bench, ARM, {"demo/libnuma.so": elf})
    for rpath in ("$ORIGIN", "/usr/lib"):
        assert bench.fixed(wheel, fix("set-rpath", path="demo/*", rpath=rpath)).files[PATH] == ARM
    bare = fix("replace-needed", path="demo/*", library=OLD, replacement="libanswer.so")
    assert bench.untouched(wheel, bare)[0] == "not-applicable"
    for table in (fix("set-rpath", path="demo/*", rpath="@loader_path"), REPLACE):
        assert bench.fixed(wheel, table).files["demo/libnuma.so"] == elf


def test_a_file_that_the_recipe_adds_or_edits_is_seen_by_later_fixes(bench):
    add = fix("add-file", path="demo/new.so", source=bench.attach("new.so", ARM), external=OLD)
    wheel = bench.wheel({PATH: ARM}, "demo-1.0-py3-none-macosx_11_0_x86_64.whl")
    retag = fix("retag", platform="macosx_11_0_arm64")
    fixed = bench.fixed(wheel, RPATH, retag, add, REPLACE)
    assert judged(ARM, fixed.files["demo/new.so"]) == [BUILT_IN, [NEW]]
    [change] = next(
        member["changes"]
        for member in wheelmend("diff", wheel, bench.fixed(wheel, RPATH).path, "--json").json[
            "members"
        ]
        if member["path"] == PATH
    )
    assert (change["what"], change["new"]) == ("LC_RPATH", "@loader_path")

"""The interface that ELF, Mach-O and PE files share."""

import io
import random
import struct
from platform import machine

import pytest

from tests.support.libraries import compile_library
from tests.support.native import native
from wheelmend.binary.fit import objections
from wheelmend.binary.formats import format_of, read_native_file
from wheelmend.binary.native import Format, MalformedBinaryError

MAC, WINDOWS = "macosx_11_0_arm64", "win_amd64"


def read(data):
    return read_native_file(format_of(data), io.BytesIO(data), "file")


@pytest.mark.parametrize(
    ("name", "system", "processors", "is_program"),
    [
        ("answer-arm64.dylib", "macOS", {"arm64"}, False),
        ("answer-universal.dylib", "macOS", {"arm64", "x86_64"}, False),
        ("answer-ios.dylib", "iOS", {"arm64"}, False),
        ("program-macos", "macOS", {"arm64"}, True),
        ("answer-amd64.dll", "Windows", {"amd64"}, False),
        ("answer-arm64.dll", "Windows", {"arm64"}, False),
        ("data-x86.dll", "Windows", {"any"}, False),
        ("program-x86.exe", "Windows", {"x86"}, True),
    ],
)
def test_what_a_file_is_built_for(name, system, processors, is_program):
    found = read(native(name, "x"))
    assert (found.system, set(found.processors), found.is_program) == (
        system,
        processors,
        is_program,
    )


def test_an_elf_file_comes_through_the_same_interface():
    found = read(compile_library("int a;", "liba.so.1"))
    assert (found.format, found.system, found.processors) == (Format.ELF, "Linux", (machine(),))
    assert found.images[0].own_name == "liba.so.1"


@pytest.mark.parametrize("start", [b"", b"MZ", b"MZ is a text" * 20, b"\xca\xfe\xba\xbe\0\0\0\x34"])
def test_text_and_java_classes_are_no_native_code(start):
    assert format_of(start) is None


@pytest.mark.parametrize(
    ("name", "needs", "platform", "objection"),
    [
        ("answer-amd64.dll", "", WINDOWS, None),
        ("answer-arm64.dll", "", WINDOWS, "built for Windows on arm64"),
        ("answer-x86.dll", "", WINDOWS, "built for Windows on x86"),
        ("answer-x86.dll", "", "win32", None),
        ("program-x86.exe", "", WINDOWS, None),
        ("answer-amd64.dll", "", "manylinux_2_28_x86_64", "built for Windows on amd64"),
        ("answer-amd64.dll", "", "any", "built for Windows on amd64"),
        ("ask.dll", "KERNEL32.dll", WINDOWS, None),
        ("ask.dll", "MSVCP140_ATOMIC_WAIT.dll", WINDOWS, None),
        ("ask.dll", "Bundled.DLL", WINDOWS, None),
        ("ask.dll", "MSVCP140D.dll", WINDOWS, "needs MSVCP140D.dll"),
        ("ask-later.dll", "absent.dll", WINDOWS, None),
        ("answer-universal.dylib", "", "macosx_10_13_universal2", None),
        ("answer-universal.dylib", "", "macosx_10_9_universal2", "needs macOS 10.13"),
        ("answer-arm64.dylib", "", "macosx_11_0_universal2", "built for macOS on arm64"),
        ("answer-macos14.2.dylib", "", MAC, "needs macOS 14.2"),
        ("answer-macos14.2.dylib", "", "macosx_15_0_arm64", None),
        ("answer-ios.dylib", "", MAC, "built for iOS"),
        ("object-macos.o", "", WINDOWS, None),
        ("ask.so", "/usr/lib/libz.1.dylib", MAC, None),
        ("ask.so", "@rpath/bundled.dll", MAC, None),
        ("ask.so", "/opt/homebrew/lib/bundled.dll", MAC, "needs /opt/homebrew"),
    ],
)
def test_whether_a_file_fits_a_tag(name, needs, platform, objection):
    found = objections(native(name, needs), name, platform, {"bundled.dll"})
    assert [objection in each for each in found] == ([True] if objection else [])


def test_a_file_that_is_only_named_like_a_library():
    assert objections(b"text", "a", WINDOWS, (), "a.DLL") == [
        "it is named like a library but is no PE file"
    ]
    assert objections(b"text", "a", WINDOWS, (), "a.so") == []


def test_a_mach_o_file_with_endless_load_commands_is_named_as_damaged():
    count = 100_000
    header = struct.pack("<8I", 0xFEEDFACF, 0x100000C, 0, 6, count, 8 * count, 0, 0)
    with pytest.raises(MalformedBinaryError, match="over 2,048 load commands"):
        read(header + struct.pack("<II", 0x7F, 8) * count)


@pytest.mark.parametrize("name", ["ask.so", "answer-universal.dylib", "ask.dll", "ask-later.dll"])
def test_a_damaged_file_is_read_or_named_as_damaged(name):
    chance, sound = random.Random(4), native(name, "x")
    with pytest.raises(MalformedBinaryError, match="past the end of the file"):
        read(sound[:-100])
    outcomes = set()
    for _ in range(200):
        data = bytearray(sound)
        for _ in range(4):
            value = chance.choice([0, 1, 0xFFFFFFFF, chance.getrandbits(12)])
            reach = chance.choice([64, 600, 2000])
            struct.pack_into("<I", data, 4 * chance.randrange(1, reach // 4), value)
        try:
            outcomes.add(bool(format_of(bytes(data)) and read(bytes(data))))
        except MalformedBinaryError:
            outcomes.add("damaged")
    assert {True, "damaged"} <= outcomes

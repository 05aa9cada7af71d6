"""Judges a Mach-O file with llvm-objdump, and its signature with no code of the signer's."""

import hashlib
import os
import re
import shutil
import struct
import subprocess
import tempfile

import pytest

AD_HOC = 2
SIGNATURE_COMMAND = 0x1D


def slices(data):
    if not data.startswith(b"\xca\xfe\xba\xbe"):
        return [data]
    [count] = struct.unpack_from(">I", data, 4)
    rows = [struct.unpack_from(">8x3I", data, 8 + 20 * number) for number in range(count)]
    assert all(start % (1 << align) == 0 for start, _, align in rows)
    return [data[start : start + size] for start, size, _ in rows]


def commands(code):
    """The offset and kind of each load command of 64-bit, little-endian code."""
    at = 32
    for _ in range(struct.unpack_from("<I", code, 16)[0]):
        kind, size = struct.unpack_from("<II", code, at)
        yield at, kind
        at += size


def directory_of(code):
    """Where the signature and its code directory start; None for unsigned code."""
    for at, kind in commands(code):
        if kind == SIGNATURE_COMMAND:
            start, size = struct.unpack_from("<II", code, at + 8)
            magic, length, _, slot, offset = struct.unpack_from(">5I", code, start)
            assert (magic, slot, start % 16) == (0xFADE0CC0, 0, 0)
            assert length <= size == len(code) - start
            return start, start + offset
    return None


def signature_state(code):
    if not (places := directory_of(code)):
        return "none"
    start, directory = places
    magic, flags, hashes, pages, limit, kind, bits = struct.unpack_from(
        ">I8xII8xIIxBxB", code, directory
    )
    assert (magic, kind) == (0xFADE0C02, 2)
    signed, page = code[:start], 1 << bits
    actual = b"".join(
        hashlib.sha256(signed[at : at + page]).digest() for at in range(0, start, page)
    )
    if limit != start or code[directory + hashes :][: 32 * pages] != actual:
        return "stale"
    return "ad hoc" if flags & AD_HOC else "publisher's"


def signatures(data):
    return list(map(signature_state, slices(data)))


def objdump(data, *flags):
    if not (program := shutil.which("llvm-objdump")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs llvm-objdump")
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        command = [program, "--macho", "--arch=all", *flags, file.name]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.replace(file.name, "")


def judged(old, new):
    """Holds `new` to the code of `old`. Gives the folders and libraries of all its slices."""
    assert signatures(new) == ["ad hoc"] * len(slices(old))
    contents = ("--full-contents", "--syms", "--bind", "--lazy-bind", "--exports-trie")
    assert objdump(new, *contents) == objdump(old, *contents)
    headers = objdump(new, "--private-headers")
    assert not re.search("past end|Inconsistent|Incorrect|Unknown", headers)
    return [re.findall(rf"(?m)^ +{key} (.*) \(offset", headers) for key in ("path", "name")]

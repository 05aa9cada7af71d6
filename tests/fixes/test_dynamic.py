"""The ELF reader."""

import io
import struct
import tracemalloc
from itertools import chain, repeat
from platform import machine

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.libraries import NUMA, ORIGIN_RPATH, compile_library
from wheelmend.binary.elf.dynamic import MalformedElfError, read_file, read_stream
from wheelmend.binary.elf.forwarder import forwarder
from wheelmend.binary.elf.stream import Rewindable

SMALL = forwarder("x86_64", "libnuma.so", "libnuma.so.1")


def pieces(data, size):
    return lambda: (data[start : start + size] for start in range(0, len(data), size))


def test_a_compiled_library_from_a_file_and_from_a_stream():
    needs = (("libnuma.so.1", compile_library(NUMA, "libnuma.so.1")),)
    data = compile_library(NUMA, "liba.so.2", *ORIGIN_RPATH, "-Wl,-z,execstack", needs=needs)
    found = read_file(io.BytesIO(data), "a")
    assert (found.architecture, found.bits, found.soname) == (machine(), 64, "liba.so.2")
    assert (found.needed[0], found.rpath, found.runpath) == ("libnuma.so.1", "$ORIGIN", None)
    assert found.executable_stack is True
    assert read_stream(pieces(data, 7), len(data), "a") == found


def test_32_bits_and_big_endian():
    header = (
        b"\x7fELF\1\2\1"
        + bytes(9)
        + struct.pack(">HH5I6H", 3, 8, 1, 0, 52, 0, 0, 52, 32, 2, 0, 0, 0)
    )
    segments = struct.pack(">16I", 1, 0, 4096, 0, 157, 157, 6, 4096, 2, 116, 4212, 0, 32, 32, 6, 4)
    dynamic = struct.pack(">8I", 1, 1, 5, 4244, 10, 9, 0, 0)
    found = read_file(io.BytesIO(header + segments + dynamic + b"\0libc.so\0"), "a")
    assert (found.architecture, found.bits, found.needed) == ("machine 8", 32, ("libc.so",))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "magic number"),
        (b"\x7fELF", "unknown class"),
        (SMALL[:40], "its header lies past"),
        (SMALL[:100], "a program header lies past"),
        (SMALL[:300], "segment 0 lies past"),
        (SMALL[:80] + b"\1" + SMALL[81:], "not aligned alike"),
    ],
)
def test_malformed_files(data, problem):
    with pytest.raises(MalformedElfError, match=f"liba.so is not a sound ELF file: .*{problem}"):
        read_file(io.BytesIO(data), "liba.so")


@given(st.dictionaries(st.integers(0, 470), st.integers(0, 255), max_size=6))
def test_damage_gives_one_answer_from_file_and_stream_and_no_crash(damage):
    data = bytes(damage.get(index, byte) for index, byte in enumerate(SMALL))

    def answer(read, *arguments):
        try:
            return read(*arguments, "a")
        except MalformedElfError as error:
            return error.problem

    assert answer(read_file, io.BytesIO(data)) == answer(read_stream, pieces(data, 50), len(data))


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 60))), st.integers(1, 40))
def test_a_stream_reads_like_a_file(reads, chunk_size):
    data = bytes(range(256))
    stream = Rewindable(pieces(data, chunk_size), kept=20)
    for start, size in reads:
        assert stream.read(start, start + size) == data[start : start + size]


def test_tables_behind_1_5_gb_take_one_pass_and_little_memory():
    size, opened = 1 << 20, []
    gap = 1500 * size
    head = bytearray(SMALL.ljust(size, b"\0"))
    struct.pack_into("<Q", head, 64 + 8, gap)  # The offset of the one loaded segment.

    def open_chunks():
        opened.append(True)
        return chain([bytes(head)], map(bytes, repeat(size, 1499)), [SMALL])

    tracemalloc.start()
    found = read_stream(open_chunks, gap + len(SMALL), "a")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found.needed, len(opened)) == (("libnuma.so.1",), 1)
    assert peak < 100 * size

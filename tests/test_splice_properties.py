"""The splice over generated archives and edits, and the parsers over damaged input."""

import hashlib
import io
import json
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.archives import NAME, RECORD, Memory, archives, bodies, opened, paths
from tests.support.strict import assert_sound, assert_strict_zip
from tests.support.wheels import File, contents, wheel_bytes
from wheelmend.errors import BadWheelError, LimitError, WheelmendError
from wheelmend.transaction import codec
from wheelmend.transaction.records import Run
from wheelmend.wheel import limits
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.edits import Duplicate, Put, Rebuild, Remove, Rename
from wheelmend.wheel.head_start import HeadStart
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.record import Record
from wheelmend.wheel.splice import splice


@settings(max_examples=150)
@given(archives(), st.integers(20, 3000), st.data())
def test_any_edits_give_a_sound_wheel_with_the_expected_files(
    tmp_path_factory, archive, chunk, data
):
    members, old = archive
    expected = {path: (file.data, file.mode) for path, file in members.items()}
    edits = [Rebuild()]
    for kind in data.draw(st.lists(st.sampled_from([Put, Duplicate, Remove, Rename]), max_size=5)):
        path = data.draw(st.sampled_from(sorted(expected)) | paths if expected else paths)
        other = data.draw(paths)
        if kind is Put or path not in expected:
            edits.append(Put(path, data.draw(bodies)))
            expected[path] = (edits[-1].content, expected.get(path, (b"", 0o100644))[1])
        elif kind is Duplicate:
            edits.append(Duplicate(other, path))
            expected[other] = expected[path]
        elif kind is Remove or other in expected:
            edits.append(Remove(path))
            del expected[path]
        else:
            edits.append(Rename(path, other))
            expected[other] = expected.pop(path)

    written = io.BytesIO()
    spliced = splice(opened(old, chunk).with_edits(edits), [written.write])

    new = written.getvalue()
    output = tmp_path_factory.getbasetemp() / NAME
    output.write_bytes(new)
    assert_sound(output)
    with zipfile.ZipFile(output) as result:
        found = {
            each.filename: (result.read(each), each.external_attr >> 16) for each in result.filelist
        }
    assert {path: file for path, file in found.items() if path.startswith("demo/")} == expected
    assert sorted(Record(found[RECORD][0]).rows) == sorted(found)
    assert spliced.old_sha256 == hashlib.sha256(old).hexdigest()
    assert spliced.sha256 == hashlib.sha256(new).hexdigest()
    # Whatever the chunks, and wherever the files part: before, in or after the head start.
    again = opened(old, data.draw(st.integers(20, 3000))).with_edits(edits)
    lead, step = data.draw(st.integers(0, len(old) + 1)), data.draw(st.integers(50, 1000))
    with HeadStart(again.archive.source, lead, step) as head_start:
        rehashed = splice(again, head_start=head_start)
    assert (rehashed.old_sha256, rehashed.sha256) == (spliced.old_sha256, spliced.sha256)
    for start in range(0, len(new), chunk):
        stop = min(start + chunk, len(new))
        assert spliced.segments.read(start, stop) == new[start:stop]
        if kept := spliced.segments.source_range(start, stop):
            assert old[kept.start : kept.stop] == new[start:stop]


damage = st.tuples(
    st.floats(0, 1),
    st.integers(0, 8),
    st.binary(max_size=8) | st.sampled_from([b"\xff" * 4, b"\0" * 4]),
)


@settings(max_examples=400)
@given(archives(), st.lists(damage, min_size=1, max_size=3), st.booleans())
def test_a_damaged_archive_is_spliced_or_refused_clearly(archive, damages, keep_length):
    data = bytearray(archive[1])
    for where, length, junk in damages:
        at = int(where * len(data))
        data[at : at + (len(junk) if keep_length else length)] = junk
    written = io.BytesIO()
    with suppress(WheelmendError):
        wheel = opened(bytes(data), 97).with_edits([Put("new.py", b"new")])
        wheel.core_metadata()
        splice(wheel, [written.write])
        assert zipfile.ZipFile(written).read("new.py") == b"new"


@given(st.binary(max_size=40) | st.text('a,"\r\n\0=').map(str.encode))
def test_any_record_is_read_back_the_same_or_refused(data):
    with suppress(BadWheelError):
        record = Record(data)
        assert Record(record.render(record.rows.values())).rows == record.rows


json_values = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["", "planned", "s3"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["place", "id", "s3"]), inner),
    max_leaves=4,
)


ID = "20260101T000000.000Z-0"
SOUND_RUNS = [
    json.loads(codec.encode(Run(ID, "2026-01-01T00:00Z", {"s3": "s3://a"}, ()))),
    {"format": 1, "id": ID, "created": "2026-01-01T00:00Z", "buckets": {"s3": "a"}, "items": []},
]
RUN_KEYS = ["format", "id", "buckets", "stores", "items", "changes", "state", "recipes"]


@given(st.sampled_from(SOUND_RUNS), st.sampled_from(RUN_KEYS), json_values)
def test_any_run_record_is_read_or_refused(sound, key, value):
    assert codec.decode(Run, json.dumps(sound).encode(), "here").stores == {"s3": "s3://a"}
    with suppress(WheelmendError):
        run = codec.decode(Run, json.dumps(sound | {key: value}).encode(), "here")
        assert codec.decode(Run, codec.encode(run), "here") == run


def test_more_than_65535_members(tmp_path):
    many = {f"demo/{number}": File(b"", stored=True) for number in range(66_000)}
    with (tmp_path / NAME).open("wb") as output:
        splice(opened(wheel_bytes(NAME, many)).with_edits([Put("new.py", b"new")]), [output.write])
    assert_strict_zip(tmp_path / NAME)
    assert len(zipfile.ZipFile(tmp_path / NAME).namelist()) == 66_004


def test_a_member_that_inflates_past_its_stated_size_is_cut_short():
    bomb = b"\0" * (32 << 20)
    data = wheel_bytes(NAME, {"demo/bomb": bomb})
    sizes = struct.pack("<L", zlib.crc32(bomb))
    start = data.rindex(sizes) + 8
    wheel = opened(data[:start] + struct.pack("<L", 10) + data[start + 4 :])
    with pytest.raises(BadWheelError, match="fails its CRC check"):
        next(wheel.chunks("demo/bomb"))


@pytest.mark.parametrize(
    "limit",
    ["MAX_WHEEL", "MAX_MEMBERS", "MAX_DIRECTORY", "MAX_MEMBER_IN_MEMORY", "MAX_MEMBER_STREAMED"],
)
def test_each_limit_is_enforced(monkeypatch, limit):
    data = wheel_bytes(NAME, {"demo/file": "content"})
    assert contents(data)["demo/file"] == opened(data).read("demo/file")
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(LimitError, match="past wheelmend's limit of 3"):
        opened(data).read("demo/file")


@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
def test_the_limits_on_lines_hold_for_each_line_ending(monkeypatch, newline):
    monkeypatch.setattr(limits, "MAX_RECORD_LINES", 3)
    monkeypatch.setattr(limits, "MAX_METADATA_FIELDS", 3)
    for parse in (Record, MetadataFields.parse):
        parse((b"a:,," + newline) * 3)
        with pytest.raises(LimitError, match="limit of 3"):
            parse((b"a:,," + newline) * 4)


def test_a_long_folded_field_takes_no_more_memory_than_its_text():
    data = b"License: x" + b"\n x" * 500_000
    tracemalloc.start()
    try:
        assert MetadataFields.parse(data).fields == (data,)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(data)
    finally:
        tracemalloc.stop()


def test_a_false_member_count_does_not_pass_the_limit(monkeypatch):
    data = wheel_bytes(NAME, {f"demo/{number}": "" for number in range(5)})
    monkeypatch.setattr(limits, "MAX_MEMBERS", 3)
    with pytest.raises(LimitError, match="number of members"):
        opened(data[:-14] + b"\1\0\1\0" + data[-10:])


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_entry_that_is_listed_many_times_is_inflated_once():
    file, streamed = io.BytesIO(wheel_bytes(NAME, {"demo/twin": "same"})), []
    with zipfile.ZipFile(file, "a") as archive:
        for _ in range(2):
            archive.writestr("demo/twin", "same")
        archive.filelist += archive.filelist[-1:] * 50

    class Counted(Memory):
        def stream(self, start, stop):
            streamed.append(start)
            return super().stream(start, stop)

    assert len(Archive(Counted(file.getvalue())).directory_faults) == 52
    assert len(streamed) == 3

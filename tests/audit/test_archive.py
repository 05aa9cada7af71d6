"""The ZIP file, its metadata, and the cost of reading them."""

import hashlib
import random
import struct
import tracemalloc
import zipfile
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from tests.audit.parts import ANSWER, INFO, NAME, demo, findings, library, verdicts
from tests.support.programs import install_over_http, wheelmend
from tests.support.web import serve_folder
from tests.support.wheels import File, record_row
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.record import encode_digest
from wheelmend.wheel.revisit import Revisitable
from wheelmend.wheel.source import LocalFile

DATA = b"x = 1\n" * 50
SIZE, ELSEWHERE = len(DATA), 0xFFFFFFFF


def zip64(*values):
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values)


@pytest.mark.parametrize(
    ("extra", "sizes", "severity"),
    [
        (zip64(SIZE, SIZE), (ELSEWHERE, ELSEWHERE), None),
        (zip64(), (SIZE, SIZE), "note"),
        (zip64(SIZE, SIZE), (SIZE, SIZE), "note"),
        (zip64(SIZE), (SIZE, ELSEWHERE), "note"),
        (zip64(12345), (SIZE, SIZE), "error"),
        (zip64(SIZE), (SIZE, SIZE), "error"),
        (zip64(1, 2), (SIZE, SIZE), "error"),
        (zip64(SIZE, SIZE), (SIZE, ELSEWHERE), "error"),
        (zip64(SIZE, SIZE, 0), (ELSEWHERE, ELSEWHERE), "error"),
        (zip64(SIZE, SIZE) * 2, (ELSEWHERE, ELSEWHERE), "error"),
    ],
    ids=range(10),
)
def test_a_zip64_extra_is_an_error_exactly_where_uv_rejects_it(tmp_path, extra, sizes, severity):
    def make_room(member):
        member.extra = struct.pack("<HH", 0x9999, len(extra) - 4).ljust(len(extra), b"\0")

    path = "demo/__init__.py"
    wheel = demo(tmp_path, {path: File(DATA, stored=True)}, tweak=make_room)
    with wheel.open("r+b") as file:
        file.seek(18)
        file.write(struct.pack("<LL", *sizes))
        file.seek(30 + len(path))
        file.write(extra)

    rejected = install_over_http("uv", tmp_path / "site", wheel, check=False).returncode != 0

    assert rejected == (severity == "error")
    assert verdicts(wheel) == ([("zip-structure", severity)] if severity else [])


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_faults_of_the_whole_file(tmp_path):
    wheel = demo(
        tmp_path,
        {"demo/hidden.py": ""},
        record=lambda text: text.replace(
            ",".join(map(str, record_row("demo/hidden.py", b""))).encode(), b""
        ),
    )
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.filelist.remove(archive.getinfo("demo/hidden.py"))
        archive.writestr("demo/__init__.py", "")
    wheel.write_bytes(wheel.read_bytes() + b"junk")

    messages = " | ".join(finding["message"] for finding in findings(wheel))

    assert verdicts(wheel) == [("zip-structure", "error")] * 3
    for problem in ("bytes after the end record", "one name twice", "does not list"):
        assert problem in messages


def test_a_bad_crc_is_one_finding_and_the_rest_is_still_checked(tmp_path):
    files = {"demo/a.py": File(DATA, stored=True), "demo/b.py": "b"}
    wheel = demo(tmp_path, files, record=lambda text: text.replace(b",1\n", b",2\n"))
    wheel.write_bytes(wheel.read_bytes().replace(b"x = 1", b"x = 2", 1))

    found = [(each["check"], each["path"], bool(each["recipe"])) for each in findings(wheel)]

    # `repair` refuses a wheel with a damaged member, so it is not suggested.
    assert found == [("corrupt-member", "demo/a.py", False), ("record", "demo/b.py", False)]


def test_sound_oddities_are_no_findings(tmp_path):
    old = record_row("demo/a,b.dat", DATA)[1].encode()
    new = f"sha512={encode_digest(hashlib.sha512(DATA).digest())}".encode()
    metadata = "Metadata-Version: 2.1\r\nname: DEMO\r\nVersion: 1.0.0\r\n\r\nRequires-Dist: ???\r\n"
    files = {"demo/": "", "demo/a,b.dat": DATA, "demo/é.py": "", f"{INFO}/METADATA": metadata}
    wheel = demo(tmp_path, files, record=lambda text: text.replace(old, new), record_at=0)
    assert findings(wheel) == []


@pytest.mark.parametrize(
    ("metadata", "check", "evidence"),
    [
        ("Name: other\nVersion: 1.0\n", "name-mismatch", "project other"),
        ("Name: demo\n", "metadata", "has no Version"),
        ("Name: demo\nVersion: 1.0\nRequires-Dist: a >= 1.*.x (\n", "metadata", "can't parse"),
        (
            "Name: demo\nVersion: 1.0\n" + "Requires-Dist: a\n" * 5001,
            "unreadable",
            "limit of 5,000",
        ),
    ],
    ids=range(4),
)
def test_faulty_metadata(tmp_path, metadata, check, evidence):
    [finding] = findings(demo(tmp_path, {f"{INFO}/METADATA": f"Metadata-Version: 2.1\n{metadata}"}))
    assert (finding["check"], finding["severity"]) == (check, "error")
    assert evidence in finding["message"]


@pytest.mark.parametrize(
    ("lines", "conflict"),
    [
        (["a>=2", "A<2"], True),
        (["a>=3,<2"], True),
        (["a==1.*", "a>=2"], True),
        (["a>=1", "a<=1", "a!=1"], True),
        (["a<2", "a>=2; extra == 'new'"], True),
        (["a>1.0", "a<1.0.1"], False),
        (["a>1.0a1", "a<1.0a3"], False),
        (["a==1.*", "a!=1.0.*"], False),
        (["a~=1.4", "a>=1.9"], False),
        (["a==1; python_version < '3.12'", "a==2; python_version >= '3.12'"], False),
        (["a==1", "a==2; sys_platform == 'win32'"], False),
        (["a==1; extra == 'old'", "a==2; extra == 'new'"], False),
        (["a===foo", "a; os_name ~= 'x'"], False),
    ],
)
def test_requirements_conflict_only_where_both_apply_and_nothing_fits(tmp_path, lines, conflict):
    wheel = demo(tmp_path, metadata="".join(f"Requires-Dist: {line}\n" for line in lines))
    assert verdicts(wheel) == ([("conflicting-requirements", "error")] if conflict else [])


def test_a_remote_wheel_is_fetched_once_in_few_requests(tmp_path):
    noise = random.Random(0).randbytes
    files = {f"demo/{number}.dat": noise(3000) for number in range(1500)}
    wheel = demo(tmp_path, files | {"demo/large.dat": File(noise(6_000_000), stored=True)})
    served = []
    with serve_folder(tmp_path, served=served) as url:
        assert findings(f"{url}/{quote(NAME)}") == []
    assert len(served) < 15
    assert 0.99 < sum(served) / wheel.stat().st_size < 1.05


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    padded = library(ANSWER, "liba.so", "-Wl,-z,execstack").data + bytes(100_000_000)
    return demo(tmp_path_factory.mktemp("large"), {"demo/liba.so": padded})


def test_a_large_library_is_never_in_memory_and_leaves_nothing_behind(large, tmp_path):
    tracemalloc.start()
    try:
        found = verdicts(large, "--work-dir", tmp_path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found == [("executable-stack", "error")]
    assert peak < 50_000_000
    assert list(tmp_path.iterdir()) == []


def test_no_room_for_a_library_is_an_error_and_no_finding(large, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    with serve_folder(large.parent) as url:
        result = wheelmend("audit", f"{url}/{quote(NAME)}", "--work-dir", tmp_path, expect=1)
    assert f"reading demo/liba.so needs 100.0 MB in {tmp_path}" in result.stderr
    assert verdicts(large, "--work-dir", tmp_path) == [("executable-stack", "error")]


def test_any_range_of_a_large_member_reads_as_it_was_written(tmp_path):
    chance = random.Random(0)
    stretches = (bytes(9_000_000), chance.randbytes(3_000_000), chance.randbytes(999) * 5000)
    data = b"".join(stretches * 2)
    archive = Archive(LocalFile(demo(tmp_path, {"demo/large.dat": data})))
    file = Revisitable(archive, archive.members["demo/large.dat"])
    assert b"".join(file.chunks()) == data
    for start in (0, len(data) - 1, len(data), *chance.sample(range(len(data)), 30)):
        size = chance.choice((1, 70_000, 5_000_000))
        file.seek(start)
        assert file.read(size) == data[start : start + size]

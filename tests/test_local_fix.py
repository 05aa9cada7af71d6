"""`repackage --output-dir`, from the first job to the inputs that broke other tools."""

import os
import resource
import stat
import struct
import warnings
import zipfile
from urllib.parse import quote

import pytest

from tests.support.libraries import broken_torch_files
from tests.support.programs import (
    INSTALLERS,
    install_over_http,
    repackage,
    run_python,
    start_wheelmend,
    wheelmend,
)
from tests.support.strict import assert_sound, assert_strict_zip
from tests.support.web import serve_folder
from tests.support.wheels import (
    File,
    build_wheel,
    contents,
    leftover_zip64,
    sha256,
    symlink,
    torch_name,
)

NAME = torch_name()
RECORD = "torch-2.13.0+rocm7.2.dist-info/RECORD"
NUMA, BARE = "torch/lib/libnuma.so.1", "torch/lib/libnuma.so"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def broken(tmp_path):
    def build(more=(), **options):
        return build_wheel(tmp_path / "in", NAME, broken_torch_files() | dict(more), **options)

    return build


def compressed_bytes(path):
    data, found = path.read_bytes(), {}
    for member in zipfile.ZipFile(path).infolist():
        lengths = struct.unpack_from("<HH", data, member.header_offset + 26)
        start = member.header_offset + 30 + sum(lengths)
        raw = data[start : start + member.compress_size]
        found[member.filename] = (raw, member.external_attr, member.date_time)
    return found


@pytest.mark.parametrize("installer", INSTALLERS)
def test_import_fails_before_and_works_after(broken, out, tmp_path, installer):
    wheel = broken({"torch/bin/tool": File(b"#!/bin/sh\n", 0o100755), "torch/a,b.dat": "x"})
    install_over_http(installer, tmp_path / "before", wheel)
    assert "failed to open libnuma.so" in run_python(tmp_path / "before").stderr

    result = repackage(wheel, out)

    assert (result["status"], result["filename"]) == ("fixed", NAME)
    assert (result["old_sha256"], result["sha256"]) == (sha256(wheel), sha256(out / NAME))
    install_over_http(installer, tmp_path / "after", out / NAME)
    assert run_python(tmp_path / "after").returncode == 0
    assert os.access(tmp_path / "after/torch/bin/tool", os.X_OK)
    assert (tmp_path / "after/torch/a,b.dat").read_text() == "x"


@pytest.mark.parametrize("record_at", [0, 2, None])
def test_untouched_members_keep_bytes_mode_time_and_row(broken, out, record_at):
    wheel = broken(record_at=record_at, record=lambda data: data.replace(b"\n", b"\r\n"))
    result = repackage(wheel, out)

    before, after = compressed_bytes(wheel), compressed_bytes(out / NAME)
    assert after.pop(BARE) == before[NUMA]
    assert before | {RECORD: None} == after | {RECORD: None}
    old_rows, new_rows = (contents(each)[RECORD].splitlines(True) for each in (wheel, out / NAME))
    [added] = set(new_rows) - set(old_rows)
    assert (added[-2:], set(old_rows) - set(new_rows)) == (b"\r\n", set())
    assert (result["old_sha256"], result["sha256"]) == (sha256(wheel), sha256(out / NAME))
    assert_sound(out / NAME)


def test_equal_bytes_every_run_and_a_second_run_changes_nothing(broken, out, tmp_path):
    first = repackage(broken(), out)
    assert repackage(broken(), tmp_path / "again")["sha256"] == first["sha256"]
    second = repackage(out / NAME, tmp_path / "second")
    assert (second["status"], second["changes"]) == ("already-fixed", [])
    assert sha256(tmp_path / "second" / NAME) == first["sha256"]


def test_each_bundled_stem_gets_its_alias_whatever_its_number(broken, out):
    names = ["libtinfo.so.5", "libdrm.so.2.4.0", "libdrm_amdgpu.so.1", "libother.so.1"]
    repackage(broken({f"torch/lib/{name}": f"I am {name}" for name in names}), out)
    files = contents(out / NAME)
    for name in names[:3]:
        assert files[f"torch/lib/{name.split('.so')[0]}.so"] == f"I am {name}".encode()
    assert "torch/lib/libother.so" not in files


def test_two_majors_of_one_library_are_ambiguous(broken, out):
    wheel = broken({"torch/lib/libtinfo.so.5": "5", "torch/lib/libtinfo.so.6": "6"})
    assert "unclear which one" in repackage(wheel, out, expect=1).stderr


@pytest.mark.parametrize("link", [symlink("libnuma.so.1"), File(b"libnuma.so.1")])
def test_a_symlink_is_not_a_fix(broken, out, link):
    assert repackage(broken({BARE: link}), out)["status"] == "fixed"
    assert stat.S_ISREG(zipfile.ZipFile(out / NAME).getinfo(BARE).external_attr >> 16)
    assert contents(out / NAME)[BARE] == contents(out / NAME)[NUMA]
    assert_sound(out / NAME)


def test_an_output_smaller_than_its_input_has_no_tail(broken, out):
    wheel = broken()
    wheel.write_bytes(wheel.read_bytes() + bytes(100_000))
    assert repackage(wheel, out)["sha256"] == sha256(out / NAME)


@pytest.mark.parametrize("link", [symlink("libelf.so.1.2"), File(b"libelf.so.1.2")])
def test_an_alias_copies_the_library_and_not_a_link_to_it(broken, out, link):
    repackage(broken({"torch/lib/libelf.so.1": link, "torch/lib/libelf.so.1.2": "real"}), out)
    assert contents(out / NAME)["torch/lib/libelf.so"] == b"real"


def test_a_pattern_that_no_shell_expanded(broken, out):
    wheel = broken()
    assert repackage(wheel.parent / "*.whl", out)["status"] == "fixed"
    build_wheel(wheel.parent, torch_name("rocm7.1"), broken_torch_files())
    repackage(wheel.parent / "*.whl", out)
    assert sorted(path.name for path in out.iterdir()) == [torch_name("rocm7.1"), NAME]
    assert "matches 2 files" in wheelmend("diff", wheel.parent / "*.whl", wheel, expect=2).stderr
    assert len(wheelmend("audit", wheel.parent / "*.whl", "--json", expect=4).json["wheels"]) == 2


def test_a_wheel_without_libnuma_is_not_applicable(tmp_path, out):
    result = repackage(build_wheel(tmp_path, NAME, {"torch/__init__.py": ""}), out)
    assert result["status"] == "not-applicable"
    assert not out.exists()


def with_unlisted_entry(wheel):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("torch/ghost.py", "boo")
        archive.filelist.pop()


def with_bytes(change):
    return lambda wheel: wheel.write_bytes(change(wheel.read_bytes()))


def with_twin(wheel, path="torch/__init__.py", data=None):
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(path, data or archive.read(path))


ZIP_FAULTS = {
    "leftover ZIP64 extra": ({"tweak": leftover_zip64}, None),
    "data descriptor": ({"piped": True}, None),
    "comment on an entry": ({"tweak": lambda member: setattr(member, "comment", b"hi")}, None),
    "bytes after the end record": ({}, with_bytes(lambda data: data + b"PK\x05\x06" * 20_000)),
    "wrong entry count": ({}, with_bytes(lambda data: data[:-14] + b"\1\0\1\0" + data[-10:])),
    "local header disagrees": ({}, with_bytes(lambda data: data[:22] + b"\xff" + data[23:])),
    "directory does not list": ({}, with_unlisted_entry),
    "one name twice": ({}, with_twin),
}


@pytest.mark.parametrize("fault", ZIP_FAULTS)
def test_faulty_zip_structure_is_mended(broken, out, tmp_path, fault):
    options, damage = ZIP_FAULTS[fault]
    wheel = broken(**options)
    if damage:
        damage(wheel)
    with pytest.raises((AssertionError, zipfile.BadZipFile)):
        assert_strict_zip(wheel)

    result = repackage(wheel, out)

    assert fault in " ".join(result["changes"])
    assert (result["old_sha256"], result["sha256"]) == (sha256(wheel), sha256(out / NAME))
    assert_sound(out / NAME)
    install_over_http("uv", tmp_path / "site", out / NAME)
    assert run_python(tmp_path / "site").returncode == 0


def test_utf8_names_that_are_not_marked_get_their_mark(broken, out):
    wheel = broken({"torch/cafXY.py": ""}, record=lambda data: data.replace(b"XY", "é".encode()))
    wheel.write_bytes(wheel.read_bytes().replace(b"cafXY", "café".encode()))
    repackage(wheel, out)
    assert "torch/café.py" in contents(out / NAME)
    assert_sound(out / NAME)


def refusal(wheel, out, status=7):
    before = wheel.read_bytes()
    message = repackage(wheel, out, expect=status).stderr
    assert wheel.read_bytes() == before
    assert not list(out.glob("*")) + list(out.glob(".*"))
    return message


def test_one_name_twice_with_different_content_is_refused(broken, out):
    wheel = broken()
    with_twin(wheel, data=b"other")
    assert "torch/__init__.py twice" in refusal(wheel, out)


def test_corrupt_bytes_never_get_a_fresh_hash(broken, out):
    wheel = broken(record=lambda data: data.replace(b"so.1,sha256=", b"so.1,sha256=A"))
    message = refusal(wheel, out)
    assert f"{NUMA} in {wheel} does not match its RECORD row" in message
    assert "repair" in message


@pytest.mark.parametrize("keep", [0, 10, 1000, -1, -30])
def test_a_truncated_wheel_is_refused(broken, out, keep):
    wheel = broken()
    wheel.write_bytes(wheel.read_bytes()[:keep])
    assert "truncated or corrupt" in refusal(wheel, out)


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../../x", "C:/x", "a\\..\\x", "a\n::b"])
def test_names_that_escape_the_wheel_are_refused(broken, out, name):
    assert "not a plain path" in refusal(broken({name: ""}), out)


def test_the_input_is_never_overwritten(broken):
    wheel = broken()
    before = wheel.read_bytes()
    assert "its own input" in repackage(wheel, wheel.parent, expect=2).stderr
    assert wheel.read_bytes() == before


def test_a_full_disk_leaves_no_partial_file(broken, out):
    wheel = broken({"torch/big": os.urandom(1 << 20)})
    process = start_wheelmend(
        *("repackage", "--wheel", wheel, "--output-dir", out),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    _, stderr = process.communicate()
    assert (process.returncode, list(out.iterdir())) == (1, [])
    assert stderr.startswith("error: The disk is full")


def test_a_name_saved_with_percent_2b_is_decoded(broken, out):
    wheel = broken()
    repackage(wheel.rename(wheel.with_name(quote(NAME))), out)
    assert [path.name for path in out.iterdir()] == [NAME]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_url_gives_the_same_bytes_as_a_path(broken, out, tmp_path, ranges):
    wheel = broken({"torch/big": os.urandom(9 << 20)})
    with serve_folder(wheel.parent, ranges=ranges) as url:
        result = repackage(f"{url}/{quote(NAME)}?token=hunter2#sha256={sha256(wheel)}", out)
        wrong = f"{url}/{quote(NAME)}?token=hunter2#sha256={'0' * 64}"
        refused = repackage(wrong, tmp_path / "no", expect=6)
    assert result["sha256"] == repackage(wheel, tmp_path / "local")["sha256"] == sha256(out / NAME)
    assert "Hash mismatch" in refused.stderr
    assert "hunter2" not in refused.stderr + refused.stdout
    assert not list((tmp_path / "no").iterdir())


def test_a_dry_run_has_the_hash_and_writes_nothing(broken, out):
    dry = repackage(broken(), out, "--dry-run")
    assert (dry["status"], out.exists()) == ("would-fix", False)
    assert dry["sha256"] == repackage(broken(), out)["sha256"]


def test_the_closing_table_has_wheel_change_and_hashes(broken, out):
    wheel = broken()
    table = wheelmend("repackage", "--wheel", wheel, "--output-dir", out).stdout
    for text in (NAME, f"add {BARE}", f"{sha256(wheel)[:12]} → {sha256(out / NAME)[:12]}\n"):
        assert text in table

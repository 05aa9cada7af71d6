"""Wheels built from a dict."""

import base64
import csv
import hashlib
import io
import stat
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from platform import machine

PLATFORM = f"manylinux_2_28_{machine()}"


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = stat.S_IFREG | 0o644
    stored: bool = False


def symlink(target):
    return File(target.encode(), stat.S_IFLNK | 0o777)


def torch_name(variant="rocm7.2", python="py3-none", version="2.13.0"):
    return f"torch-{version}+{variant}-{python}-{PLATFORM}.whl"


def record_row(path, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return [path, f"sha256={digest}", len(data)]


class _Pipe(io.RawIOBase):
    """Can't seek, so zipfile writes data descriptors."""

    def __init__(self, buffer):
        self.write = buffer.write


def wheel_bytes(
    filename, files, *, metadata="", record_at=None, record=None, piped=False, tweak=None
):
    """`files` maps a path to text, bytes or a File, and may replace METADATA and WHEEL.

    `metadata` adds header lines. `record` edits RECORD's bytes, and `tweak` each ZipInfo.
    """
    name, version, *tags = filename.removesuffix(".whl").split("-")
    python, abi, platform, *_label = tags[1:] if tags[0][0].isdigit() else tags
    info = f"{name}-{version}.dist-info"
    members = dict(files)
    members.setdefault(
        f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
    )
    members.setdefault(
        f"{info}/WHEEL",
        f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: {str(platform == 'any').lower()}\n"
        + "".join(f"Tag: {python}-{abi}-{each}\n" for each in platform.split(".")),
    )
    entries = [
        (path, file if isinstance(file, File) else File(_encoded(file)))
        for path, file in members.items()
    ]
    text = io.StringIO()
    rows = [record_row(path, file.data) for path, file in entries if not path.endswith("/")]
    csv.writer(text, lineterminator="\n").writerows([*rows, [f"{info}/RECORD", "", ""]])
    listing = (record or bytes)(text.getvalue().encode())
    if listing is not None:
        position = len(entries) if record_at is None else record_at
        entries.insert(position, (f"{info}/RECORD", File(listing)))

    buffer = io.BytesIO()
    with zipfile.ZipFile(_Pipe(buffer) if piped else buffer, "w") as archive:
        for path, file in entries:
            member = zipfile.ZipInfo(path, (2026, 7, 3, 22, 24, 10))
            member.external_attr = file.mode << 16
            member.compress_type = zipfile.ZIP_STORED if file.stored else zipfile.ZIP_DEFLATED
            if tweak:
                tweak(member)
            archive.writestr(member, file.data)
    return buffer.getvalue()


def leftover_zip64(member):
    member.extra = struct.pack("<HHQ", 1, 8, 1 << 31)


def _encoded(content):
    return content.encode() if isinstance(content, str) else content


def build_wheel(folder, filename, files, **options):
    path = Path(folder, filename)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(wheel_bytes(filename, files, **options))
    return path


def contents(wheel):
    """Of a path or of bytes."""
    with zipfile.ZipFile(io.BytesIO(wheel) if isinstance(wheel, bytes) else wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def sha256(data):
    if isinstance(data, bytes):
        return hashlib.sha256(data).hexdigest()
    with Path(data).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

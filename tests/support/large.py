"""Grows a wheel to the size of the real ROCm ones."""

import base64
import hashlib
import random
import shutil
import struct
import zipfile
from pathlib import Path

# No member is larger than the largest real library.
SIX_GB_FILLERS = (1_500_000_000, 1_200_000_000, 900_000_000, *[200_000_000] * 10)
_BLOCK = 16_000_057
_ZEROS = bytes(_BLOCK)


def require_free_gigabytes(folder, gigabytes):
    free = shutil.disk_usage(folder).free / 1e9
    if free < gigabytes:
        raise SystemExit(f"This needs {gigabytes} GB free in {folder}, which has {free:.0f} GB.")


class Sparse:
    """A file in which long runs of zeros become holes."""

    def __init__(self, file):
        self.file, self.tell, self.seek, self.flush = file, file.tell, file.seek, file.flush

    def write(self, data):
        if len(data) > 1 << 16 and _ZEROS.startswith(data):
            self.file.seek(len(data), 1)
            return len(data)
        return self.file.write(data)


def grow(base, grown, fillers=SIX_GB_FILLERS, *, faulty=False, sparse=False):
    """Puts incompressible members (or holes) before the last one of torch/lib.

    With `faulty`, each member past 2 GiB has the leftover ZIP64 extra that `wheel pack` wrote.
    """
    block = _ZEROS if sparse else random.Random(0).randbytes(_BLOCK)
    Path(grown).parent.mkdir(parents=True, exist_ok=True)
    with (
        zipfile.ZipFile(base) as old,
        Path(grown).open("wb") as file,
        zipfile.ZipFile(Sparse(file) if sparse else file, "w") as new,
    ):

        def placed(member):
            is_faulty = faulty and new.start_dir >= 1 << 31
            member.extra = struct.pack("<HHQ", 1, 8, new.start_dir) if is_faulty else b""
            return member

        members, rows = old.infolist(), b""
        [record] = (member for member in members if member.filename.endswith("-info/RECORD"))
        listing = old.read(record)
        last_library = [each for each in members if each.filename.startswith("torch/lib/")][-1]
        for member in members:
            for number, size in enumerate(fillers if member is last_library else ()):
                filler = zipfile.ZipInfo(f"torch/lib/kernels{number}.dat", member.date_time)
                rows += _write_filler(new, placed(filler), size, block, sparse)
            if member is record:
                new.writestr(placed(member), rows + listing)
            else:
                _carry_over(old, new, placed(member))
    return Path(grown)


def _write_filler(archive, member, size, block, stored):
    member.file_size, member._compresslevel = size, 0
    member.compress_type = zipfile.ZIP_STORED if stored else zipfile.ZIP_DEFLATED
    digest = hashlib.sha256()
    with archive.open(member, "w") as file:
        for start in range(0, size, len(block)):
            file.write(block[: size - start])
            digest.update(block[: size - start])
    encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    return f"{member.filename},sha256={encoded},{size}\n".encode()


def _carry_over(old, new, member):
    old.fp.seek(member.header_offset + 26)
    old.fp.seek(sum(struct.unpack("<HH", old.fp.read(4))), 1)
    member.header_offset = new.start_dir
    member.flag_bits &= ~8
    new.fp.write(member.FileHeader(zip64=False) + old.fp.read(member.compress_size))
    new.filelist.append(member)
    new.start_dir = new.fp.tell()

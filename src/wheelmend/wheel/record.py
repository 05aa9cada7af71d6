"""RECORD, kept line for line so that untouched rows keep their bytes."""

import base64
import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

from wheelmend.errors import BadWheelError
from wheelmend.wheel import limits

USE_REPAIR = 'If the files are sound, add a fix of kind "repair" to rebuild RECORD.'


class Row(NamedTuple):
    """One line of RECORD."""

    path: str
    hash: str
    size: str

    @classmethod
    def of(cls, path: str, sha256: bytes, size: int) -> "Row":
        """The row of a file with this hash and size."""
        return cls(path, f"sha256={encode_digest(sha256)}", str(size))


def encode_digest(digest: bytes) -> str:
    """Spells a hash as RECORD does."""
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


class Record:
    """RECORD's rows by path. Raises BadWheelError if it is not CSV with three columns."""

    def __init__(self, data: bytes) -> None:
        line_count = data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
        limits.require_within(limits.MAX_RECORD_LINES, line_count, "RECORD's line count")
        self.rows: dict[str, Row] = {}
        self._odd_lines: dict[Row, str] = {}
        try:
            lines = io.StringIO(data.decode(), newline="").readlines()
            self._newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
            reader = csv.reader(lines, strict=True)
            for number, fields in enumerate(reader, 1):
                if reader.line_num != number or len(fields) not in (0, 3):
                    raise csv.Error(f"line {number} is not path,hash,size")
                if fields and fields[0] not in self.rows:
                    row = self.rows[fields[0]] = Row(*fields)
                    line = lines[number - 1]
                    if '"' in line or line != ",".join(fields) + self._newline:
                        ending = "" if line.endswith(("\n", "\r")) else self._newline
                        self._odd_lines[row] = line + ending
        except (UnicodeDecodeError, csv.Error) as error:
            raise BadWheelError(f"The wheel's RECORD is malformed: {error}.", USE_REPAIR) from None

    def render(self, rows: Iterable[Row]) -> bytes:
        """These rows as a RECORD; the ones that this one holds too are spelled as they are here."""
        text = io.StringIO(newline="")
        writer = csv.writer(text, lineterminator=self._newline)
        for row in rows:
            if row in self._odd_lines:
                text.write(self._odd_lines[row])
            else:
                writer.writerow(row)
        return text.getvalue().encode()

"""The `repair` fix."""

import hashlib
import posixpath
from typing import ClassVar
from zipfile import ZipInfo

from wheelmend.errors import BadWheelError, LimitError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, would_fix
from wheelmend.wheel.directory import Fault
from wheelmend.wheel.edits import Edit, Rebuild, Remove, Rename
from wheelmend.wheel.record import Record, Row, encode_digest
from wheelmend.wheel.splice import structure_faults
from wheelmend.wheel.wheel import RECORD_ALGORITHMS, Wheel

_NAMED_OF_EACH_FAULT = 20


class Repair(Fix):
    """Rebuilds a wrong RECORD and faulty ZIP structure. Reads the whole wheel, even for a plan."""

    runs_first: ClassVar[bool] = True

    def plan(self, wheel: Wheel) -> Outcome:
        record, faults = _rebuilt_record(wheel)
        faults += structure_faults(wheel.archive)
        edits, odd_names = _plain_names(wheel.with_edits([Rebuild(record)]))
        faults += odd_names
        if not faults:
            return already_fixed("RECORD and the ZIP structure are sound")
        members: dict[str, list[str]] = {}
        for fault in faults:
            members.setdefault(fault.problem, []).extend(filter(None, [fault.member]))
        return would_fix(
            [Rebuild(record), *edits], *(_described(*each) for each in members.items())
        )


def _plain_names(wheel: Wheel) -> tuple[list[Edit], list[Fault]]:
    """Gives `./a` and `a//b` the names that they are installed under, where that loses no file."""
    edits: list[Edit] = []
    faults = []
    holders = {path: path for path in wheel.entries}
    for path in wheel.files():
        plain = posixpath.normpath(path)
        if plain in (path, "."):
            continue
        holder = holders.setdefault(plain, path)
        if holder == path or wheel.has_same_content(path, wheel, holder):
            edits.append(Rename(path, plain) if holder == path else Remove(path))
            faults.append(Fault("needless . or / in a name", path))
    return edits, faults


def _described(problem: str, members: list[str]) -> str:
    unnamed = len(members) - _NAMED_OF_EACH_FAULT
    names = ", ".join(members[:_NAMED_OF_EACH_FAULT])
    names += f" and {unnamed:,} more" if unnamed > 0 else ""
    return f"repair: {problem}" + (f" ({names})" if names else "")


def _old_record(wheel: Wheel, path: str) -> tuple[Record, Fault | None]:
    if path not in wheel:
        return Record(b""), Fault("no RECORD")
    data = wheel.read(path, against_record=False)
    try:
        record = Record(data)
    except LimitError:
        raise
    except BadWheelError:
        return Record(b""), Fault("RECORD is not CSV of path, hash and size")
    repeats = sum(map(bool, data.splitlines())) > len(record.rows)
    return record, Fault("RECORD lists a path twice") if repeats else None


def _rebuilt_record(wheel: Wheel) -> tuple[Record, list[Fault]]:
    path = f"{wheel.dist_info}/RECORD"
    old, whole_fault = _old_record(wheel, path)
    rows = {name: row for name, row in old.rows.items() if name in wheel}
    faults = [Fault("RECORD row for no file", name) for name in old.rows if name not in wheel]
    for name, member in wheel.archive.members.items():
        if name.endswith("/") or name in (f"{path}.jws", f"{path}.p7s"):
            continue
        listed = old.rows.get(name)
        rows[name] = Row(path, "", "") if name == path else _true_row(wheel, member, listed)
        if listed is None:
            faults.append(Fault("no RECORD row", name))
        elif listed != rows[name]:
            wrong = "hash" if listed.hash != rows[name].hash else "size"
            faults.append(Fault(f"wrong {wrong} in RECORD", name))
    if whole_fault:
        faults = [whole_fault, *(faults if old.rows else [])]
    return Record(old.render(rows.values())), faults


def _true_row(wheel: Wheel, member: ZipInfo, listed: Row | None) -> Row:
    """A member that fails its CRC is refused here: it never gets a fresh hash."""
    algorithm = listed.hash.partition("=")[0] if listed else ""
    digest = hashlib.new(algorithm if algorithm in RECORD_ALGORITHMS else "sha256")
    for chunk in wheel.archive.inflated(member):
        digest.update(chunk)
    hashed = f"{digest.name}={encode_digest(digest.digest())}"
    return Row(member.filename, hashed, str(member.file_size))

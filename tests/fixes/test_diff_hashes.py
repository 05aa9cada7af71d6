"""`diff` on members whose size and CRC are equal."""

import zlib

from tests.fixes.bench import INFO, fix
from tests.support.programs import wheelmend
from tests.support.wheels import contents

TEXT = b"trusted = 'yes'\n"
# A CRC does not see a change by its own polynomial.
FORGED = bytes(a ^ b for a, b in zip(TEXT, b"\x41\x06\x71\xdb\x01".ljust(16, b"\0"), strict=True))


def changed(old, new, *flags):
    members = wheelmend("diff", old, new, "--json", *flags).json["members"]
    return {each["path"] for each in members}


def test_a_change_that_keeps_the_crc_is_found(bench):
    assert zlib.crc32(TEXT) == zlib.crc32(FORGED)
    old = bench.wheel({"a.py": TEXT, "b.py": "b"})
    assert changed(old, bench.wheel({"a.py": FORGED, "b.py": "b"})) == {"a.py", f"{INFO}/RECORD"}
    record = contents(old)[f"{INFO}/RECORD"]
    hidden = bench.wheel({"a.py": FORGED, "b.py": "b"}, record=lambda _: record)
    assert changed(old, hidden) == set()
    assert changed(old, hidden, "--rehash") == {"a.py"}


def test_a_wrong_or_missing_record_makes_no_member_differ(bench):
    for record in (lambda text: text.replace(b"sha256=", b"sha256=x"), lambda _: None):
        old = bench.wheel({"a.py": TEXT}, record=record)
        assert changed(old, bench.fixed(old, fix("repair")).path) == {f"{INFO}/RECORD"}

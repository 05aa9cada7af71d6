"""The same recipe and input give the same bytes in every release.

Never change a hash in same_bytes.json. For a new case, add the line that its failure prints.
"""

import json
import re
import zipfile
import zlib
from importlib import metadata
from pathlib import Path

import pytest

from tests.fixes.bench import ROOT
from tests.support.each_kind import CASES, ELF, FILES, LARGE, MACH_O, wheel_for
from tests.support.wheels import sha256
from wheelmend.fixes.kinds import KINDS

RECORDED = json.loads(Path(__file__).with_name("same_bytes.json").read_text())


def require_locked(program):
    [locked] = re.findall(rf"(?m)^{program}==(\S+)", (ROOT / "requirements.lock").read_text())
    if locked not in (each.version for each in metadata.distributions(name=program)):
        pytest.skip(f"the hashes are promised for the lock's {program}, {locked}")


def members_digest(path):
    """All that another zlib leaves the same."""
    with zipfile.ZipFile(path) as archive:
        rows = [
            [m.filename, m.external_attr, m.date_time, m.compress_type, sha256(archive.read(m))]
            for m in archive.infolist()
        ]
    return sha256(json.dumps([path.name, rows]).encode())


def owes_to_zlib(path):
    with zipfile.ZipFile(path) as archive:
        return any(each.compress_type != zipfile.ZIP_STORED for each in archive.infolist())


def test_each_kind_has_a_case():
    assert {case.partition(",")[0] for case in CASES} == set(KINDS)
    assert CASES.keys() == RECORDED["results"].keys()


@pytest.mark.parametrize("case", CASES)
def test_a_fix_gives_the_recorded_bytes(bench, case):
    table = CASES[case]
    if MACH_O in table or (ELF in table and case != "set-mode"):
        require_locked("repairwheel" if MACH_O in table else "patchelf")
    wheel = wheel_for(case, bench.folder)

    result = bench.run(wheel, table, args=("--build-tag", "1") if "build tag" in case else ())

    path = Path(result["output"])
    found = {"input": sha256(wheel), "members": members_digest(path), "file": sha256(path)}
    recorded = RECORDED["results"].get(case)
    assert recorded, f'"{case}": {json.dumps(found)}'
    assert found["input"] == recorded["input"], "The test's own input has changed."
    assert found["members"] == recorded["members"]
    if owes_to_zlib(path) and sha256(zlib.compress(LARGE + FILES[MACH_O])) != RECORDED["zlib"]:
        pytest.skip("the members are as recorded, but this zlib deflates differently")
    assert found["file"] == recorded["file"]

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

from tests.fixes.bench import ROOT, fix
from tests.support.native import native
from tests.support.wheels import build_wheel, sha256
from wheelmend.fixes.kinds import KINDS

RECORDED = json.loads(Path(__file__).with_name("same_bytes.json").read_text())
NAME, INFO = "demo-1.0+cpu-py3-none-manylinux_2_28_x86_64.whl", "demo-1.0+cpu.dist-info"
ELF, MACH_O = "demo/lib/libask.so.1", "demo/lib/ask.dylib"
FILES = {
    "demo/__init__.py": "retries = 1\n",
    ELF: native("ask-linux.so"),
    MACH_O: native("roomy-universal.so"),
    "tests/test_a.py": "",
    f"{INFO}/top_level.txt": "demo\ntests\n",
}
LARGE = b"".join(b"line %d\n" % (number * number) for number in range(80_000))
ATTACHED = {
    "NOTICE": b"Notice\n",
    "large.txt": LARGE,
    "more/b.py": b"b = 1\n",
    "more/a/run": b"#!/bin/sh\n",
    "a.diff": b"--- a/demo/__init__.py\n+++ b/demo/__init__.py\n"
    b"@@ -1 +1 @@\n-retries = 1\n+x = 3\n",
}
ALIAS = {"dir": "demo/lib", "libraries": "libask"}
CASES = {
    "alias": fix("alias", **ALIAS),
    "alias, forward": fix("alias", **ALIAS, method="forward"),
    "add-file": fix("add-file", path="*.dist-info/NOTICE", source="NOTICE"),
    "add-file, large": fix("add-file", path="demo/large.txt", source="large.txt"),
    "add-file, folder": fix("add-file", path="demo/more", source="more"),
    "remove-file": fix("remove-file", path="tests"),
    "remove-file, top level": fix("remove-file", path="tests") + "update-top-level = true\n",
    "move-file": fix("move-file", path="tests", to="demo/tests"),
    "set-mode": fix("set-mode", path=ELF),
    "patch": fix("patch", source="a.diff"),
    "patch-text": fix("patch-text", path="demo/__init__.py", find="1", replace="3"),
    "add-requirement": fix("add-requirement", requirement="six>=1; extra == 'old'"),
    "remove-requirement": fix("remove-requirement", requirement="urllib3>=1.21,<1.27"),
    "set-requirement": fix("set-requirement", requirement="urllib3>=1.26,<3"),
    "relax-requirement": fix("relax-requirement", project="urllib3"),
    "edit-metadata": fix("edit-metadata", field="Requires-Python", set=">=3.10"),
    "relabel": fix("relabel", local="cpu.fix1"),
    "retag": fix("retag", python="cp310", abi="abi3"),
    "retag, build tag": fix("retag", python="py311"),
    "set-rpath": fix("set-rpath", path=ELF, rpath="$ORIGIN/../lib"),
    "set-rpath, Mach-O": fix("set-rpath", path=MACH_O, rpath="@loader_path/../lib"),
    "add-needed": fix("add-needed", path=ELF, library="libm.so.6"),
    "replace-needed": fix("replace-needed", path=ELF, library="libanswer.so.1", replacement="a.so"),
    "replace-needed, Mach-O": fix(
        "replace-needed", path=MACH_O, library="/opt/lib/libanswer.dylib", replacement="@rpath/a"
    ),
    "clear-execstack": fix("clear-execstack", path=ELF),
    "sign": fix("sign", path=MACH_O),
    "repair": fix("repair"),
}


def stored(member):
    """So that the input owes nothing to this machine's zlib."""
    member.compress_type = zipfile.ZIP_STORED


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
    (bench.folder / "more/a").mkdir(parents=True)
    for name, data in ATTACHED.items():
        bench.attach(name, data)
    record = (lambda text: text.replace(b"sha256=", b"md5=")) if case == "repair" else None
    requires = "Requires-Dist: urllib3 (<1.27,>=1.21)\n"
    wheel = build_wheel(bench.fresh(), NAME, FILES, metadata=requires, record=record, tweak=stored)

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

"""The symbol reader against pyelftools, and the audit against damaged input."""

import io
import random
import tomllib

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from tests.audit.parts import INFO, NAME, demo, findings, library, opener
from tests.support.programs import wheelmend
from wheelmend.audit.recipe import recipe_text
from wheelmend.binary.elf import symbols
from wheelmend.binary.elf.symbols import Mention, read_symbols
from wheelmend.wheel.name import WheelName


def test_symbols_agree_with_pyelftools():
    data = opener("libnuma.so").data
    table = list(ELFFile(io.BytesIO(data)).get_section_by_name(".dynsym").iter_symbols())
    strong = [each for each in table if each["st_info"]["bind"] == "STB_GLOBAL"]

    found = read_symbols(io.BytesIO(data), "libuser.so")

    assert set(found.imports) == {each.name for each in strong if each["st_shndx"] == "SHN_UNDEF"}
    assert found.imports["dlopen"].name.startswith("GLIBC_2.")
    assert set(found.export_hashes) == {
        hash(each.name) for each in strong if each["st_shndx"] != "SHN_UNDEF"
    }


@pytest.mark.parametrize("chunk", [1, 7, 300])
def test_a_name_is_found_across_the_end_of_a_chunk(monkeypatch, chunk):
    monkeypatch.setattr(symbols, "_CHUNK", chunk)
    data = opener("x" * 290, "libnuma.so", "see libelf.so.1").data
    assert read_symbols(io.BytesIO(data), "libuser.so").mentions == {
        Mention("libnuma.so", alone=True),
        Mention("libelf.so.1", alone=False),
    }


def damaged(data, chance, regions):
    data = bytearray(data)
    for _ in range(chance.randint(1, 6)):
        start = chance.choice(chance.choice(regions))
        noise = chance.choice([b"\0", b"\xff", b"\xff" * 8, chance.randbytes(2)])
        data[start : start + len(noise)] = noise
    return bytes(data)


def test_damaged_libraries_give_findings(tmp_path):
    chance, data = random.Random(1), opener("liba.so").data
    tables, sections = range(4, 1600), range(len(data) - 1800, len(data))
    files = {f"{n}/lib{n}.so": damaged(data, chance, [tables, sections]) for n in range(1500)}

    checks = {finding["check"] for finding in findings(demo(tmp_path, files))}

    assert {"malformed-elf", "missing-library", "undefined-symbol"} <= checks
    assert "unreadable" not in checks


def test_damaged_wheels_give_findings_and_differences(tmp_path):
    chance = random.Random(2)
    sound = demo(tmp_path, {"liba.so": library("int a;", "liba.so")})
    data, wheel = sound.read_bytes(), tmp_path / "damaged" / NAME
    wheel.parent.mkdir()
    checks = set()
    for _ in range(150):
        everywhere, directory = range(len(data)), range(len(data) - 400, len(data))
        wheel.write_bytes(damaged(data, chance, [everywhere, directory]))
        checks |= {finding["check"] for finding in findings(wheel)}
        assert wheelmend("diff", sound, wheel, "--json", expect=None).status in (0, 7)
    assert {"unreadable", "corrupt-member", "zip-structure"} <= checks


def test_damaged_metadata_gives_findings(tmp_path):
    chance = random.Random(3)
    texts = {
        "METADATA": b"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
        b"Requires-Dist: a[b]==1.*,!=1.2rc1; python_version >= '3.9' and extra == 'x'\n"
        b"Requires-Dist: a~=2.0.post1; (os_name in 'posix' or 'y' == extra)\n",
        "WHEEL": b"Wheel-Version: 1.0\nBuild: 1\nRoot-Is-Purelib: true\nTag: py2.py3-none-any\n",
    }
    checks = set()
    for _ in range(150):
        files = {f"{INFO}/{name}": bytearray(text) for name, text in texts.items()}
        for text in files.values():
            for _ in range(2):
                text[chance.randrange(len(text))] = chance.choice(b"\0\xff\n\\'\"()*.-=~!9 ")
        checks |= {finding["check"] for finding in findings(demo(tmp_path, files))}
    assert {"metadata", "name-mismatch", "tag-mismatch", "conflicting-requirements"} <= checks


@given(st.text())
def test_any_text_stays_text_in_a_recipe(text):
    fix = {"kind": "alias", "dir": text, "libraries": (text,)}
    recipe = recipe_text("x", WheelName.parse(NAME), "cpu", [fix])
    assert tomllib.loads(recipe)["fix"] == [fix | {"libraries": [text]}]
    assert recipe.replace("\n", "").isprintable()

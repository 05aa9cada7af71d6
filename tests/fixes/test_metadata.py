"""The fixes that edit METADATA."""

from email.parser import BytesParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fixes.bench import METADATA, fix
from wheelmend.fixes.meaning import meaning
from wheelmend.wheel.metadata import MetadataFields

TEXT = """\
Metadata-Version: 2.1
Name: demo
Version: 1.0+cpu
License: first
        Requires-Dist: folded
Classifier: Topic :: Utilities
Classifier: Programming Language :: Python :: 3.15
requires-dist:Pytorch_Triton (==2.1.0)
Requires-Dist: pytorch-triton (==2.1.0) ;
  platform_system == "Linux"
Requires-Dist: broken (>=1.0.*
Requires-Python: >=3.8

Caf\xe9
Requires-Dist: pytorch-triton==2.1.0
"""
FOLDED = 'Requires-Dist: pytorch-triton (==2.1.0) ;\n  platform_system == "Linux"\n'
BROKEN, PYTHON = "Requires-Dist: broken (>=1.0.*\n", "Requires-Python: >=3.8\n"
CLASSIFIER = "Classifier: Programming Language :: Python :: 3.15\n"


def edit(field, **keys):
    return fix("edit-metadata", field=field, **keys)


def remove(requirement):
    return fix("remove-requirement", requirement=requirement)


def add(requirement):
    return fix("add-requirement", requirement=requirement)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("table", "old", "new"),
    [
        (remove("pytorch-triton==2.1"), "requires-dist:Pytorch_Triton (==2.1.0)\n", ""),
        (remove("Requires-Dist: pytorch-triton==2.1.0;platform_system=='Linux'"), FOLDED, ""),
        (add(" numpy>=2 "), BROKEN, f"{BROKEN}Requires-Dist: numpy>=2\n"),
        (
            add("a; extra == 'Viz'"),
            BROKEN + PYTHON,
            f"{BROKEN}Requires-Dist: a; extra == 'Viz'\n{PYTHON}Provides-Extra: viz\n",
        ),
        (edit("requires_python", set=">=3.10"), PYTHON, "Requires-Python: >=3.10\n"),
        (edit("License", set=[]), "License: first\n        Requires-Dist: folded\n", ""),
        (edit("Summary", set="New"), PYTHON, f"{PYTHON}Summary: New\n"),
        (edit("Requires-Dist", remove="broken(>=1.0.*"), BROKEN, ""),
        (edit("Description", set="a\nb\n"), TEXT[TEXT.index("Caf") :], "a\nb\n"),
        (
            edit("classifier", add="Typing :: Typed", remove="programming language::python::3.15"),
            CLASSIFIER,
            "Classifier: Typing :: Typed\n",
        ),
    ],
)
def test_only_the_named_lines_change(bench, table, old, new, newline):
    def encoded(text):
        return text.replace("\n", newline).encode()

    fixed = bench.fixed(bench.wheel({METADATA: encoded(TEXT)}), table)
    assert fixed.files[METADATA] == encoded(TEXT.replace(old, new))


def test_a_requirement_that_differs_stays_and_is_named(bench):
    wheel = bench.wheel(metadata="Requires-Dist: a==1; os_name == 'nt'\n")
    status, reason = bench.untouched(wheel, remove("a==1"))
    assert (status, "a==1; os_name == 'nt'" in reason) == ("already-fixed", True)
    assert bench.untouched(wheel, add('A (==1.0) ; os_name=="nt"'))[0] == "already-fixed"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("A.b[X_y,z] (>=1,<2)", "a-b[z,x-y]<2.0,>=1", True),
        ("a; os_name=='nt' and extra=='X_y'", "a; ('x-y'==extra) and os.name=='nt'", True),
        (
            "a; (extra=='a' or extra=='b') or python_version~='3.9'",
            "a; extra=='b' or (python_version~='3.9' or extra=='a')",
            True,
        ),
        ("a; python_version<'3.9'", "a; '3.9'>python_version", True),
        ("a; python_version<'3.9'", "a; '3.9'<python_version", False),
        ("a; extra=='a' and extra=='b'", "a; extra=='a' or extra=='b'", False),
        ("a; 'x' not in platform_release", "a; 'x' in platform_release", False),
        ("a; os_name=='a and \"b\"'", "a; os_name=='a'", False),
        ("a==1", "a==1+cpu", False),
        ("a==1", "a", False),
        ("a[x]", "a", False),
        ("a @ https://a.test/1", "a @ https://a.test/2", False),
    ],
)
def test_meaning(first, second, same):
    assert (meaning(first) == meaning(second)) is same


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (edit("Requires-Python", set="3.10+"), "3.10+"),
        (edit("Requires-Dist", add="a b"), "a b"),
        (edit("License-Expression", set="MIT"), "2.4"),
    ],
)
def test_an_edit_that_makes_metadata_invalid_is_refused(bench, table, cause):
    assert cause in bench.refusal(bench.wheel(), table).partition("invalid:")[2]


def test_a_last_line_without_an_ending_gets_one_before_the_next():
    headers = MetadataFields.parse(b"A: 1\r\nB: 2").with_added("C", ["3"])
    assert bytes(headers) == b"A: 1\r\nB: 2\r\nC: 3\r\n"


LINES = st.sampled_from([b"A: 1", b"a:2", b"B: x", b" more", b"\tA: 3", b"", b"text"])


@given(st.lists(st.tuples(LINES, st.sampled_from([b"\n", b"\r\n"]))))
def test_fields_are_those_that_the_email_package_sees(lines):
    data = b"Name: x\n" + b"".join(map(b"".join, lines))
    headers, message = MetadataFields.parse(data), BytesParser().parsebytes(data)
    assert bytes(headers) == data
    expected = ["".join(value.splitlines()).strip() for value in message.get_all("A", [])]
    assert headers.values("A") == expected
    edited = BytesParser().parsebytes(bytes(headers.with_values("A", ["new"])))
    assert edited.get_all("A") == ["new"]
    assert (edited.get_all("B"), edited.get_payload()) == (
        message.get_all("B"),
        message.get_payload(),
    )

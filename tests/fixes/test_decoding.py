"""Typed tables from TOML, and their errors."""

from typing import Literal

import pytest
from jsonschema import Draft7Validator

from wheelmend.decoding import Table, Texts, decode_table, parse_toml, read_toml_file, schema_of
from wheelmend.errors import UsageError


class Store(Table):
    name: str
    """What reports call it."""
    kind: Literal["s3", "r2"] | None = None


class Channel(Table):
    pages: Texts
    keep_days: int = 7

    def __post_init__(self):
        if self.keep_days < 1:
            raise ValueError('"keep-days" must be at least 1')


class Site(Table):
    """A site."""

    stores: tuple[Store, ...] = ()
    channels: dict[str, Channel] = {}  # noqa: RUF012
    hosts: Texts | None = None


def decode(text):
    return decode_table(Site, parse_toml(text, "site.toml"), "site.toml", "docs/sites.md")


GOOD = 'hosts = ["a", "b"]\n[[stores]]\nname = "“a”"\n[channels.stable]\npages = "p"\n'
NIGHTLY = GOOD + "[channels.nightly]\n"


def test_tables_are_decoded_and_described():
    assert decode(GOOD) == Site((Store("“a”"),), {"stable": Channel(("p",))}, ("a", "b"))
    schema = schema_of(Site, "site")
    Draft7Validator.check_schema(schema)
    assert Draft7Validator(schema).is_valid(parse_toml(GOOD, ""))
    assert not Draft7Validator(schema).is_valid(parse_toml(NIGHTLY, ""))
    name = schema["properties"]["stores"]["items"]["properties"]["name"]
    assert name == {"type": "string", "description": "What reports call it."}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NIGHTLY + "page = 1", '"channels": "nightly": unknown key "page". Did you mean "pages"?'),
        (NIGHTLY, '"channels": "nightly": the key "pages" is missing.'),
        (NIGHTLY + "pages = [1]", '"nightly": "pages" is [1]. It must be a string, or a list'),
        (NIGHTLY + "pages = []\nkeep-days = true", '"keep-days" is True. It must be a whole'),
        (
            NIGHTLY + "pages = []\nkeep-days = 0",
            '"nightly": "keep-days" must be at least 1. Correct it; see docs/sites.md.',
        ),
        (
            GOOD + '[[stores]]\nname = "b"\nkind = "R2"',
            '"stores", entry 2: "kind" can\'t be \'R2\'. Did you mean "r2"?',
        ),
        ('[stores]\nname = "a"', "two pairs of brackets"),
        ("channels.stable = 1", '"stable" is 1. It must be a table.'),
        (GOOD + "keep-days = “7”", "line 6 has a smart quote (U+201C)"),
        ('hosts = "a”\n', "line 1 has a smart quote (U+201D)"),
        ("hosts = 'a\u2019\n", "line 1 has a smart quote (U+2019)"),
        ('\r\nhosts\u00a0= "a"', "line 2 has a no-break space"),
        (f"```toml\n{GOOD}```", "Leave out any ```"),
        (GOOD.replace("\n", "\r"), "not in CR alone"),
        ('hosts = "it\u2019s" x', "Expected newline"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause(text, message):
    with pytest.raises(UsageError, match=r"^site\.toml") as raised:
        decode(text)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [("a = 1".encode("utf-16"), "not UTF-8"), (b"#" * 101, "past the limit"), (None, "No such")],
)
def test_a_file_that_cannot_be_used_is_refused(tmp_path, data, cause):
    if data:
        (tmp_path / "a").write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        read_toml_file(tmp_path / "a", "a", 100)

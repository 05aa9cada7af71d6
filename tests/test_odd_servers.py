"""Servers that answer a request for a range in their own way."""

from itertools import count
from urllib.parse import urlsplit

import pytest

from tests.support.libraries import broken_torch_files
from tests.support.programs import repackage
from tests.support.web import QuietHandler, serving
from tests.support.wheels import File, build_wheel, torch_name


@pytest.fixture
def wheel(tmp_path):
    big = {"torch/big": File(bytes(range(256)) * (12 << 10), stored=True)}
    return build_wheel(tmp_path, torch_name(), big | broken_torch_files())


def part(data, first, last, size=None, **headers):
    served = {"Content-Range": f"bytes {first}-{last}/{size or len(data)}", "ETag": '"1"'}
    return 206, data[first : last + 1], served | headers


def whole(data, etag='"1"'):
    return 200, data, {"ETag": etag}


def fix_from(wheel, answer, expect=0):
    """`answer` gets the number of the request, the file, and the first and last byte asked for."""
    data, numbers = wheel.read_bytes(), count()

    class Handler(QuietHandler):
        def do_GET(self):
            asked = self.headers.get("Range")
            span = asked and map(int, asked[6:].split("-"))
            self.answer(*(answer(next(numbers), data, *span) if span else whole(data)))

    with serving(Handler) as url:
        result = repackage(f"{url}/{wheel.name}", wheel.parent / "out", expect=expect)
    return result, urlsplit(url).netloc


HANDLED = {
    "shortened": lambda n, data, a, b: part(data, a, min(b, a + 300_000)),
    "a 200 at first": lambda n, data, a, b: part(data, a, b) if n else whole(data),
    "a stray 200": lambda n, data, a, b: whole(data) if n == 2 else part(data, a, b),
    "no size": lambda n, data, a, b: part(data, a, b, "*"),
    "no size later": lambda n, data, a, b: part(data, a, b, n and "*"),
    "more than the first byte": lambda n, data, a, b: part(data, a, b or 99),
    "a weak tag later": lambda n, data, a, b: part(data, a, b, ETag='W/"1"' if n else '"1"'),
}


@pytest.mark.parametrize("server", HANDLED)
def test_the_fix_is_the_same(wheel, tmp_path, server):
    expected = repackage(wheel, tmp_path / "expected")["sha256"]
    assert fix_from(wheel, HANDLED[server])[0]["sha256"] == expected


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda n, data, a, b: whole(data) if n else part(data, a, b), "HTTP 200 with no range"),
        (lambda n, data, a, b: part(data, 0, b - a), "HTTP 206 with the range 'bytes 0-"),
    ],
)
def test_a_server_that_keeps_answering_wrongly_is_named(wheel, answer, said):
    result, host = fix_from(wheel, answer, expect=8)
    assert f"The server of http://{host}/" in result.stderr
    assert said in result.stderr


@pytest.mark.parametrize(
    "later",
    [
        lambda data, a, b: part(data, a, b, ETag='"2"'),
        lambda data, a, b: part(data + b"x", a, b),
        lambda data, a, b: whole(data, '"2"'),
    ],
)
def test_a_file_that_does_change_is_a_conflict(wheel, later):
    result, _ = fix_from(wheel, lambda n, *asked: (later if n else part)(*asked), expect=5)
    assert "changed while it was being read" in result.stderr

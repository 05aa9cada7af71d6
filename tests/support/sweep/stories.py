"""What the sweep disturbs: a small release, and a command that changes it."""

import random
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

from tests.support.libraries import broken_torch_files
from tests.support.own_index import Upstream, file_of
from tests.support.release import STORES, metadata_of
from tests.support.wheels import File, sha256, torch_name, wheel_bytes


@dataclass(frozen=True)
class Story:
    command: tuple[str, ...]
    variants: tuple[str, ...] = ("rocm7.2",)
    filler: int = 0
    """The size of one more member in each wheel."""
    indexer: bool = True
    """Whether the site has PyTorch's indexer."""
    is_damaged: bool = False
    """Whether a link has a wrong hash, a sidecar is wrong, and the mirror lacks the wheel."""
    key: str = ""
    """A key of the site file that is true for the test channel."""
    more: str = ""
    """One more wheel: an `older` release, or one that was `copied in` and has no link."""
    not_put_back: str = "$^"
    """A pattern for the `store key` of files that even an undisturbed rollback leaves changed."""


_TORCH = ("--package", "torch==2.13.0")
_WITHDRAW = ("withdraw", *_TORCH, "--channel", "test", "--reason", "broken")
STORIES = {
    "repackage": Story(("repackage",)),
    "recorded": Story(("repackage",), indexer=False, key="provenance"),
    # One part is copied, and one is uploaded.
    "two parts": Story(("repackage",), filler=8 << 20),
    # A stop can come between them.
    "two wheels": Story(("repackage",), variants=("rocm7.1", "rocm7.2")),
    "promote": Story(("promote", *_TORCH, "--from", "test", "--to", "release")),
    "yank": Story(_WITHDRAW, indexer=False),  # PyTorch's would erase the yank.
    "remove": Story((*_WITHDRAW, "--remove")),
    # The sweep fills in DIST and UPSTREAM.
    "publish": Story(("publish", "DIST")),
    "links": Story(
        ("publish", "--from-index", "UPSTREAM", "--package", "lib", "--links-only"), indexer=False
    ),
    "retire": Story(("withdraw", "--keep-last", "1", "--remove"), more="older"),
    "index": Story(
        ("index", "--channel", "test", "--no-cache"),
        indexer=False,
        key="generate",
        more="copied in",
    ),
    # A mirror that was filled stays so.
    "check": Story(
        ("check", "--channel", "test", "--fix"), is_damaged=True, not_put_back=r"r2 .*\.whl$"
    ),
}


@cache
def files_of(story):
    """By store and key, with pages as manage_v2 writes them."""
    filler = {"torch/big": File(random.Random(0).randbytes(story.filler), stored=True)}
    files, links = {}, {}
    names = [(variant, torch_name(variant)) for variant in story.variants]
    for variant, name in [("rocm7.2", torch_name(version="2.12.0"))] * bool(story.more) + names:
        key = f"whl/test/{variant}/{name}"
        wheel = files[key] = wheel_bytes(name, broken_torch_files() | filler)
        if story.more == "copied in" and "2.12.0" in name:
            continue
        metadata = files[f"{key}.metadata"] = metadata_of(wheel)
        value = f'"sha256={sha256(metadata)}"'
        link = (
            f'    <a href="/{quote(key)}#sha256={sha256(wheel)}" data-dist-info-metadata={value} '
            f"data-core-metadata={value}>{name}</a><br/>\n"
        )
        for folder in (f"whl/test/{variant}", "whl/test"):
            links.setdefault(f"{folder}/torch/index.html", []).append(link)
    for key, lines in links.items():
        files[key] = (
            "<!DOCTYPE html>\n<html>\n  <body>\n    <h1>Links for torch</h1>\n"
            f"{''.join(lines)}  </body>\n</html>\n"
        ).encode()
    stored = {(store, key): data for store in STORES for key, data in files.items()}
    if story.is_damaged:
        page = "whl/test/torch/index.html"
        stored["s3", page] = files[page].replace(sha256(wheel).encode(), b"0" * 64)
        stored["s3", f"whl/test/{variant}/{name}.metadata"] += b"Summary: stale\n"
        del stored["r2", f"whl/test/{variant}/{name}"]
    return stored


@contextmanager
def sources(folder):
    """Yields what stands for DIST and UPSTREAM."""
    name = torch_name(version="2.14.0")
    (folder / name).write_bytes(wheel_bytes(name, broken_torch_files()))
    with Upstream() as upstream:
        upstream.add(file_of("lib 1.0"))
        yield {"DIST": str(folder), "UPSTREAM": upstream.index}

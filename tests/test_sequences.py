"""Generated sites, and all that happens to a release there. After each exit status 0, pip and uv
get what the command said they would. `WHEELMEND_SEQUENCES=N` plays N seeds on each kind of store.
"""

import os

import pytest

from tests.support.generated.known import KNOWN, MENDED
from tests.support.generated.play import Broken
from tests.support.generated.stories import Story, play_past

MANY = int(os.environ.get("WHEELMEND_SEQUENCES", "0"))


def sample(count):
    """Of the first hundred seeds, each next one has the most oddities that the others lack."""
    layouts = {seed: Story.drawn(seed, KNOWN).layout for seed in range(100)}
    unseen = {seed: set(it.oddities.items()) for seed, it in layouts.items() if it.is_described}
    for _ in range(count):
        yield (best := max(unseen, key=lambda seed: len(unseen[seed])))
        unseen = {seed: each - unseen[best] for seed, each in unseen.items() if seed != best}


def assert_sound(story, folder, server=None):
    runs = play_past(KNOWN, story, folder, server).runs
    print(f"{len(runs)} of {len(story.steps)} steps made a run.")
    assert runs or not story.layout.is_described


@pytest.mark.parametrize("seed", range(MANY) or list(sample(2)))
def test_in_folders(seed, tmp_path):
    assert_sound(Story.drawn(seed, KNOWN), tmp_path)


@pytest.mark.minio
@pytest.mark.parametrize("seed", range(MANY) or [0])
def test_in_buckets(seed, tmp_path, server):
    assert_sound(Story.drawn(seed, KNOWN, bucket=True), tmp_path, server)


@pytest.mark.parametrize("story", MENDED, ids=repr)
def test_a_fault_stays_mended(story, tmp_path):
    assert not story.failure(tmp_path, judged=len(story.steps) - 1)


@pytest.mark.xfail(strict=True, raises=Broken, reason="a known fault")
@pytest.mark.parametrize("known", KNOWN, ids=lambda known: f"{known.way}: {known.story}")
def test_a_known_fault_is_mended(known, tmp_path):
    if failure := known.story.failure(tmp_path, judged=len(known.story.steps) - 1):
        assert (failure.broken.way, failure.story.steps) == (known.way, known.story.steps)
        raise failure.broken

"""The generated sequences can fail: the crawler sees planted faults, and a failure is shrunk."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.generated import known
from tests.support.generated.layout import Layout
from tests.support.generated.play import Play
from tests.support.generated.steps import Fix, Look, Promote, Reindex, Remove, Yank
from tests.support.generated.stories import Known, Story, play_past

WHEEL = "test/files/demo_pkg-1.1-py3-none-any.whl"
RICH = Layout(mirror=True, encoding="both", lists=True, sidecars=True, attested=True, prefix=True)


def on_links(**changes):
    return lambda play: play.owner.edit(
        "test", lambda links: [replace(each, **changes) for each in links]
    )


def in_stores(act):
    return lambda play: [act(store) for store in play.site.stores]


def yank_in(**where):
    def yanked(links):
        return [replace(each, yanked="") for each in links]

    return lambda play: play.owner.edit("test", yanked, **where)


def without_a_version(store):
    key = "test/demo-pkg/index.v1_json"
    store.put(key, store.get(key).replace(b'"1.0",', b""))


FAULTS = {
    "dead link": in_stores(lambda store: store.delete(WHEEL)),
    "wrong sidecar": in_stores(lambda store: store.delete(f"{WHEEL}.metadata")),
    "wrong list of projects": in_stores(lambda store: store.put("test/index.html", b"<p>")),
    "version not listed": in_stores(without_a_version),
    "wrong hash": on_links(sha256="0" * 64),
    "wrong size": on_links(size=1),
    "void attestation": on_links(provenance="https://example.org/another"),
    "listed twice": lambda play: play.owner.edit("test", lambda links: links * 2),
    "encodings disagree": yank_in(encodings=["json"]),
    "stores disagree": lambda play: play.site.stores[1].delete(WHEEL),
}


@pytest.mark.parametrize("way", FAULTS)
def test_the_crawler_sees_a_planted_fault_and_no_other(way, tmp_path):
    with Play(RICH, tmp_path) as play:
        FAULTS[way](play)
        assert {each for each, _ in play.site.crawl().faults} == {way}


def test_the_cache_is_stale_until_the_very_url_is_purged(tmp_path):
    with Play(Layout(cache="unnamed"), tmp_path) as play:
        site, page = play.site, "test/demo-pkg/index.html"
        site.stores[0].put(page, site.stores[0].get(page).replace(b"<a ", b"<a data-yanked "))
        site.cache.purge([f"{site.url}/{page}"])
        assert {way for way, _ in site.crawl().faults} == {"stale cache"}
        site.cache.purge([f"{site.url}/test/demo-pkg/"])
        assert not site.crawl().faults


def test_the_crawler_loads_none_of_wheelmend():
    code = "import sys, tests.support.generated.crawler; sys.exit('wheelmend' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1]).returncode == 0
    )


def test_a_failure_is_shrunk_to_a_line_that_can_be_pasted(tmp_path, monkeypatch):
    monkeypatch.setattr("wheelmend.index.purge._paths_of", lambda key: {key})  # Not `demo-pkg/`.
    layout = Layout(cache="named", variants="labelled", odd_markup=True)
    story = Story(layout, Look(), Reindex(), Yank(manner="in steps", version="1.0"), Fix())

    with pytest.raises(AssertionError, match="stale cache") as raised:
        play_past([], story, tmp_path)

    line = next(each for each in str(raised.value).splitlines() if "Known(" in each).strip()
    assert line == 'Known("stale cache", Story(Layout(cache="named"), Yank(manner="in steps"))),'
    [pasted] = eval(line, vars(known))
    assert pasted.explains(pasted.story.failure(tmp_path))


def test_a_sound_step_must_not_be_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("wheelmend.operations.withdraw.MAX_REASON", 1)
    unsound = Story(Layout(), Remove(version="1.2"))
    assert unsound.failure(tmp_path) is None
    assert Story(Layout(), Remove()).failure(tmp_path).broken.way == "refused"

    excuse = Known("refused", Story(Layout(), Remove()))
    assert play_past([excuse], Story(Layout(), Remove(), Promote()), tmp_path).runs == [Promote()]
    with pytest.raises(AssertionError, match="refused"):
        play_past([excuse], Story(Layout(), Yank()), tmp_path)

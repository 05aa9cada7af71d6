"""`withdraw`, judged by what pip and uv install afterwards."""

import pytest

from tests.support.programs import install
from tests.support.two_channels import STORES, TwoChannels

CORE = "stable/cpu/core-2.0+cpu-py3-none-any.whl"
PAGE = "stable/cpu/core/index.html"
REASON = 'Breaks <b>"x" & y</b>, déjà vu'
WITHDRAW = ("withdraw", "--channel", "stable", "--reason", REASON)
YANK = (*WITHDRAW, "--package", "core==2.0")
REMOVE = (*YANK, "--remove", "--overwrite-release")


@pytest.fixture
def site(tmp_path):
    with TwoChannels(tmp_path) as made:
        made.publish("stable/cpu/core-1.0+cpu-py3-none-any.whl")
        made.publish("stable/cpu/core-1.5+cpu-py3-none-any.whl", attributes=' data-yanked="bad"')
        made.publish(
            CORE, metadata="Requires-Python: >=3\n", attributes=' data-requires-python="&gt;=3"'
        )
        made.publish("stable/cpu/core-2.1rc1+cpu-py3-none-any.whl")
        made.publish("stable/cu130/core-2.0+cu130-py3-none-any.whl")
        for version, needs in (("0.4", "core>=1"), ("0.5", "core==2.0")):
            key = f"stable/cpu/vision-{version}-py3-none-any.whl"
            made.publish(key, metadata=f"Requires-Dist: {needs}\n")
        yield made


def with_sidecars(site):
    site("refresh", "--channel", "stable", "--package", "core==2.0")
    return site.files()


def statuses(result):
    return [wheel["status"] for wheel in result.json["wheels"]]


def assert_fallout(result):
    fallbacks = {each["variant"]: each["version"] for each in result.json["fallbacks"]}
    assert fallbacks == {"cpu": "1.0+cpu", "cu130": None}
    pin = {"filename": "vision-0.5-py3-none-any.whl", "variant": "cpu", "requirement": "core==2.0"}
    assert result.json["dependents"] == [pin]


def test_a_yank_and_its_rollback(site, tmp_path):
    before = with_sidecars(site)
    assert_fallout(site(*YANK, "--dry-run"))
    assert site.files() == before

    done = site(*YANK)
    assert statuses(done) == ["fixed", "fixed"]
    assert_fallout(done)
    assert site.get(PAGE, "mirror") == site.get(PAGE)
    assert site.installed("stable/cpu", "core") == {"core-1.0+cpu"}
    pinned = install("pip", tmp_path / "pin", "--index-url", f"{site.url}/stable/cpu", "core==2.0")
    assert REASON in pinned.stderr
    assert statuses(site(*YANK)) == ["already-fixed"] * 2

    yanked, undone = site.files(), site("rollback", done.json["run"])
    assert site.installed("stable/cpu", "core") == {"core-2.0+cpu"}
    assert statuses(site("rollback", done.json["run"])) == ["already-fixed"] * 2
    site("refresh", "--run", done.json["run"])
    assert site.files() == before
    site("rollback", undone.json["run"])
    assert site.files() == yanked


def test_yanks_are_undone_in_order(site):
    before = with_sidecars(site)
    first, yanked = site(*YANK).json["run"], site.files()
    second = site(*YANK, "--reason", "Another reason").json["run"]
    assert "Roll back the later run first" in site("rollback", first, expect=5).stderr
    site("rollback", second)
    assert site.files() == yanked
    site("rollback", first)
    assert site.files() == before


def test_a_removal_and_its_rollback(site):
    before, page = with_sidecars(site), site.get(PAGE)
    done = site(*REMOVE)
    assert_fallout(done)
    assert not [key for key in site.files() if "core-2.0" in key or "cu130" in key]
    assert site.installed("stable/cpu", "core") == {"core-1.0+cpu"}
    assert site.installed("stable/cpu", "vision==0.5") is None
    assert statuses(site(*REMOVE)) == ["already-fixed"] * 2

    site("rollback", done.json["run"])
    after = site.files()
    assert after.keys() == before.keys()
    assert all(after[key] == before[key] for key in before if not key.endswith(".html"))
    assert [site.get(PAGE, store) for store in STORES] == [page, page]
    assert site.installed("stable/cpu", "vision==0.5") == {"vision-0.5", "core-2.0+cpu"}
    assert site.installed("stable/cu130", "core") == {"core-2.0+cu130"}


def test_a_wheel_that_does_not_match_its_hash_can_be_removed(site):
    site.put(CORE, b"not the published bytes")
    site(*REMOVE, "--variant", "cpu")
    assert not [key for key in site.files() if CORE in key]


@pytest.mark.parametrize("command", [YANK, REMOVE])
def test_a_saved_run_changes_nothing_until_commit(site, command):
    before, run = site.files(), site(*command, "--save").json["run"]
    site("stage", "--run", run)
    assert site.files() == before
    assert statuses(site("commit", "--run", run)) == ["fixed", "fixed"]
    assert site.installed("stable/cpu", "core") == {"core-1.0+cpu"}


def test_a_reissue_is_withdrawn_by_itself(site):
    reissue = "core-2.0+cpu-1-py3-none-any.whl"
    site.publish(f"stable/cpu/{reissue}", {"reissued.py": ""})
    [fallback] = site(*WITHDRAW, "--wheel", reissue).json["fallbacks"]
    assert fallback["version"] == "2.0+cpu"
    assert site.installed("stable/cpu", "core") == {"core-2.0+cpu"}
    assert not list(site.root.glob("tmp*/reissued.py"))


@pytest.mark.parametrize(("version", "is_warned_of"), [("2.0", True), ("1.2", False)])
def test_installers_may_fall_back_to_an_sdist(site, version, is_warned_of):
    sdist = f"core-{version}.tar.gz"
    site.put(PAGE, site.get(PAGE) + f'<a href="../{sdist}">{sdist}</a>'.encode())
    planned = site(*YANK, "--variant", "cpu", "--dry-run")
    assert [each["version"] for each in planned.json["fallbacks"]] == [version]
    assert (f"{sdist} is not withdrawn" in planned.stderr) == is_warned_of


def test_check_lists_a_yanked_wheel_again_with_its_yank(site):
    site(*YANK)
    [line] = (each for each in site.get(PAGE).splitlines() if b"core-2.0" in each)
    site.publish("stable/cpu/core-2.0+cpu-py2-none-any.whl")
    site.put(PAGE, site.get(PAGE).replace(line, b""), ["main"])
    site("check", "--channel", "stable", "--package", "core", "--fix")
    assert site.get(PAGE).count(b"data-yanked") == site.get(PAGE, "mirror").count(b"data-yanked")


def test_check_does_not_bring_a_yanked_version_back_with_an_unlisted_wheel(site):
    page = site.get(PAGE)
    site.publish("stable/cpu/core-2.0+cpu-py2.py3-none-any.whl")
    site.put(PAGE, page)
    site(*YANK)
    site("check", "--channel", "stable", "--package", "core", "--fix")
    assert site.installed("stable/cpu", "core") == {"core-1.0+cpu"}


def test_promoting_a_yanked_wheel_again_says_that_it_stays_yanked(site):
    site.put(CORE.replace("stable", "test"), site.get(CORE))
    site(*YANK)
    again = site("promote", "--from", "test", "--to", "stable", "--package", "core==2.0")
    assert f"{CORE} is yanked, and stays so" in again.stderr


@pytest.mark.parametrize(
    ("setting", "command", "words"),
    [
        ("", (*YANK, "--remove"), "--overwrite-release, or leave --remove out"),
        ('indexer = "manage_v2"', YANK, "indexer (manage_v2) erases yanks"),
        ("erases-yanks = true", YANK, "erases yanks"),
        ("", (*YANK, "--reason", " \n"), "The reason must be"),
        ('[defaults]\npackage = "core"\nversion = "2.0"', WITHDRAW, "no default project"),
    ],
)
def test_refusals(site, setting, command, words):
    site.configure(setting)
    before = site.files()
    assert words in site(*command, expect=2).stderr
    assert site.files() == before

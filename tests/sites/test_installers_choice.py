"""A command succeeds only if pip and uv get what it said, and warns if only some users do."""

import platform
import sys

import pytest

from tests.support.programs import INSTALLERS, wheelmend
from tests.support.sites import MINIMAL, NAME, PAGE, demo_wheel, link_to, page_of, publish
from tests.support.wheels import contents

REISSUE = NAME.replace("-py3", "-1-py3")
HERE = "{}.{}".format(*sys.version_info)
NEXT = f"3.{sys.version_info.minor + 1}"


def seen(site):
    return [site.installed(each) for each in INSTALLERS]


def set_python(site, specifier):
    fix = f'kind = "edit-metadata"\nfield = "Requires-Python"\nset = {specifier}'
    site.recipe.write_text(f'name = "x"\n[[fix]]\n{fix}\n')


@pytest.mark.parametrize("flags", [[], ["--build-tag", "1"]])
def test_requires_python_follows_metadata_and_its_rollback(site, flags):
    attribute = f' data-requires-python="&gt;= {NEXT}"'
    publish(site, (NAME, demo_wheel(python=f">={NEXT}"), attribute))
    before = site.files()
    assert site.installed("uv") is None
    set_python(site, f'">={HERE}"')
    run = site.fix(*flags).json["run"]
    assert seen(site) == ["broken", "broken"]
    site.run("rollback", run)
    assert site.files() == before


def test_a_dropped_requires_python_leaves_the_link_and_comes_back(site):
    publish(site, (NAME, demo_wheel(), ' data-requires-python="&gt;=3.9"'))
    before = site.files()
    set_python(site, "[]")
    run = site.fix().json["run"]
    assert b"requires-python" not in site.get(PAGE)
    site.run("rollback", run)
    assert site.files() == before


def test_a_reissue_keeps_the_yank_and_the_python_of_its_original(site):
    attributes = ' data-requires-python="&gt;=3.9" data-yanked="a &amp; b"'
    older = NAME.replace("1.0", "0.9")
    publish(site, (older, demo_wheel(older, "older"), ""), (NAME, demo_wheel(), attributes))
    site.fix("--build-tag", "1")
    assert link_to(REISSUE, site.get(f"files/{REISSUE}"), attributes).encode() in site.get(PAGE)
    assert [site.installed(each, "demo-pkg") for each in INSTALLERS] == ["older", "older"]
    assert site.installed("uv") == "fixed"


@pytest.mark.parametrize(
    ("rebuilt", "result"), [("broken anew", "fixed anew"), ("fixed 2", "fixed 2")]
)
def test_a_rebuild_behind_a_stale_reissue_is_reissued(site, rebuilt, result):
    publish(site, NAME)
    site.fix("--build-tag", "1")
    publish(
        site, (NAME, demo_wheel(state=rebuilt), ""), (REISSUE, site.get(f"files/{REISSUE}"), "")
    )
    assert "is stale" in site.fix().stderr
    assert "--build-tag 2" in site.fix("--build-tag", "1", expect=5).stderr
    [wheel] = site.fix("--build-tag", "2").json["wheels"]
    assert (wheel["status"], wheel["renamed_from"]) == ("fixed", NAME)
    assert seen(site) == [result, result]
    again = site.fix("--build-tag", "2")
    assert (again.json["run"], "is stale" in again.stderr) == (None, False)


def test_an_outranked_wheel_is_refused_by_name_and_passed_over_by_version(site, tmp_path):
    publish(site, NAME, REISSUE)
    before = site.files()
    refusal = site.run("repackage", "--wheel", NAME, "--recipe", site.recipe, expect=2).stderr
    assert f"installers take {REISSUE}" in refusal
    assert "--build-tag 2" in refusal
    assert site.files() == before

    assert [each["filename"] for each in site.fix(command="status").json["wheels"]] == [REISSUE]
    site.fix("--output-dir", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == [REISSUE]
    assert [each["filename"] for each in site.fix().json["wheels"]] == [REISSUE]
    assert site.get(f"files/{NAME}") == demo_wheel()
    assert site.installed("uv") == "fixed"


@pytest.mark.parametrize(
    ("attribute", "by_uv"),
    [
        (f' data-requires-python="&gt;={NEXT}"', None),
        (' data-requires-python="&lt;3"', "broken"),
        (" data-yanked=''", "broken"),
    ],
)
def test_the_warning_names_uv_where_only_pip_skips_a_reissue(site, attribute, by_uv):
    original = NAME.replace("py3", f"cp{HERE.replace('.', '')}")
    publish(site, original, (original.replace("-cp", "-1-cp"), demo_wheel(), attribute))
    done = site.run("repackage", "--wheel", original, "--recipe", site.recipe)
    assert seen(site) == ["fixed", by_uv]
    assert "such as uv" in done.stderr


def test_a_better_tag_beats_a_build_tag_and_draws_a_warning(site):
    better = NAME.replace("any", f"manylinux_2_17_{platform.machine()}")
    publish(site, NAME, better)
    done = site.run("repackage", "--wheel", NAME, "--recipe", site.recipe, "--build-tag", "1")
    assert f"installers take {better} in place of {REISSUE} in some cases" in done.stderr
    assert seen(site) == ["broken", "broken"]
    assert "installers take" not in site.fix("--build-tag", "2").stderr.replace(": installers", "")
    assert site.installed("uv") == "fixed"


def test_a_manylinux_reissue_of_a_plain_linux_wheel_warns_of_the_newest_pip(site):
    publish(site, plain := NAME.replace("any", f"linux_{platform.machine()}"))
    retag = f'kind = "retag"\nplatform = ["manylinux_2_17_{platform.machine()}"]'
    site.recipe.write_text(f'name = "x"\n[[fix]]\n{retag}\n')
    warning = site.fix("--build-tag", "1").stderr
    assert f"installers take {plain} in place of" in warning
    assert "such as pip 26.3 or later" in warning


def test_verify_fails_once_a_run_is_outranked_and_its_rollback_only_warns(site):
    publish(site, NAME)
    run = site.fix().json["run"]
    publish(site, (NAME, site.get(f"files/{NAME}"), ""), REISSUE)
    assert f"installers take {REISSUE}" in site.run("verify", "--run", run, expect=6).stderr
    assert f"installers take {REISSUE}" in site.run("rollback", run).stderr
    assert site.get(f"files/{NAME}") == demo_wheel()


def test_a_wheel_that_no_page_lists_is_refused_where_no_indexer_will(site):
    site.config.write_text(f'{MINIMAL}wheels = "files"\n')
    publish(site, NAME)
    site.put(PAGE, page_of())
    assert "No page lists" in site.fix(expect=2).stderr


def test_a_dead_link_fails_the_check_after_the_others_are_fixed(site):
    publish(site, NAME, gone := NAME.replace("py3", "py2"))
    (site.root / "files" / gone).unlink()
    assert f"{gone}, which is gone" in site.fix(expect=6).stdout
    assert site.installed("uv") == "fixed"


def test_every_channels_page_that_links_to_a_wheel_follows_it(site):
    site.config.write_text(
        f'{MINIMAL}[channels.nightly]\npages = "nightly/{{project}}/index.html"\n'
    )
    publish(site, NAME)
    site.put("nightly/demo-pkg/index.html", site.get(PAGE))
    before = site.files()
    run = site.fix("--channel", "stable").json["run"]
    site.index = ["--index-url", f"{site.url}/nightly/"]
    assert site.installed("pip") == "fixed"
    site.run("rollback", run)
    assert site.files() == before


@pytest.mark.parametrize("setting", ["", 'promotes-to = "stable"'])
def test_a_copy_on_another_channel_draws_a_warning(site, setting):
    site.config.write_text(f'{MINIMAL}[channels.rc]\npages = "rc/index.html"\n{setting}\n')
    publish(site, NAME)
    site.put(f"rc/{NAME}", demo_wheel())
    site.put("rc/index.html", page_of(link_to(NAME, demo_wheel(), folder="")))
    assert "does not reach the rc channel's 1 copy" in site.fix("--channel", "stable").stderr


def test_a_relabel_to_an_equal_version_keeps_the_file_name(site):
    name = NAME.replace("1.0", "1.0+cu11torch2.5cxx11abiFALSE")
    publish(site, (name, demo_wheel(), ""))
    site.recipe.write_text(
        'name = "x"\n[[fix]]\nkind = "relabel"\nlocal = "cu11torch2.5cxx11abiFALSE"\n'
    )
    [wheel] = site.fix().json["wheels"]
    assert (wheel["filename"], wheel["status"]) == (name, "fixed")
    assert not any("-1.0.dist-info" in path for path in contents(site.get(wheel["key"])))
    assert seen(site) == ["broken", "broken"]


def test_a_runs_state_and_report_say_what_is_true_now(site):
    other = NAME.replace("py3", "py2")
    publish(site, NAME, other)

    def state(run):
        runs = wheelmend("runs", "--config", site.config, "--json").json["runs"]
        return next(each["state"] for each in runs if each["id"] == run)

    run = site.fix().json["run"]
    site.run("rollback", run, "--wheel", NAME)
    assert state(run) == "committed"
    undo = site.run("rollback", run, "--wheel", other).json["run"]
    assert state(run) == "rolled-back"
    for wheel in site.run("refresh", "--run", run).json["wheels"]:
        assert (wheel["status"], wheel["stores"]) == ("would-fix", {"main": "rolled back"})
    redo = site.run("rollback", undo).json["run"]
    assert [state(each) for each in (run, undo, redo)] == ["committed", "rolled-back", "committed"]
    site.run("rollback", redo)
    assert [state(each) for each in (run, undo, redo)] == [
        "rolled-back",
        "committed",
        "rolled-back",
    ]

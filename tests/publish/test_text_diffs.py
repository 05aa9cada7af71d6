"""Plans and dry runs show a reviewer what changes in the text."""

import pytest

from tests.support.github_step import run_step
from tests.support.programs import repackage
from tests.support.wheels import build_wheel, torch_name

RECIPE = 'name = "a"\n[[fix]]\nkind = "add-requirement"\nrequirement = "six"\n'
METADATA = "torch-2.13.0+rocm7.2.dist-info/METADATA"
ADDED = "\n+Requires-Dist: six\n"


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "a.toml").write_text(RECIPE)
    return tmp_path / "a.toml"


@pytest.mark.parametrize("command", [["plan"], ["plan", "--save"], ["repackage", "--dry-run"]])
def test_the_json_has_each_wheels_diffs(release, mend, recipe, command):
    release.publish_broken()
    [wheel] = mend(*command, "--recipe", recipe).json["wheels"]
    [diff] = wheel["diffs"]
    assert (diff["path"], diff["diff"].endswith(ADDED)) == (METADATA, True)


def test_log_and_summary_show_a_shared_diff_once_and_as_text(release, recipe, tmp_path):
    release.publish_broken(pythons=("cp312-cp312", "cp314-cp314"))
    recipe.write_text(RECIPE + '[[fix]]\nkind = "add-file"\npath = "N"\nsource = "N"\n')
    (tmp_path / "N").write_text("```\n\x1b[2J\n")
    site = {"bucket": release.buckets["s3"], "public-url": release.public_url}
    plan = run_step(tmp_path, {"command": "plan", "recipe": str(recipe)} | site, 0)
    assert plan.summary.count(ADDED) == plan.log.count(ADDED) == 1
    assert f"{METADATA} in all 2 wheels:" in plan.log
    assert "+```\n+\\x1b[2J\n````\n" in plan.summary


def test_a_local_dry_run_has_them_and_a_real_run_does_not(recipe, tmp_path):
    wheel, out = build_wheel(tmp_path, torch_name(), {}), tmp_path / "out"
    [diff] = repackage(wheel, out, "--recipe", recipe, "--dry-run")["diffs"]
    assert diff["diff"].endswith(ADDED)
    assert repackage(wheel, out, "--recipe", recipe)["diffs"] == []

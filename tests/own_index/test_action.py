"""The example callers' steps, run as the action."""

import yaml

from tests.support.github_step import ROOT, run_step
from tests.support.own_index import CHANNEL, OwnIndex, file_of


def run_example(name, folder):
    [job] = yaml.safe_load((ROOT / "examples/github" / name).read_text())["jobs"].values()
    ours = [each["with"] for each in job["steps"] if each.get("uses", "").startswith("OWNER/")]
    first, *_ = (run_step(folder, inputs) for inputs in ours)
    return first


def test_a_build_is_published_and_old_ones_are_retired(tmp_path):
    nightly = CHANNEL.format(name="nightly", wheels="packages", root="simple")
    with OwnIndex(tmp_path, nightly) as site:
        site.config = site.config.rename(tmp_path / "wheelmend.toml")
        site.copy_in(*(file_of(f"lib 1.{n}") for n in range(11)), days_old=90)
        site.run("index")
        site.dist(file_of("lib 2.0")).rename(tmp_path / "dist")
        assert run_example("publish-wheels.yml", tmp_path).outputs["state"] == "committed"
        assert "prune" in run_example("retire-wheels.yml", tmp_path).summary
        assert site.versions("lib")[0] == "1.2"
        inputs = {"command": "withdraw", "config": site.config, "package": "lib >=1, <1.5"}
        run_step(tmp_path, inputs | {"remove": "true"})
        assert site.versions("lib")[0] == "1.5"
        assert site.gets("lib") == {"lib-2.0"}

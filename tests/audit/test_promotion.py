"""`promote --audit` compares a release's modules with those of the one before."""

import pytest

from tests.support.two_channels import TwoChannels


@pytest.fixture
def site(tmp_path):
    with TwoChannels(tmp_path) as site:
        yield site


def test_lost_modules_are_named_against_the_release_before_on_the_target(site):
    def publish(channel, version, count):
        files = {f"demo/m{n}.py": "" for n in range(count)}
        site.publish(f"{channel}/cpu/demo-{version}-py3-none-any.whl", files=files)

    publish("stable", "0.9", 2)
    publish("stable", "1.0", 10)
    publish("stable", "3.0", 2)
    publish("test", "1.5", 2)
    publish("test", "2.0", 2)
    command = ("promote", "--from", "test", "--to", "stable", "--package", "demo==2.0", "--dry-run")

    assert "lacks 8 of the 10 modules of demo-1.0-" in site(*command, "--audit").stderr
    for flags in ((), ("--audit", "--like", "0.9"), ("--audit", "--waive", "modules-lost")):
        assert "lacks 8" not in site(*command, *flags).stderr

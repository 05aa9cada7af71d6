"""Odd but ordinary indexes, on which `check` and the gate must still agree with installers."""

import sys

import pytest

from tests.support.requiring import HERE, PROMOTE, Site
from tests.support.sites import page_of

WITHDRAW = ("withdraw", "--channel", "test", "--reason", "bad")


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as made:
        yield made


@pytest.mark.parametrize(
    "app",
    [
        {"tags": f"{HERE}-{HERE}-linux_x86_64"},
        {"python": f">=3.{sys.version_info.minor + 1}"},
        {"python": "<3.10"},
        {"tags": "cp38-abi3-manylinux_2_41_x86_64", "python": ">=3.14"},
    ],
    ids=str,
)
def test_a_wheel_is_resolved_on_a_machine_that_it_is_for(site, app):
    site.add("lib 1.0")
    site.add("app 1.0", "lib>=2", **app)
    assert "lib>=2" in site.findings(expect=4)[0][1]
    site.add("lib 2.0")
    assert not site.findings()
    assert "resolved" not in site.unseen()


EXTRA = 'Provides-Extra: x\nRequires-Dist: lib>=2; extra == "x"\n'
USERS = {
    "through an extra": lambda site: (
        site.publish("test/cpu/mid-1.0-py3-none-any.whl", metadata=EXTRA),
        site.add("app 1.0", "mid[x]"),
    ),
    "without its sibling's label": lambda site: (
        site.add("app 1.0", "lib>=2", tags="py3-none-macosx_11_0_arm64"),
        site.add("app 1.0+cpu", tags="py3-none-linux_x86_64"),
    ),
    "before a candidate": lambda site: (site.add("app 1.0", "lib>=2"), site.add("app 2.0rc1")),
    "of another variant": lambda site: (
        site.add("app 1.0", "lib>=2", on="test/xpu"),
        site.put(
            "test/xpu/lib/index.html",
            site.get("test/cpu/lib/index.html").replace(b'"../', b'"../../cpu/'),
        ),
    ),
}


@pytest.mark.parametrize("user", USERS)
def test_a_withdrawal_finds_a_user(site, user):
    site.add("lib 1.0")
    site.add("lib 2.0")
    USERS[user](site)
    assert not site.findings()
    warnings = site(*WITHDRAW, "--package", "lib==2.0", "--variant", "cpu", "--remove").stderr
    assert "warning: app 1.0 on" in warnings
    assert site.findings(expect=4)


def test_a_yanked_reissue_that_uv_still_takes_is_named(site):
    site.add("app 1.0")
    site.add("app 1.0 1")
    flags = ("--variant", "cpu", "--wheel", "app-1.0-1-py3-none-any.whl", "--dry-run")
    assert "uv still takes app-1.0-1-py3" in site(*WITHDRAW, *flags).stderr
    assert "uv still takes" not in site(*WITHDRAW, *flags, "--remove").stderr
    assert "uv still takes" not in site(*WITHDRAW, "--package", "app==1.0", "--dry-run").stderr


def test_the_gate_resolves_a_higher_build_that_the_target_has(site):
    site.add("app 1.0")
    site.add("app 1.0 1", "lib>=2", on="stable/cpu")
    site.add("lib 1.0", on="stable/cpu")
    assert "lib>=2" in site(*PROMOTE, "app==1.0", "--check", "--dry-run", expect=4).stderr


@pytest.mark.parametrize("flags", [(), ("--public-url", "none")], ids=" ".join)
def test_the_gate_sees_that_a_dependency_has_lost_its_sidecar(site, flags):
    site.add("app 1.0", "lib")
    site.add("lib 1.0", on="stable/cpu", attributes=' data-core-metadata="true"')
    refusal = site(*PROMOTE, "app==1.0", "--check", "--dry-run", *flags, expect=4).stderr
    assert "(app -> lib)" in refusal


def test_the_gate_accepts_a_page_that_the_promotion_gives_a_mirror(site):
    site.add("lib 1.0", on="stable/cpu")
    site.add("app 1.0", on="stable/cpu")
    (site.root / "mirror/stable/cpu/lib/index.html").unlink()
    site.add("lib 2.0")
    site.add("app 2.0", "lib")
    site(*PROMOTE, "app==2.0", "--package", "lib==2.0", "--check")
    assert b"lib-2.0" in site.get("stable/cpu/lib/index.html", "mirror")


def test_a_pinned_wheel_is_listed_again_with_the_yank_that_it_had(site):
    site.self_contained()
    site.add("lib 1.0")
    site.add("app 1.0", "lib==1.0")
    site.add("app 2.0")
    site(*WITHDRAW, "--package", "lib==1.0")
    site.put("test/cpu/lib/index.html", page_of())
    site.add("lib 2.0")
    assert site.findings("--no-cache", expect=4, check="dependency-unlisted")
    site("check", "--channel", "test", "--fix")
    [link] = [each for each in site.get("test/cpu/lib/index.html").split(b"<a") if b"1.0" in each]
    assert b'data-yanked="bad"' in link

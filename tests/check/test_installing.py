"""Will it install? `check` and the gate ask uv. pip and uv themselves judge their answers."""

import json
import os
import subprocess
from itertools import cycle

import pytest

from tests.support.requiring import HERE, LINUX, PROMOTE, Site
from tests.support.sites import page_of
from tests.support.web import QuietHandler, serve_folder, serving
from tests.support.wheels import File, wheel_bytes
from wheelmend.installers import uv
from wheelmend.store import http


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as made:
        yield made


def test_a_failure_names_the_chain_and_the_systems_once(site):
    for variant in ("cpu", "cu130"):
        on = f"test/{variant}"
        for tags in (f"{py}-{py}-{at}" for py in ("cp310", "cp311") for at in (LINUX, "win_amd64")):
            site.add("torch 2.0", "Jinja2", "filelock", tags=tags, on=on)
        site.add("filelock 3.0", on=on)
        site.add("jinja2 3.1", "MarkupSafe>=2", on=on)
        for platform in (LINUX, "win_amd64"):
            site.add("markupsafe 2.1", tags=f"cp310-cp310-{platform}", on=on)
    [(severity, message)] = site.findings("--package", "torch", expect=4)
    assert severity == "error"
    assert message.startswith(
        "torch 2.0 on cpu, cu130 does not install for Python 3.11 on manylinux_x86_64, win_amd64 "
        "(torch -> jinja2 -> markupsafe). Because markupsafe"
    )
    assert not site.findings("--package", "torch", "--waive", "requirement-unsatisfied:markupsafe")
    assert not site.findings("--package", "torch", "--no-resolve")
    assert "--no-resolve" in site.unseen()


def yanked(site, release):
    site.add(release, attributes=' data-yanked=""')


# What is planted beside `app 1.0`, what that requires, and what the failure says.
FAULTS = {
    "only a yanked file": (lambda s: yanked(s, "lib 1.0"), ["lib>=1"], "yanked"),
    "an upper bound": (lambda s: s.add("lib 1.0", python="<3.9"), ["lib"], "Python <3.9"),
    "a conflict": (
        lambda s: (s.add("lib 1.0"), s.add("lib 2.0"), s.add("mid 1.0", "lib<2")),
        ["mid", "lib>=2"],
        "app==1.0 depends on lib>=2",
    ),
    "an extra": (
        lambda s: (
            s.add("lib 1.0"),
            s.publish("test/cpu/mid-1.0-py3-none-any.whl", metadata=EXTRA),
        ),
        ["mid[fast]"],
        "lib>=2",
    ),
    "a label that PyPI can't have": (lambda s: None, ["lib==1.0+git1"], "lib was not found"),
}
EXTRA = 'Provides-Extra: fast\nRequires-Dist: lib>=2; extra == "fast"\n'


@pytest.mark.parametrize("fault", FAULTS)
def test_what_makes_an_installer_fail_is_an_error(site, fault):
    plant, requires, says = FAULTS[fault]
    plant(site)
    site.add("app 1.0", *requires)
    [(_, message)] = site.findings("--package", "app", expect=4)
    assert says in message
    assert "gap" not in message


def test_only_the_newest_release_or_a_named_one_is_resolved(site):
    site.add("lib 1.0")
    site.add("app 1.0", "lib>1")
    site.add("app 2.0", "lib")
    site.add("app 3.0", "lib>1", attributes=' data-yanked=""')
    assert not site.findings()
    assert len(site.findings("--package", "app==1.0", expect=4)) == 1
    site.add("app 4.0rc1", "lib>1")
    assert site.findings(expect=4)[0][1].startswith("app 4.0rc1")


@pytest.mark.parametrize("value", ["true", '["APP"]', '"other, app"'])
def test_a_missing_project_is_left_to_pypi_unless_the_channel_is_self_contained(site, value):
    site.add("app 1.0", "NumPy>=1", 'colorama; sys_platform == "win32"', 'x; extra == "dev"')
    assert site.findings() == [("note", "leaves numpy to PyPI, for app")]
    assert site.installed("test/cpu", "app") is None
    site.self_contained(value)
    assert "(app -> numpy)" in site.findings(expect=4)[0][1]


def test_a_variant_that_lacks_what_its_sibling_has_is_named(site):
    for variant in ("cpu", "cu130"):
        site.add("app 1.0", "a", "b", on=f"test/{variant}")
    site.add("a 1.0")
    site.add("b 1.0")
    lacks = "app 1.0 on cu130 needs a, b, which its index lacks, although the variant cpu has that"
    assert site.findings() == [("warning", lacks)]


def test_a_page_that_the_list_names_or_another_store_has_must_be_there(site):
    site.add("app 1.0", "finder", "elsewhere")
    site.put("test/cpu/index.html", page_of('<a href="app/">app</a>', '<a href="finder/">f</a>'))
    assert "its list of projects names" in site.findings(expect=4)[0][1]
    site.add("finder 1.0")
    link = '<a href="https://files.example.invalid/elsewhere-1.0.tar.gz">x</a>'
    site.put("test/cpu/elsewhere/index.html", page_of(link), ["main"])
    [(_, message)] = site.findings("--package", "app", expect=4, check="page-missing")
    assert "app 1.0 on cpu needs it" in message
    assert "elsewhere-1.0.tar.gz would have to be built" in site.unseen()


def test_what_uv_cannot_judge_is_not_seen(site):
    site.add("app 1.0", "lib @ http://127.0.0.1:9/lib-1.0-py3-none-any.whl", "far", "local")
    site.add("app 1.0", "far", tags="cp314-cp314t-linux_s390x")
    site.add("app 1.0", "far", tags=f"{HERE}-{HERE}-win_amd64")
    for name, url in (("far", "http://127.0.0.1:9"), ("local", f"file://{site.root}")):
        link = f'<a href="{url}/{name}-1.0-py3-none-any.whl">x</a>'
        site.put(f"test/cpu/{name}/index.html", page_of(link))
    site.self_contained()
    assert not site.findings()
    assert "127.0.0.1:9 can't be reached" in site.unseen()
    assert "Python 3.14t on manylinux_s390x" in site.unseen()
    site.add("app 2.0", "lib @ http://127.0.0.1:9/lib-1.0-py3-none-any.whl", "local")
    assert not site.findings()
    assert "app names lib by URL" in site.unseen()
    assert "is not HTTP or HTTPS" in site.unseen()


def test_links_off_the_site_are_followed_but_not_to_a_link_local_address(site, monkeypatch):
    name, asked = "far-1.0-py3-none-any.whl", []
    (folder := site.root / "far").mkdir()
    (folder / name).write_bytes(wheel_bytes(name, {}, metadata="Requires-Dist: lib>1\n"))
    site.add("lib 1.0")
    site.add("app 1.0", "far")

    class Redirect(QuietHandler):
        def do_GET(self):
            self.answer(302, headers={"Location": f"{target}{self.path}"})

    with serve_folder(folder, served=asked) as url, serving(Redirect) as first:
        site.put("test/cpu/far/index.html", page_of(f'<a href="{first}/{name}">x</a>'))
        target = url
        assert "(app -> far -> lib)" in site.findings(expect=4)[0][1]
        # The second address that is looked at stands in for one that no test may ask.
        looks = cycle([False, True])
        monkeypatch.setattr(http, "is_off_limits", lambda _: next(looks))
        asked.clear()
        assert not site.findings()
    assert not asked
    assert "can't be reached" in site.unseen()


@pytest.mark.parametrize("address", ["169.254.0.1", "fe80::1%eth0", "::ffff:169.254.0.1"])
def test_which_addresses_are_off_limits(address):
    assert http.is_off_limits(address)
    assert not http.is_off_limits("127.0.0.1")


def test_uv_gets_no_secret_and_no_configuration(site, monkeypatch):
    site.add("lib 1.0")
    site.add("app 1.0", "lib>1")
    (site.root / "uv.toml").write_text("not valid")
    monkeypatch.chdir(site.root)
    monkeypatch.setenv("UV_OFFLINE", "1")
    calls, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: calls.append((a, k)) or run(*a, **k))
    assert site.findings(expect=4)
    [call] = calls
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps(call)
    assert set(call[1]["env"]).isdisjoint(each for each in os.environ if each != "HOME")


@pytest.mark.parametrize("trouble", ["is slow", "is gone"])
def test_trouble_with_uv_holds_nothing_up(site, monkeypatch, trouble):
    site.add("lib 1.0")
    site.add("app 1.0", "lib")
    if trouble == "is slow":
        monkeypatch.setattr(uv, "SECONDS_A_CALL", 0.001)
    else:
        monkeypatch.setattr("uv.find_uv_bin", lambda: str(site.root / "nowhere"))
    assert "Not seen: Not all of app 1.0" in site(*PROMOTE, "app==1.0", "--check").stderr
    withdrawn = site("withdraw", "--channel", "test", "--package", "lib==1.0", "--reason", "bad")
    assert "Not seen" in withdrawn.stderr
    assert site.installed("test/cpu", "app") is None


def test_a_promotion_is_resolved_against_the_pages_as_they_would_be(site):
    site.add("lib 1.0", on="stable/cpu")
    site.add("lib 2.0")
    site.add("mid 1.0", "lib>=2")
    site.add("app 1.0", "mid")
    before, chain = site.files(), "(app -> mid -> lib)"
    assert "although the test channel has that" in site(*PROMOTE, "app==1.0", "--dry-run").stderr
    assert chain in site(*PROMOTE, "app==1.0", "mid==1.0", "--dry-run").stderr
    assert chain in site(*PROMOTE, "app==1.0", "mid==1.0", "--check", expect=4).stderr
    assert site.files() == before
    waived = ("--check", "--waive", "requirement-unsatisfied:lib", "--dry-run")
    assert chain not in site(*PROMOTE, "app==1.0", "mid==1.0", *waived).stderr
    site(*PROMOTE, "app==1.0", "mid==1.0", "lib==2.0", "--check")
    assert site.installed("stable/cpu", "app") == {"app-1.0", "mid-1.0", "lib-2.0"}


def test_the_gate_sees_a_dependency_whose_link_is_dead(site):
    site.add("lib 1.0", on="stable/cpu")
    (site.root / "main/stable/cpu/lib-1.0-py3-none-any.whl").unlink()
    site.add("app 1.0", "lib")
    error = site(*PROMOTE, "app==1.0", "--check", expect=4).stderr
    assert "(app -> lib). The wheel of lib 1.0 is not at stable/cpu/" in error


@pytest.mark.parametrize("flags", [(), ("--remove",)])
def test_a_withdrawal_warns_of_what_would_no_longer_install(site, flags):
    site.add("lib 1.0")
    site.add("lib 2.0")
    site.add("mid 1.0", "lib>=2")
    site.add("app 1.0", "mid")
    site.add("easy 1.0", "lib")
    site.self_contained()
    command = ("withdraw", "--channel", "test", "--package", "lib==2.0", "--reason", "bad")
    warnings = site(*command, *flags).stderr
    assert "app 1.0 on cpu does not install" in warnings
    assert "easy" not in warnings
    assert site.installed("test/cpu", "app") is None


def fix(site, kind, requirement, *flags):
    text = f'name = "r"\n[[fix]]\nkind = "{kind}-requirement"\nrequirement = "{requirement}"\n'
    (recipe := site.root / "r.toml").write_text(text)
    selection = ("--channel", "test", "--package", "app==1.0", "--variant", "cpu")
    return site("repackage", *selection, "--recipe", recipe, *flags).stderr


def test_a_fix_of_requirements_is_resolved_and_warns_of_lock_files(site):
    site.add("lib 1.0")
    for platform in (LINUX, "win_amd64"):
        site.add("app 1.0", "lib<2", tags=f"py3-none-{platform}")
    assert "(app -> lib)" in fix(site, "add", "lib>1", "--dry-run")
    assert "lock" not in fix(site, "add", "lib>0", "--dry-run")
    assert "`uv lock`" in fix(site, "add", "lib>0", "--platform", "manylinux*", "--dry-run")
    assert "Yank the original, or" in fix(site, "remove", "lib<2", "--build-tag", "1")


def test_each_lost_variant_platform_and_python_is_named(site):
    for on in ("stable/cpu", "stable/cu130", "test/cpu", "test/cu130"):
        for tags in (f"{py}-{py}-{at}" for py in ("cp310", "cp311") for at in (LINUX, "win_amd64")):
            site.add("app 1.0", "a==1", "b", tags=tags, on=on)
    big = {"app/data": File(bytes(5000), stored=True)}
    site.add("app 2.0", "a==2", "c", tags="cp311-cp311-manylinux_2_28_x86_64", files=big)
    expected = {
        "variant-lost": ["app 2.0 has no wheel for the variant cu130"],
        "platform-lost": ["app 2.0 on cpu has no wheel for win_amd64"],
        "python-lost": ["app 2.0 on cpu has no wheel for Python 3.10 on manylinux_x86_64"],
        "requirements-changed": ["a==2 in place of a==1", "does not require b", "requires c"],
        "size-changed": ["1 of its wheels larger by more than half"],
    }
    warnings = site(*PROMOTE, "app==2.0", "--dry-run").stderr
    for check, sayings in expected.items():
        found = site.findings("--no-resolve", check=check)
        assert [severity for severity, _ in found] == ["warning"] * len(sayings)
        assert all(each in warnings and each in str(found) for each in sayings)

    assert "of platform-lost" in site(*PROMOTE, "app==2.0", "--check", expect=4).stderr
    narrowed = site(*PROMOTE, "app==2.0", "--check", "--variant", "cpu", "--platform", "many*")
    assert "no wheel for Python 3.10" in narrowed.stderr
    assert "cu130" not in narrowed.stderr


def test_like_names_the_release_to_compare_with(site):
    site.add("app 1.0", tags="py3-none-win_amd64")
    for version in ("1.0", "1.5", "2.0rc1", "2.0"):
        site.add(f"app {version}", tags=f"py3-none-{LINUX}")
    site.add("app 2.0rc1", tags="py3-none-win_arm64")
    assert not site.findings(check="")
    assert "win_amd64" in site.findings("--like", " v1.0.0", check="platform-lost")[0][1]
    site("check", "--channel", "test", "--like", "0.9", expect=3)
    site(*PROMOTE, "app==2.0", "--like", "1.0", expect=3)
    site(*PROMOTE, "app==2.0", "--like", "x", expect=2)


def test_a_pinned_wheel_that_is_stored_but_not_listed_is_listed_again(site):
    site.add("lib 2.0")
    site.put("test/cpu/lib-1.0-py3-none-any.whl", wheel_bytes("lib-1.0-py3-none-any.whl", {}))
    site.put("test/cpu/lib-0.9-py3-none-any.whl", wheel_bytes("lib-0.9-py3-none-any.whl", {}))
    site.add("app 1.0", "lib==1.0")
    site.add("app 2.0", "lib==2.0")
    assert not site.findings(check="dependency-unlisted")
    site.self_contained('"app"')
    assert "app 1.0 pins" in site.findings(expect=4, check="dependency-unlisted")[0][1]
    before, run = site.files(), site("check", "--channel", "test", "--fix").json["run"]
    assert site.installed("test/cpu", "app==1.0") == {"app-1.0", "lib-1.0"}
    assert site.installed("test/cpu", "lib==0.9") is None
    site("rollback", run)
    assert site.files() == before

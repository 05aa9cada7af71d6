"""What `check` covers: selections, releases, other sites, and the public URL."""

import json
import re

import pytest

from tests.support.checking import KEY, NAME, PAGE, TWIN, demo, edit_page, found, publish
from tests.support.programs import wheelmend
from tests.support.sites import EXAMPLES, FILLERS, MINIMAL, StaticSite, link_to, page_of
from tests.support.sites import NAME as EXAMPLE_WHEEL
from tests.support.sites import PAGE as MINIMAL_PAGE
from tests.support.wheels import sha256

in_folders = pytest.mark.parametrize("store_kind", ["folders"])


def upload(release, *keys, requires=()):
    lines = "".join(f"Requires-Dist: {each}\n" for each in requires)
    for key in keys:
        release.put_wheel(f"whl/test/{key}", demo(key.rpartition("/")[2], metadata=lines))


def messages(result, check):
    return [(f["severity"], f["message"]) for f in result.json["findings"] if f["check"] == check]


@in_folders
def test_no_flags_mean_the_whole_channel_and_each_flag_narrows_it(release, mend):
    for variant in ("cpu", "cu130"):
        for version in ("1.0", "2.0"):
            tags = ("cp312-cp312-win_amd64", "cp313-cp313-linux_x86_64")
            upload(release, *(f"{variant}/demo-{version}+{variant}-{tag}.whl" for tag in tags))
    upload(release, "Other_Pkg-1.0-py3-none-any.whl")
    release.write_index({key.lower(): page for key, page in release.pages().items()})
    for flags, count in {
        "": 9,
        "--package demo": 8,
        "--package Other.Pkg demo==2.0": 5,
        "--version 1.0": 5,
        "--variant CU130": 4,
        "--variant none": 1,
        "--python 3.12": 5,
        "--platform win* --exclude *cpu*": 2,
        "--wheel demo-1.0%2Bcpu-cp312-cp312-win_amd64.whl": 1,
    }.items():
        assert mend("check", *flags.split()).json["checked"]["wheels"] == count, flags
    assert "matches demo 3.0" in mend("check", "--package=demo==3.0", expect=3).stderr
    assert "nightly channel" in mend("check", "--channel=nightly", expect=3).stderr
    assert "without --fix" in mend("check", "--overwrite-release", expect=2).stderr


def test_a_sound_wheel_costs_two_requests_and_other_channels_are_not_listed(release, mend, wire):
    def requests_for(versions):
        release.channel = "whl"
        publish(release, [f"demo-{each}+cpu-py3-none-any.whl" for each in versions])
        release.put(f"whl/nightly/cpu/{NAME}.metadata", b"")
        wire.requests.clear()
        assert mend("check", "--channel=release", "--no-cache").json["findings"] == []
        assert not [r for r in wire.requests if "nightly" in r.key + r.query.get("prefix", "")]
        return len(wire.requests)

    few = requests_for([1])
    assert requests_for([2, 3, 4, 5]) - few == 2 * 4


@in_folders
def test_a_pruned_version_is_a_note_and_is_not_listed_again(release, mend):
    publish(release)
    upload(release, "cpu/demo-0.1+cpu-py3-none-any.whl", "cpu/old-1-py3-none-any.whl")
    report = mend("check", "--fix")
    assert (found(report), len(report.json["findings"])) == (["unlisted:note"], 2)
    assert report.json["run"] is None
    release.write_index()
    release.delete("whl/test/cpu/old/index.html")  # The top level's page still lists it.
    assert [each["where"] for each in mend("check").json["findings"]] == [
        release.url("whl/test/cpu/old/index.html")
    ]


@in_folders
def test_a_hole_in_the_newest_release_is_a_warning(release, mend):
    for version in ("1.0", "2.0"):
        cells = (("cpu", 312), ("cpu", 313), ("cu130", 312))
        upload(release, *(f"{v}/demo-{version}+{v}-cp{p}-cp{p}-win_amd64.whl" for v, p in cells))
    release.write_index()
    hole = "the variant cu130 has no win_amd64 wheel for Python 3.13"
    assert messages(mend("check"), "matrix-hole") == [
        ("warning", f"in demo 2.0, {hole}"),
        ("note", f"in demo 1.0, {hole}"),
    ]
    asked = mend("check", "--package=demo==1.0", "--variant", "cpu", "xpu")
    assert messages(asked, "matrix-hole") == [
        ("warning", "in demo 1.0, the variant xpu has no wheel")
    ]


@in_folders
@pytest.mark.parametrize(
    ("requires", "expected"),
    [
        (["triton==3.0", "filelock>=3", "sympy"], None),
        (["triton==3.1"], ("error", "there is no version of triton==3.1")),
        (["kernels==1.0"], ("error", "kernels==1.0 has no wheels with a matching Python")),
        (["gpu-triton==3.0+git1"], ("error", "gpu-triton was not found")),
        (["triton", "filelock", "lit"], ("note", "leaves lit to PyPI")),
        (["triton", "numpy", "pillow"], ("note", "leaves numpy, pillow to PyPI, for demo")),
        (
            ['lit; extra == "x"', 'lit; sys_platform == "win32"', 'lit; python_version < "3.9"'],
            None,
        ),
        (['triton>3; platform_machine == "x86_64"'], ("error", "(demo -> triton)")),
        (["not a requirement"], ("error", "invalid metadata")),
    ],
)
def test_a_requirement_is_held_to_its_own_index(release, mend, requires, expected):
    upload(release, "cpu/demo-1.0+cpu-cp312-cp312-linux_x86_64.whl", requires=requires)
    upload(release, "cpu/triton-3.0-cp312-cp312-manylinux_2_28_x86_64.whl")
    upload(release, "cu130/triton-3.1-py3-none-any.whl", "filelock-3.1-py3-none-any.whl")
    upload(release, "cpu/kernels-1.0-cp313-cp313-linux_x86_64.whl")
    release.write_index()
    elsewhere = '<a href="https://files.example.org/sympy-1.0.tar.gz">sympy</a>'
    release.put("whl/test/cpu/sympy/index.html", page_of(elsewhere))
    report = mend("check", expect=4 if expected and expected[0] == "error" else 0)
    assert [
        (severity, expected[1] in text)
        for severity, text in messages(report, "requirement-unsatisfied")
    ] == ([(expected[0], True)] if expected else [])


@in_folders
def test_a_stale_reissue_is_an_error(release, mend, tmp_path):
    publish(release, [NAME])
    (recipe := tmp_path / "r.toml").write_text(
        'name = "r"\n[[fix]]\nkind = "patch-text"\npath = "demo.py"\nfind = "demo"\nreplace = "x"\n'
    )
    mend("repackage", "--wheel", NAME, "--recipe", recipe, "--build-tag=1")
    assert mend("check").json["findings"] == []
    release.put_wheel(KEY, demo(text="print('rebuilt')"))
    release.write_index()
    [finding] = mend("check", expect=4).json["findings"]
    assert finding["check"] == "reissue-stale"
    assert "--build-tag 2" in finding["remedy"]


def test_without_credentials_it_checks_the_public_url_and_says_what_it_missed(
    release, mend, wire, monkeypatch
):
    publish(release)
    release.put("whl/test/index.html", page_of('<a href="demo/">demo</a>'))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    sound = mend("check").json
    assert (sound["findings"], sound["checked"]["wheels"]) == ([], 2)
    assert "Without credentials" in sound["unseen"][0]
    release.delete(f"whl/test/cpu/{TWIN}")
    edit_page(release, lambda text: text.replace(sha256(demo()), "0" * 64))
    report = mend("check", expect=4)
    assert found(report) == ["link-dead:error", "link-hash-wrong:error"]
    assert "is forbidden (HTTP 403), or gone" in report.stdout
    assert all(each["where"].startswith(release.public_url) for each in report.json["findings"])
    assert "no AWS credentials" in mend("check", "--fix", expect=8).stderr
    assert not wire.requests


@pytest.mark.parametrize("example", sorted(FILLERS))
def test_every_example_site_is_sound_until_a_wheel_is_lost(example, tmp_path, server):
    with StaticSite(tmp_path, (EXAMPLES / f"{example}.toml").read_text(), server) as site:
        FILLERS[example](site)
        channel = ["--channel=release"] * (example == "vllm")
        assert site.run("check", *channel).json["findings"] == []
        for key in (key for key in site.files() if key.endswith(EXAMPLE_WHEEL)):
            site.bucket.delete(key, ["s3"]) if site.bucket else (site.root / key).unlink()
        report, before = site.run("check", *channel, expect=4), site.files()
        assert found(report) == ["link-dead:error"]
        wheres = [each["where"] for each in report.json["findings"]]
        pages = [key for key in before if any(where.endswith(f"/{key}") for where in wheres)]
        assert pages
        run = site.run("check", *channel, "--fix").json["run"]
        assert [key for key in pages if EXAMPLE_WHEEL in str(site.get(key))] == []
        site.run("rollback", run)
        assert site.files().keys() == before.keys()
        assert found(site.run("check", *channel, expect=4)) == ["link-dead:error"]


@pytest.mark.parametrize(
    ("setting", "hashed", "is_error"),
    [("", 1, True), ("", 0, False), ("hashes = false", 1, False), ("hashes = true", 0, True)],
)
def test_a_link_needs_a_hash_where_the_channel_or_its_neighbours_say_so(
    tmp_path, setting, hashed, is_error
):
    with StaticSite(tmp_path, f"{MINIMAL}{setting}\n") as site:
        names = [f"demo_pkg-{version}-py3-none-any.whl" for version in (1, 2)]
        links = [link_to(name, demo(name)) for name in names]
        for name in names:
            site.put(f"files/{name}", demo(name))
        foreign = '<a href="https://files.example.org/demo_pkg-3-py3-none-any.whl">3</a>'
        bare = [re.sub(r"#\w+=\w+", "", link) for link in links[hashed:]]
        site.put(MINIMAL_PAGE, before := page_of(*links[:hashed], *bare, foreign))
        assert (
            found(site.run("check", expect=4 * is_error)) == ["link-hash-missing:error"] * is_error
        )
        site.run("check", "--fix")
        assert site.get(MINIMAL_PAGE) == (page_of(*links, foreign) if is_error else before)


def test_a_json_page_is_listed_again_and_a_broken_page_is_a_finding(tmp_path, server):
    with StaticSite(tmp_path, (EXAMPLES / "bandersnatch.toml").read_text(), server) as site:
        FILLERS["bandersnatch"](site)
        key = "simple/demo-pkg/index.v1_json"
        document = json.loads(site.get(key))
        lost = document["files"].pop()
        document["files"].append(
            lost
            | {
                "filename": "demo_pkg-1.0-py2-none-any.whl",
                "url": "https://x.example.org/demo_pkg-1.0-py2-none-any.whl",
            }
        )
        document["files"].append(
            {"filename": "demo_pkg-0.1.tar.gz", "url": "../../demo_pkg-0.1.tar.gz"}
        )
        site.put(key, json.dumps(document).encode())
        site.put("simple/packed/index.html", b"\x1f\x8b\x08\x00")
        left, mended = ["page-unreadable:error"], ["link-dead:error", "link-missing:error"]
        assert found(site.run("check", expect=4)) == mended + left
        assert found(site.run("check", "--fix", expect=4)) == left
        assert lost in json.loads(site.get(key))["files"]
        assert b"tar.gz" not in site.get(key)


@in_folders
def test_the_terminal_shows_each_kind_of_finding_with_its_remedy(release):
    publish(release)
    release.delete(KEY)
    result = wheelmend("check", *release.flags, expect=4)
    assert "link-dead: 4 errors. Upload the file again" in result.stdout
    assert f"{release.url(PAGE)} still lists {NAME}, which is gone" in " ".join(
        result.stdout.split()
    )
    assert "2 wheels of 1 project on test: 4 errors, 2 warnings, 0 notes" in result.stdout
    fixed = wheelmend("check", "--fix", *release.flags).stdout
    assert "Mended 4 link-dead, 2 sidecar-orphaned." in fixed
    assert "wheelmend rollback " in fixed

"""`promote`, judged by what pip and uv install from the target channel."""

import json
from pathlib import Path

import pytest

from tests.support.two_channels import STORES, TwoChannels
from tests.support.wheels import contents, wheel_bytes

CORE = "cpu/core-2.0+cpu-py3-none-any.whl"
VISION = "cpu/vision-0.5+cpu-py3-none-any.whl"
CUDA = "cu130/core-2.0+cu130-py3-none-any.whl"
OLD = "cpu/core-1.0+cpu-py3-none-any.whl"
PROMOTE = ("promote", "--from", "test", "--to", "stable")
BOTH = (*PROMOTE, "--package", "core==2.0", "vision==0.5")


@pytest.fixture
def site(tmp_path):
    with TwoChannels(tmp_path) as made:
        made.publish(f"stable/{OLD}")
        made.publish(f"test/{CORE}")
        made.publish(f"test/{CUDA}")
        made.publish(f"test/{VISION}", metadata="Requires-Dist: core==2.0\n")
        yield made


def by_key(result, field="status"):
    return {wheel["key"].partition("/")[2]: wheel[field] for wheel in result.json["wheels"]}


def test_a_release_goes_out_and_comes_back(site):
    site.put("stable/index.html", b'<ul>\n<li><a href="./cpu/index.html">cpu</a></li>\n</ul>\n')
    site.put("stable/cpu/index.html", b'<body>\n  <a href="core/">Core</a><br/>\n</body>')
    before = site.files()
    assert set(by_key(site(*BOTH, "--dry-run")).values()) == {"would-fix"}
    assert site.files() == before

    done = site(*BOTH)
    assert by_key(done) == dict.fromkeys((CORE, CUDA, VISION), "fixed")
    assert "warning" not in done.stderr.lower()
    for key, size in by_key(done, "size").items():
        assert size == len(site.get(f"test/{key}"))
        for store in STORES:
            assert site.get(f"stable/{key}", store) == site.get(f"test/{key}")
            assert site.get(f"stable/{key}.metadata", store).startswith(b"Metadata-Version")
    assert site.installed("stable/cpu", "vision") == {"vision-0.5+cpu", "core-2.0+cpu"}
    assert site.installed("stable/cu130", "core") == {"core-2.0+cu130"}
    for store in STORES:
        assert b'href="../core-2.0%2Bcu130' in site.get("stable/cu130/core/index.html", store)
        assert b'<a href="core/">core</a>' in site.get("stable/cu130/index.html", store)
        assert b'\n  <a href="vision/">vision</a><br/>\n' in site.get(
            "stable/cpu/index.html", store
        )
        listed = b'<li><a href="./cu130/index.html">cu130</a></li>\n</ul>'
        assert listed in site.get("stable/index.html", store)

    promoted, again = site.files(), site(*BOTH)
    assert set(by_key(again).values()) == {"already-fixed"}
    assert (again.json["run"], again.json["refreshed"]) == (None, [])

    undone = site("rollback", done.json["run"])
    assert "lock file" in undone.stderr
    assert site.files() == before
    assert site.installed("stable/cpu", "core") == {"core-1.0+cpu"}
    site("rollback", undone.json["run"])
    assert site.files() == promoted


def test_a_list_in_json_gains_and_loses_a_project(site):
    config = site.root / "site.toml"
    config.write_text(
        config.read_text().replace(
            '"stable/{variant}/{project}/index.html"',
            '"stable/{variant}/{project}/index.html", "stable/{variant}/{project}/index.v1_json"',
        )
    )
    projects = {"meta": {"api-version": "1.0"}, "projects": [{"name": "core"}]}
    site.put("stable/cpu/index.v1_json", json.dumps(projects).encode())
    run = site(*PROMOTE, "--package", "vision==0.5").json["run"]
    assert {"name": "vision"} in json.loads(site.get("stable/cpu/index.v1_json"))["projects"]
    site("rollback", run)
    assert json.loads(site.get("stable/cpu/index.v1_json")) == projects


def test_jobs_share_a_saved_run_and_nothing_is_live_before_commit(site):
    before, run = site.files(), site(*BOTH, "--save").json["run"]
    site("stage", "--run", run, "--wheel", f"stable/{CORE}", Path(CUDA).name)
    assert "not staged" in site("commit", "--run", run, expect=1).stderr
    site("stage", "--run", run, "--wheel", f"stable/{VISION}")
    assert {k: v for k, v in site.files().items() if "/." not in k} == before
    assert set(by_key(site("commit", "--run", run)).values()) == {"fixed"}
    assert site.installed("stable/cpu", "vision") == {"vision-0.5+cpu", "core-2.0+cpu"}


@pytest.mark.parametrize("key", [f"test/{CORE}", f"stable/{CORE}"])
def test_commit_refuses_if_a_source_changed_or_a_key_was_taken(site, key):
    run = site(*BOTH, "--save").json["run"]
    site("stage", "--run", run)
    site.put(key, wheel_bytes(Path(CORE).name, {"rebuilt.py": ""}))
    assert key in site("commit", "--run", run, expect=5).stderr
    assert not (site.root / "main/stable" / VISION).exists()


@pytest.mark.parametrize("store", STORES)
def test_other_bytes_at_a_key_are_a_conflict(site, store):
    site.put(f"stable/{CORE}", wheel_bytes(Path(CORE).name, {"fixed.py": ""}), [store])
    before = site.files()
    assert "exists already, with other bytes" in site(*BOTH, expect=5).stderr
    assert site.files() == before


@pytest.mark.parametrize("store", STORES)
def test_equal_bytes_are_completed_and_outlive_a_rollback(site, store):
    site.put(f"stable/{CORE}", site.get(f"test/{CORE}"), [store])
    done = site(*BOTH)
    assert by_key(done)[CORE] == ("already-fixed" if store == "main" else "fixed")
    for each in STORES:
        assert site.get(f"stable/{CORE}", each) == site.get(f"test/{CORE}")
        assert site.get(f"stable/{CORE}.metadata", each)
        assert Path(CORE).name.encode() in site.get("stable/cpu/core/index.html", each)
    site("rollback", done.json["run"])
    assert site.get(f"stable/{CORE}", store) == site.get(f"test/{CORE}")
    assert (f"main/stable/{CORE}" in site.files()) == (store == "main")
    assert not any("stable/cpu/vision" in key for key in site.files())


def test_a_source_is_held_to_its_published_hash(site):
    site.put(f"test/{CORE}", wheel_bytes(Path(CORE).name, {"rebuilt.py": ""}))
    assert "Hash mismatch" in site(*BOTH, expect=6).stderr
    assert site.installed("stable/cpu", "core") == {"core-1.0+cpu"}


REISSUE = CORE.replace("-py3", "-1-py3")


def test_a_reissue_travels_with_its_original(site):
    site.publish(f"test/{REISSUE}", {"new.py": ""})
    assert by_key(site(*PROMOTE, "--wheel", Path(CORE).name)).keys() == {CORE, REISSUE}
    assert site.installed("stable/cpu", "core") == {"core-2.0+cpu"}
    assert len(list(site.root.glob("tmp*/new.py"))) == 2


@pytest.mark.parametrize("selection", [("--wheel", Path(CORE).name), ("--package", "core==2.0")])
def test_a_yanked_reissue_stays_behind(site, selection):
    site.publish(f"test/{REISSUE}", {"new.py": ""}, attributes=' data-yanked="broken"')
    done = site(*PROMOTE, *selection)
    assert CORE in by_key(done)
    assert REISSUE not in by_key(done)
    assert "is yanked, so it is not promoted" in done.stderr
    assert site.installed("stable/cpu", "core") == {"core-2.0+cpu"}
    assert not list(site.root.glob("tmp*/new.py"))


def test_a_yanked_wheel_that_is_named_goes_out_without_its_yank(site):
    attributes = ' data-yanked="old" data-requires-python="&gt;=3.9"'
    site.publish(f"test/{REISSUE}", {"new.py": ""}, "Requires-Python: >=3.9\n", attributes)
    done = site(*PROMOTE, "--wheel", Path(CORE).name, Path(REISSUE).name)
    assert by_key(done).keys() == {CORE, REISSUE}
    assert "is yanked. The promoted wheel will not be" in done.stderr
    assert b"yanked" not in site.get("stable/cpu/core/index.html")
    assert site.installed("stable/cpu", "core") == {"core-2.0+cpu"}
    assert len(list(site.root.glob("tmp*/new.py"))) == 2


def test_a_new_page_keeps_requires_python(site):
    key, attribute = "test/cpu/late-1.0-py3-none-any.whl", ' data-requires-python="&gt;=3.99"'
    site.publish(key, metadata="Requires-Python: >=3.99\n", attributes=attribute)
    site(*PROMOTE, "--package", "late==1.0")
    assert attribute.encode() in site.get("stable/cpu/late/index.html")


def test_a_recipe_relabels_on_the_way(site):
    site.publish("test/cpu/core-3.0rc1+cpu-py3-none-any.whl")
    recipe = site.root / "final.toml"
    recipe.write_text('name = "final"\n[[fix]]\nkind = "relabel"\nversion = "3.0+cpu"\n')
    command = (*PROMOTE, "--package", "core==3.0rc1", "--recipe", recipe, "--audit")
    [wheel] = site(*command).json["wheels"]
    assert wheel["renamed_from"] == "core-3.0rc1+cpu-py3-none-any.whl"
    assert "core-3.0+cpu.dist-info/METADATA" in contents(site.get(wheel["key"]))
    assert site.installed("stable/cpu", "core") == {"core-3.0+cpu"}
    assert list(by_key(site(*command)).values()) == ["already-fixed"]


def test_holes_and_unmet_pins_are_reported(site):
    needs = "Requires-Dist: core==2.0\nRequires-Dist: core>=1\nRequires-Dist: numpy\n"
    needs += 'Requires-Dist: triton==3; sys_platform == "linux"\n'
    for variant, python in (("cpu", 312), ("cpu", 313), ("cu130", 312)):
        name = f"audio-1.0+{variant}-cp{python}-cp{python}-win_amd64.whl"
        site.publish(f"test/{variant}/{name}", metadata=needs)
    warnings = site(*PROMOTE, "--package", "audio==1.0", "--dry-run").stderr
    assert "the variant cu130 has no win_amd64 wheel for Python 3.13" in warnings
    assert "needs core, which its index lacks, although the test channel has" in warnings
    assert "leaves numpy to PyPI" in warnings
    assert "triton" not in warnings


def test_audit_errors_refuse_unless_waived(site):
    lines = "Requires-Dist: core==1.0\nRequires-Dist: core==2.0\n"
    site.publish("test/cpu/torn-1.0-py3-none-any.whl", metadata=lines)
    before, command = site.files(), (*PROMOTE, "--package", "torn==1.0", "--audit")
    assert "conflicting-requirements" in site(*command, expect=4).stderr
    assert site.files() == before
    assert by_key(site(*command, "--waive", "conflicting-requirements"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (PROMOTE, "no default project"),
        ((*PROMOTE, "--package", "core"), "no default project or version"),
        ((*BOTH, "--to", "TEST"), "both name the test channel"),
        ((*BOTH, "--to", "stabel"), "stable"),
        ((*PROMOTE, "--wheel", f"https://example.invalid/{CORE}"), "not on a path or a URL"),
    ],
)
def test_wrong_usage(site, flags, words):
    site.configure('[defaults]\npackage = "core"\nversion = "2.0"')
    assert words in site(*flags, expect=2).stderr

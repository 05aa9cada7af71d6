"""Each fault is found, mended so that installers work, and put back by a rollback."""

import re

import pytest

from tests.support.checking import KEY, NAME, PAGE, TWIN, demo, edit_page, found, publish
from tests.support.programs import INSTALLERS, install, run_python
from tests.support.proxy import error
from tests.support.release import STORES, metadata_of
from tests.support.wheels import sha256

SIDECAR, OTHER_HASH = f"{KEY}.metadata", "0" * 64
WHEEL_HASH, SIDECAR_HASH = sha256(demo()), sha256(metadata_of(demo()))


def replacing(old, new, stores=STORES):
    return lambda release: edit_page(release, lambda text: text.replace(old, new), stores)


def unlist(release, stores=STORES):
    edit_page(release, lambda text: re.sub(r".*py3-none.*\n", "", text), stores)


def another_wheels_sidecar(release):
    release.put_sidecar(KEY, demo("demo-0.1-py3-none-any.whl"))
    release.write_index()


def remove_with_links(release):
    release.delete(KEY)
    release.write_index()


INDEX_FAULTS = {
    "dead": (lambda r: r.delete(KEY), ["link-dead:error", "sidecar-orphaned:warning"]),
    "wrong hash": (replacing(WHEEL_HASH, OTHER_HASH), ["link-hash-wrong:error"]),
    "no hash": (replacing(f"#sha256={WHEEL_HASH}", "", ["r2"]), ["link-hash-missing:error"]),
    "metadata hash": (replacing(SIDECAR_HASH, OTHER_HASH), ["link-metadata-wrong:error"]),
    "python": (
        replacing(f">{NAME}", f' data-requires-python="&gt;=4">{NAME}'),
        ["link-python-wrong:error"],
    ),
    "unlisted": (unlist, ["link-missing:error"]),
    "unlisted in a mirror": (lambda r: unlist(r, ["r2"]), ["link-missing:error"]),
    "no page in a mirror": (lambda r: r.delete(PAGE, ["r2"]), ["link-missing:error"]),
    "no sidecar": (
        lambda r: r.delete(SIDECAR),
        ["link-metadata-wrong:error", "sidecar-missing:error"],
    ),
    "wrong sidecar": (another_wheels_sidecar, ["sidecar-wrong:error"]),
    "orphan": (remove_with_links, ["sidecar-orphaned:warning"]),
}


def status_for(expected):
    return 4 if any(each.endswith(":error") for each in expected) else 0


def contents_of(release):
    return {where: seen[0] for where, seen in release.snapshot().items()}


@pytest.mark.parametrize("store_kind", ["folders"])
@pytest.mark.parametrize("fault", INDEX_FAULTS)
def test_a_fault_of_the_index_is_found_mended_and_put_back(release, mend, fault):
    spoil, expected = INDEX_FAULTS[fault]
    publish(release)
    spoil(release)
    spoiled = contents_of(release)
    assert found(mend("check", expect=status_for(expected))) == expected
    planned = mend("check", "--fix", "--dry-run", expect=status_for(expected)).json["fix"]
    assert (planned["overwrites"], planned["bytes_to_move"]) == (0, 0)
    assert contents_of(release) == spoiled

    fixed = mend("check", "--fix").json
    assert (fixed["findings"], fixed["fix"]["mended"]) == ([], planned["mended"])
    if fault != "python":  # manage_v2, whose pages these are held to, writes no requires-python.
        release.assert_agreement()
    mended = contents_of(release)
    assert mend("check", "--fix").json["run"] is None

    undone = mend("rollback", fixed["run"]).json
    assert contents_of(release) == spoiled
    mend("rollback", undone["run"])
    assert contents_of(release) == mended


def test_many_faults_in_buckets_are_one_run_after_which_pip_and_uv_install(release, mend, tmp_path):
    gone, unchecksummed = (f"whl/test/cpu/demo-{v}+cpu-py3-none-any.whl" for v in ("2.0", "0.5"))
    release.put_wheel(gone, demo(gone.rpartition("/")[2]))
    release.put_wheel(unchecksummed, old := demo(unchecksummed.rpartition("/")[2]), checksum=False)
    publish(release)
    release.delete(gone)
    release.delete(KEY, ["r2"])
    release.put(SIDECAR, metadata_of(demo()), ["s3"])
    edit_page(release, lambda text: text.replace(WHEEL_HASH, OTHER_HASH))
    index = ["--index-url", f"{release.public_url}/whl/test/cpu/"]
    assert install("uv", tmp_path / "before", *index, "demo", check=False).returncode
    before, report = contents_of(release), mend("check", expect=4)
    assert found(report) == [
        *("checksum-missing:error", "checksum-missing:warning", "link-dead:error"),
        *("link-hash-missing:error", "link-hash-wrong:error", "sidecar-orphaned:warning"),
        *("sidecar-unchecksummed:error", "wheel-missing:error"),
    ]
    assert all("check --fix" in each["remedy"] for each in report.json["findings"])
    planned = mend("check", "--fix", "--dry-run", expect=4).json["fix"]
    cost = [planned[name] for name in ("overwrites", "mirror_copies", "bytes_to_move")]
    assert cost == [1, 2, 2 * len(old) + len(demo())]

    run = mend("check", "--fix").json["run"]
    release.assert_agreement()
    assert [release.get(KEY), release.get(unchecksummed)] == [demo(), old]
    assert [each["id"] for each in mend("runs").json["runs"]] == [run]
    assert mend("check", "--rehash").json["findings"] == []
    for installer in INSTALLERS:
        install(installer, tmp_path / installer, *index, "demo")
        assert run_python(tmp_path / installer, "import demo").stdout == "demo\n"

    mend("rollback", run)
    assert contents_of(release) == before | {("r2", KEY): WHEEL_HASH}


@pytest.mark.parametrize("store_kind", ["folders"])
def test_a_rollback_leaves_the_links_of_a_wheel_that_changed_since(release, mend):
    publish(release)
    replacing(WHEEL_HASH, OTHER_HASH)(release)
    run = mend("check", "--fix").json["run"]
    release.put_wheel(KEY, demo(text="print('rebuilt')"))
    release.write_index()
    assert "was changed after run" in mend("rollback", run).stderr
    release.assert_agreement()


def test_an_interrupted_fix_is_finished_and_can_be_rolled_back(release, mend, wire):
    publish(release)
    replacing(WHEEL_HASH, OTHER_HASH)(release)
    before = contents_of(release)
    wire.intercept = lambda each, _: (
        error(403, "AccessDenied")
        if each.is_write and (each.store, each.key) == ("r2", PAGE)
        else None
    )
    run = mend("check", "--fix", expect=8).json["run"]
    wire.intercept = None
    assert found(mend("check", expect=4)) == ["link-hash-wrong:error", "run-open:warning"]
    assert mend("check", "--fix").json["run"] == run
    release.assert_agreement()
    mend("rollback", run)
    assert contents_of(release) == before


def test_a_checksum_that_bytes_and_links_refute_is_corrected(release, mend):
    publish(release)
    release.put_wheel(KEY, demo(), checksum=OTHER_HASH)
    assert "checksum-wrong:error" in found(mend("check", expect=4))
    assert mend("check", "--fix").json["fix"]["overwrites"] == 1
    release.assert_agreement()


def test_only_rehash_sees_a_corrupt_mirror_and_a_stale_sidecar(release, mend):
    release.put_wheel(KEY, demo())
    release.put_sidecar(KEY, demo(metadata=""))
    release.write_index()
    damaged = demo()[:40] + b"?" + demo()[41:]
    release.put_wheel(KEY, damaged, ["r2"], checksum=WHEEL_HASH, sidecar=False)
    quick = mend("check").json
    assert (quick["findings"], ["--rehash" in each for each in quick["unseen"]]) == ([], [True] * 2)
    thorough = mend("check", "--rehash", expect=4)
    assert {"checksum-wrong:error", "sidecar-wrong:error"} <= set(found(thorough))
    assert thorough.json["unseen"] == []
    mend("check", "--rehash", "--fix")
    release.assert_agreement()


REBUILT = demo(text="print('rebuilt')")
DOUBTS = {
    "bytes match neither checksum nor link": lambda r: r.put_wheel(
        KEY, REBUILT, checksum=OTHER_HASH
    ),
    "only the link has a hash": lambda r: r.put_wheel(KEY, REBUILT, checksum=False),
    "the links vouch for the mirror": lambda r: r.put_wheel(KEY, REBUILT, ["s3"]),
    "nothing vouches for either": lambda r: (
        r.put_wheel(KEY, REBUILT, ["s3"], checksum=False),
        r.write_index(),
    ),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_where_it_can_not_tell_which_hash_is_right_it_says_so_and_leaves_it(
    release, mend, wire, doubt
):
    publish(release, [NAME])
    DOUBTS[doubt](release)
    report = mend("check", "--fix", expect=4).json
    assert any("can't tell which hash is right" in each["message"] for each in report["findings"])
    assert not any(each["fixable"] for each in report["findings"])
    assert (report["run"], wire.writes()) == (None, [])


@pytest.mark.parametrize("store_kind", ["folders"])
def test_in_a_folder_links_follow_a_rebuilt_wheel_but_not_a_damaged_one(release, mend):
    publish(release, [NAME])
    release.put(KEY, demo()[:40] + b"?" + demo()[41:])
    assert mend("check", "--fix", expect=4).json["run"] is None
    release.put(KEY, REBUILT)
    mend("check", "--fix")
    release.assert_agreement()


@pytest.mark.any_store
def test_a_stale_mirror_is_replaced_as_verify_advises(release, mend):
    publish(release)
    release.put_wheel(KEY, REBUILT, ["r2"])
    release.delete(f"whl/test/cpu/{TWIN}", ["r2"])
    failure = mend("verify", "--package=demo==1.0", "--variant=cpu", expect=6).json["error"]
    assert "check --fix" in failure["remedy"]
    assert "repackage" not in failure["remedy"]
    assert mend("check", "--fix").json["fix"]["overwrites"] == 0
    release.assert_agreement()
    assert release.get(KEY) == demo()


def test_verify_fails_on_a_dead_link_and_on_a_link_without_a_hash(release, mend):
    publish(release, checksum=False)
    release.delete(KEY)
    report = mend("verify", "--package=demo==1.0", "--variant=cpu", expect=6)
    problems = " ".join(each["problem"] for each in report.json["verification"]["mismatches"])
    assert f"still lists {NAME}, which is gone" in problems
    assert f"the link to {TWIN} has no hash" in problems


def test_a_wheel_that_only_a_mirror_has_keeps_its_links(release, mend, wire):
    publish(release)
    release.delete(KEY, ["s3"])
    [finding] = mend("check", "--fix", expect=4).json["findings"]
    assert (finding["check"], finding["where"][:3]) == ("wheel-missing", "s3:")
    assert "Only R2 has the wheel" in finding["remedy"]
    assert not wire.writes()


def test_a_key_that_the_mirror_reads_through_is_not_missing(release, mend, wire):
    publish(release, stores=["s3"])
    pulled = wire.reads_through(release)
    assert mend("check", "--rehash").json["findings"] == []
    assert pulled.copied == []


def test_a_checksum_is_not_needed_on_nightly_and_needs_consent_on_release(release, mend):
    for release.channel in ("whl/nightly", "whl"):
        release.put_wheel(f"{release.channel}/cpu/{NAME}", demo(), checksum=False)
        release.write_index(
            {
                k: v
                for k, v in release.pages().items()
                if release.channel != "whl" or "nightly" not in k
            }
        )
        if release.channel != "whl":
            assert mend("check", "--channel=nightly").json["findings"] == []
            release.delete(f"whl/nightly/cpu/{NAME}")
    key = f"whl/cpu/{NAME}"
    [left] = mend("check", "--channel=release", "--fix", expect=4).json["findings"]
    assert (left["check"], left["fixable"]) == ("checksum-missing", False)
    assert "--overwrite-release" in left["remedy"]
    assert release.head(key)["Metadata"] == {}
    assert WHEEL_HASH in release.get("whl/cpu/demo/index.html").decode()
    mend("check", "--channel=release", "--fix", "--overwrite-release")
    assert release.head(key)["Metadata"] == {"checksum-sha256": WHEEL_HASH}


def test_a_waived_finding_is_neither_an_error_nor_mended(release, mend):
    publish(release, checksum=False)
    waive = ["--waive", f"Checksum_Missing: {NAME.replace('+', '%2B')}"]
    report = mend("check", "--fix", *waive)
    assert found(report, "waived") == ["checksum-missing:error", "checksum-missing:warning"]
    assert report.json["fix"]["overwrites"] == 1
    assert release.head(KEY)["Metadata"] == {}
    assert '"link-dead"' in mend("check", "--waive=link-deaf", expect=2).stderr

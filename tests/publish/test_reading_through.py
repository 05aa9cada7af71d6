"""A mirror that answers from the primary for what it lacks, and that downloads copy files into."""

import pytest

from tests.support.cdns import MirrorHost, PurgeApis
from tests.support.programs import INSTALLERS, install, run_python, wheelmend
from tests.support.proxy import error
from tests.support.publishing import KEY, PAGE, assert_fixed, is_swap, rebuilt
from tests.support.release import STORES

pytestmark = pytest.mark.minio

SIDECAR = f"{KEY}.metadata"
REISSUE = KEY.replace("-py3-", "-1-py3-")


@pytest.fixture
def through(release, wire):
    wire.r2_rules.seconds_between_writes = 0
    return wire.reads_through(release)


@pytest.fixture
def old(release, through):
    """The broken wheel, which is on S3 alone. Both stores have the pages."""
    return release.publish_broken(stores=["s3"])[KEY]


def backups(release, store):
    return [release.get(key, store) for key in release.keys(store, "wheelmend/backups/")]


def on_mirror(request, operation, key):
    return (request.store, request.operation, request.key) == ("r2", operation, key)


def test_the_default_job_has_true_states_and_backups_and_pulls_nothing_in(
    release, wire, through, old, mend
):
    assert mend("plan").json["wheels"][0]["stores"] == {"s3": "to replace", "r2": "to add"}
    checked = mend("verify", "--rehash").json
    assert checked["wheels"][0]["stores"] == {"s3": "live", "r2": "served from the primary"}
    assert not mend("refresh").json["refreshed"]
    wire.once(is_swap, lambda *_: error(403, "AccessDenied"))
    mend("repackage", expect=8)

    report = mend("repackage", "--rehash").json

    assert report["wheels"][0]["stores"] == {"s3": "live", "r2": "live"}
    assert_fixed(release)
    assert (backups(release, "s3"), backups(release, "r2")) == ([old], [])

    mend("rollback", report["run"])
    assert {release.get(KEY, store) for store in STORES} == {old}
    release.assert_agreement()
    assert backups(release, "r2") == backups(release, "s3")[1:]
    mend("prune", "--older-than=0")
    assert not backups(release, "s3") + backups(release, "r2")
    assert through.copied == []


@pytest.mark.parametrize("moment", ["staging", "staged", "the primary's swap", "the mirror's swap"])
def test_a_download_may_pull_the_wheel_in_at_any_moment(release, wire, through, old, mend, moment):
    def pull(*_):
        for key in (KEY, SIDECAR):
            through.copy_in(key)

    meets = {
        "staging": lambda request: on_mirror(request, "CreateMultipartUpload", KEY),
        "the primary's swap": is_swap,
        "the mirror's swap": lambda request: is_swap(request, "r2"),
    }
    if moment in meets:
        wire.once(meets[moment], pull)
    run = mend("stage").json["run"]
    if moment == "staged":
        pull()

    mend("commit", "--run", run)

    assert through.copied == [KEY, SIDECAR]
    assert_fixed(release)
    assert not release.open_uploads("r2")
    mend("rollback", run)
    assert {release.get(KEY, store) for store in STORES} == {old}
    release.assert_agreement()


def test_a_download_that_began_before_the_swap_may_end_after_it(release, wire, old, mend):
    """Its copy has no checksum and another ETag, as one of a multipart object may."""
    wire.once(lambda each: is_swap(each, "r2"), lambda *_: release.put(KEY, old, ["r2"]))
    mend("repackage")
    assert_fixed(release)


def test_someone_elses_wheel_on_the_mirror_is_not_taken_for_a_download(release, old, mend):
    run = mend("stage").json["run"]
    release.put_wheel(KEY, rebuilt(), ["r2"])
    mend("commit", "--run", run, expect=5)
    assert (release.get(KEY), release.get(KEY, "r2")) == (old, rebuilt())


def test_a_rollback_takes_a_pulled_in_copy_of_the_runs_wheel_for_its_own(
    release, through, old, mend
):
    run = mend("repackage", "--no-r2").json["run"]
    through.copy_in(KEY)
    mend("rollback", run)
    assert {release.get(KEY, store) for store in STORES} == {old}


def test_pages_and_sidecars_that_are_pulled_in_meanwhile_are_mended(
    release, wire, through, old, mend, tmp_path
):
    release.delete(PAGE, ["r2"])
    recipe = tmp_path / "python.toml"
    recipe.write_text('name = "python"\n[[fix]]\nkind = "add-requirement"\nrequirement = "six"\n')

    def pull(*_):
        through.copy_in(SIDECAR)
        through.copy_in(PAGE)

    wire.once(lambda each: (each.operation, each.key) == ("PutObject", SIDECAR), pull)
    mend("repackage", "--recipe", recipe)
    assert PAGE in through.copied
    assert b"six" in release.get(SIDECAR, "r2")
    release.assert_agreement()


@pytest.mark.parametrize(
    "moment", ["before the primary's delete", "after the mirror's delete", "during the refresh"]
)
def test_a_removed_wheel_does_not_come_back(release, wire, through, old, mend, moment):
    run = mend("repackage", "--build-tag=1").json["run"]
    reissue = release.get(REISSUE)

    def land(_, send):
        """A download that began while the primary still had the wheel."""
        answer = send()
        release.put_wheel(REISSUE, reissue, ["r2"])
        return answer

    if moment == "before the primary's delete":
        release.delete(REISSUE, ["r2"])
        wire.once(
            lambda each: (each.operation, each.key) == ("DeleteObject", REISSUE),
            lambda *_: through.copy_in(REISSUE),
        )
    elif moment == "after the mirror's delete":
        wire.once(lambda each: on_mirror(each, "DeleteObject", REISSUE), land)
    else:
        wire.once(lambda each: on_mirror(each, "PutObject", PAGE), land)

    mend("rollback", run)

    deletes = [r.store for r in wire.requests if (r.operation, r.key) == ("DeleteObject", REISSUE)]
    assert deletes[:2] == ["s3", "r2"]
    for store in STORES:
        assert not release.keys(store, REISSUE)
        assert b"-1-py3" not in release.get(PAGE, store)


def test_a_copy_that_lands_after_the_removal_is_found_and_removed(release, old, mend):
    run = mend("repackage", "--build-tag=1").json["run"]
    reissue = release.get(REISSUE)
    undo = mend("rollback", run).json["run"]
    release.put_wheel(REISSUE, reissue, ["r2"])
    assert "still exists" in mend("verify", "--run", undo, expect=6).stderr
    mend("rollback", run)
    assert not release.keys("r2", REISSUE)


def test_a_failing_head_pulls_nothing_in(wire, through, old, mend):
    wire.once(lambda each: on_mirror(each, "HeadObject", KEY), lambda *_: error(403, "Denied"))
    mend("plan", expect=8)
    assert through.copied == []


@pytest.mark.parametrize("store", STORES)
def test_an_upload_whose_complete_meets_409_is_staged_again(release, wire, old, mend, store):
    refused = []

    def refuse_the_first_upload_for_ever(request, _):
        upload = request.query.get("uploadId")
        if is_swap(request, store) and (not refused or upload in refused):
            refused.append(upload)
            return error(409, "ConditionalRequestConflict")
        return None

    wire.intercept = refuse_the_first_upload_for_ever
    assert "staging it again" in mend("repackage").stderr
    assert len(refused) == 1
    assert_fixed(release)
    assert not release.open_uploads(store)


class TestLinksThatLeadToTheMirror:
    @pytest.fixture
    def nightly(self, release, through, tmp_path):
        """Runs a command on the nightly channel, whose links go to the mirror's host."""
        with MirrorHost(release, through) as host, PurgeApis(release, host) as apis:
            release.channel, release.link_host = "whl/nightly", host.url
            release.publish_broken(stores=["s3"])
            config = apis.site_file(tmp_path / "site.toml", [])
            flags = ["--config", config, "--channel=nightly"]
            yield lambda command, *args, expect=0: wheelmend(command, *flags, *args, expect=expect)

    def test_verify_pulls_nothing_in_and_installers_get_the_fix(
        self, release, through, nightly, tmp_path
    ):
        nightly("verify", "--rehash")
        nightly("repackage")
        assert through.copied == []
        for installer in INSTALLERS:
            index = f"{release.public_url}/whl/nightly/rocm7.2/"
            install(installer, tmp_path / installer, "--index-url", index, "torch")
            assert run_python(tmp_path / installer).returncode == 0

    @pytest.mark.parametrize("flags", [[], ["--no-r2"], ["--no-r2", "--build-tag=1"]], ids=str)
    def test_nothing_is_published_without_that_mirror(self, wire, nightly, monkeypatch, flags):
        if not flags:  # As secrets arrive that were not passed on.
            for name in ("ENDPOINT_URL", "ACCOUNT_ID", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
                monkeypatch.setenv(f"R2_{name}", "")
        for command in (["repackage"], ["plan", "--save"]):
            refusal = nightly(*command, *flags, expect=2).stderr
            assert "lead to R2, which this command leaves out" in refusal
        assert ("leave --no-r2 out" if flags else "set R2_ACCOUNT_ID") in refusal
        assert "A real run would refuse" in nightly("repackage", "--dry-run", *flags).stderr
        assert not wire.writes()

    def test_nor_if_the_links_have_come_to_lead_there_since_the_plan(self, release, nightly):
        on_the_mirror, release.link_host = release.pages(), ""
        release.write_index()
        nightly("stage", "--no-r2")
        release.write_index(on_the_mirror)
        before = release.snapshot()
        assert "lead to R2" in nightly("commit", "--no-r2", expect=2).stderr
        assert release.snapshot() == before


def test_a_look_at_the_mirror_lists_it_once_a_version_and_not_once_a_wheel(release, wire, mend):
    def listings(pythons):
        release.publish_broken(pythons=[f"cp3{minor}-none" for minor in range(pythons)])
        wire.requests.clear()
        mend("refresh", "--variant", "rocm7.2")
        return sum((each.store, each.operation) == ("r2", "ListObjects") for each in wire.requests)

    assert 0 < listings(2) == listings(6)

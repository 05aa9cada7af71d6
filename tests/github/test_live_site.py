"""The workflow on a site that does all that PyTorch's does, while users install from it."""

import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.cdns import TOKEN, MirrorHost, PurgeApis
from tests.support.github_act import Act
from tests.support.indexer import TEST_INFRA, run_manage_v2, shim_environment
from tests.support.install_loop import CAUSES, NEW, OLD, InstallLoop, try_to_install
from tests.support.programs import INSTALLERS
from tests.support.proxy import Wire
from tests.support.publishing import HERE, KEY, PAGE
from tests.support.release import STORES, Release, metadata_of
from tests.support.s3 import s3_server
from tests.support.sidecar_lambda import SidecarLambda
from tests.support.wheels import sha256

WHEELHOUSE = os.environ.get("WHEELMEND_TEST_INFRA_WHEELS")


def test_sidecars_are_put_back_while_the_indexer_is_waited_for(release, mend, github, step, site):
    release.publish_broken()
    run, sidecar = mend("repackage").json["run"], f"{KEY}.metadata"
    hourly = github.add_indexer_run(datetime.now(UTC) - timedelta(minutes=5))

    def end_only_once_it_is_back(*_):
        if len(github.requests) == 1:
            release.delete(sidecar, ["s3"])
        elif sidecar in release.keys("s3"):
            hourly["status"] = "completed"

    github.intercept = end_only_once_it_is_back
    waited = step("wait-for-indexer", run=run, indexer_wait="60", **site)

    assert (hourly["status"], waited.outputs["warnings"]) == ("completed", "")
    release.assert_agreement()


@pytest.mark.minio
@pytest.mark.confined
@pytest.mark.skipif(
    not (TEST_INFRA and WHEELHOUSE),
    reason="set WHEELMEND_TEST_INFRA and WHEELMEND_TEST_INFRA_WHEELS",
)
def test_the_workflow_passes_while_users_install(github, tmp_path):
    with (
        s3_server() as server,
        Release(server, ("pytorch", "pytorch-downloads")) as release,
        Wire(server.url) as wire,
        MirrorHost(release, through := wire.reads_through(release)) as mirror,
        PurgeApis(release, mirror) as apis,
        # A twelfth of the real waits. As with a wheel that is too large, it never writes.
        SidecarLambda(release, wire, (0.5, 5, 10), download=2.5, rewrites=False) as deleter,
    ):
        old = release.publish_broken(pythons=(HERE, "cp314-cp314t"), stores=["s3"])
        run_manage_v2(release, tmp_path / "shim")
        release.cdn_caches, apis.looks_until_done = True, 2
        variables = shim_environment(release, tmp_path / "shim") | release.environment(wire.urls)
        variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELHOUSE}
        act = Act(tmp_path, variables | {"CLOUDFLARE_API_TOKEN": TOKEN})
        shutil.copytree(Path(TEST_INFRA, "s3_management"), act.test_infra / "s3_management")
        apis.site_file(act.caller / "site.toml")
        both = [f"{host}/whl/test/rocm7.2/" for host in (release.public_url, mirror.url)]
        users, swaps = InstallLoop(both[:1], tmp_path), []

        def observe(request, _):
            is_staging = (request.store, request.operation) == ("r2", "UploadPart")
            if is_staging and HERE in request.key:
                users.indexes = both  # Only now, so that staging finds the mirror without wheels.
            if request.key in old and request.operation == "CompleteMultipartUpload":
                swaps.append(request.arrived)

        wire.observers.append(observe)
        inputs = {"config": "site.toml", "rocm": "7.2", "aws-role": "dummy", "dry-run": False}
        assert try_to_install("uv", both[0], tmp_path / "first").outcome == OLD
        with users:
            run = act.call("repackage.yml", inputs | {"sidecar-watch": "25"})

        print(f"Seconds from the first swap:\n{users.summary(min(swaps))}")
        print(f"Seconds for which a sidecar was gone: {[round(gap, 1) for gap in deleter.gaps]}")
        assert not release.keys("r2", "wheelmend/backups/")
        summary = run.of("verify")[0]["summary"]
        assert re.search(r"Index check passed.*manage_v2.*: success", summary, re.S)
        assert any(key in old for key in through.copied)
        assert len(deleter.deleted) == 3 * len(old)
        assert len(deleter.gaps) > len(old)
        assert not wire.r2_rules.violations
        for store in STORES:
            for key in old:
                assert sha256(release.get(key, store)) in release.get(PAGE, store).decode()
                assert release.get(f"{key}.metadata", store) == metadata_of(old[key])
        for installer in INSTALLERS:
            for index in both:
                assert try_to_install(installer, index, tmp_path / "last").outcome == NEW
        assert {each.outcome for each in users.attempts} <= {OLD, NEW, *CAUSES}
        assert {each.outcome for each in users.attempts if each.ended < min(swaps)} == {OLD}

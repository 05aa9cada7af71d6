"""Holds the action, the workflows, their reference and the IAM policy to the code."""

import json
import os
import re
from fnmatch import fnmatchcase

import pytest
import yaml

from tests.support import reference
from tests.support.github_step import ACTION, ROOT
from tests.support.proxy import error
from tests.support.reference import workflow
from tests.support.web import QuietHandler, serving
from tests.support.wheels import File
from wheelmend.github import inputs
from wheelmend.site.load import BUILTIN

STORE_INPUTS = {"bucket", "r2-bucket", "no-r2", "public-url"}
STORE_INPUTS |= {f"{r2}backup-{part}" for r2 in ("", "r2-") for part in ("bucket", "prefix")}
TAKEN = {
    name: inputs.arguments_by_input(inputs.parser_for(name)) for name in inputs.ACTION_COMMANDS
}
CALLERS = [each for each in sorted(ROOT.glob("examples/github/*")) if ".yml@" in each.read_text()]
each_workflow = pytest.mark.parametrize("name", reference.WORKFLOWS)


def calling_job(path):
    [job] = (job for job in yaml.safe_load(path.read_text())["jobs"].values() if "uses" in job)
    return job


def test_every_flag_is_an_input_and_every_input_is_read():
    flags = {name for taken in TAKEN.values() for name in taken}
    assert flags | set(inputs.OWN_INPUTS) == ACTION["inputs"].keys()
    described = re.findall(r"[\w-]+", ACTION["inputs"]["command"]["description"])
    assert set(described) - {"or"} == TAKEN.keys()


def test_the_reference_is_what_the_code_writes():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"


@each_workflow
def test_a_dispatch_and_a_call_have_the_same_defaults(name):
    call, dispatch = (workflow(name)["on"][f"workflow_{how}"] for how in ("call", "dispatch"))
    assert len(dispatch["inputs"]) <= 25
    for key, each in dispatch["inputs"].items():
        assert each.get("default") == call["inputs"][key].get("default")


@each_workflow
def test_what_act_can_not_check(name):
    """It ignores environments and permissions, and leaves job.workflow_* empty."""
    document = workflow(name)
    assert document["permissions"] == {}
    site_inputs = STORE_INPUTS | {"config"}
    for each in site_inputs:
        variable = f"WHEELMEND_{each.upper().replace('-', '_')}"
        assert document["env"][variable] == f"${{{{ inputs.{each} }}}}"
    for key, job in document["jobs"].items():
        assert job["timeout-minutes"]
        for step in job["steps"]:
            given = step.get("with", {})
            assert "${{" not in step.get("run", "")
            if given.get("path") == ".wheelmend":
                assert given["repository"] == "${{ job.workflow_repository }}"
                assert given["ref"] == "${{ job.workflow_sha }}"
            if "role-to-assume" in given:
                assert job["permissions"]["id-token"] == "write"
                granting = None if key == "dry-run" else "${{ inputs.environment }}"
                assert job.get("environment") == granting
            if "comment-on" in given:
                assert (
                    job["permissions"]["issues"] == job["permissions"]["pull-requests"] == "write"
                )
            if step.get("uses") == "./.wheelmend":
                assert {"R2_ACCESS_KEY_ID", "R2_SECRET_ACCESS_KEY"} <= job["env"].keys()
                assert given.keys() <= ACTION["inputs"].keys()
                assert not given.keys() & site_inputs
                own_variables = job.get("env", {}) | step.get("env", {})
                assert not own_variables.keys() & document["env"].keys()
                # The caller comes first, since its checkout empties the workspace.
                first = job["steps"][0]
                assert first["uses"].startswith("actions/checkout@")
                assert first["with"] == {"persist-credentials": False}
                assert first.get("if") in (None, "inputs.config != ''")


def test_runs_on_a_channel_queue_up_and_none_is_cancelled():
    queueing = workflow("repackage.yml")["concurrency"]
    assert (queueing["queue"], queueing["cancel-in-progress"]) == ("max", False)


@pytest.mark.parametrize("path", CALLERS, ids=lambda path: path.name)
def test_an_example_grants_exactly_what_the_workflow_asks_for(path):
    caller = calling_job(path)
    called = workflow(re.search(r"([\w.]+)@", caller["uses"])[1])
    assert caller["with"].keys() <= called["on"]["workflow_call"]["inputs"].keys()
    declared = called["on"]["workflow_call"]["secrets"]
    assert caller["secrets"] == {name: f"${{{{ secrets.{name} }}}}" for name in declared}
    asked = {each for job in called["jobs"].values() for each in job.get("permissions", {}).items()}
    assert set(caller["permissions"].items()) == asked


def test_the_trust_policy_has_both_subjects_of_the_examples_environment():
    [statement] = json.loads((ROOT / "examples/oidc-trust-policy.json").read_text())["Statement"]
    subjects = statement["Condition"]["StringEquals"]["token.actions.githubusercontent.com:sub"]
    # A scheduled check can't wait for an approval, and has a read-only role of its own.
    for path in set(CALLERS) - {ROOT / "examples/github/check-index.yml"}:
        caller = calling_job(path)
        assert subjects == [
            f"repo:{repository}:environment:{caller['with']['environment']}"
            for repository in ("pytorch/test-infra", "pytorch@OWNER_ID/test-infra@REPOSITORY_ID")
        ]


def permissions_for(request):
    """The IAM actions that S3 checks for a request, each with the key that it is checked on."""
    name = {
        "ListObjects": "ListBucket",
        "ListObjectVersions": "ListBucketVersions",
        "ListMultipartUploads": "ListBucketMultipartUploads",
        "HeadObject": "GetObject",
        "ListParts": "ListMultipartUploadParts",
        "CreateMultipartUpload": "PutObject",
        "UploadPart": "PutObject",
        "UploadPartCopy": "PutObject",
        "CompleteMultipartUpload": "PutObject",
    }.get(request.operation, request.operation)
    yield name + "Version" * ("versionId" in request.query), request.key
    if source := request.headers.get("x-amz-copy-source"):
        yield "GetObject", source.lstrip("/").partition("/")[2]
    for header, name in (("x-amz-acl", "PutObjectAcl"), ("x-amz-tagging", "PutObjectTagging")):
        if header in request.headers:
            yield name, request.key


@pytest.fixture
def purges(release, tmp_path, monkeypatch):
    """Gives the built-in site a CloudFront, and collects the IAM actions that it is asked for."""
    asked = set()

    class CloudFront(QuietHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            assert "/distribution/E1/invalidation" in self.path
            asked.add(f"{'Get' if self.command == 'GET' else 'Create'}Invalidation")
            self.answer(200, b"<Invalidation><Id>I1</Id><Status>Completed</Status></Invalidation>")

        do_POST = do_GET

    with serving(CloudFront) as url:
        cdn = f'[[cdns]]\nkind = "cloudfront"\nid = "E1"\nendpoint = "{url}"\n'
        (tmp_path / "site.toml").write_text(BUILTIN.read_text() + cdn)
        monkeypatch.setenv("WHEELMEND_CONFIG", str(tmp_path / "site.toml"))
        monkeypatch.setenv("WHEELMEND_R2_BUCKET", release.buckets["r2"])
        yield asked


@pytest.mark.minio
def test_the_iam_policy_allows_all_that_is_asked_and_no_more(release, mend, wire, purges):
    release.publish_broken(more={"big": File(os.urandom(9 << 20), stored=True)}, Tagging="a=b")
    # MinIO keeps no ACLs, so only a refusal to read one makes wheelmend write one.
    wire.once(lambda each: each.operation == "GetObjectAcl", lambda *_: error(403, "AccessDenied"))
    mend("abort", mend("stage").json["run"])
    for flags in ([], ["--build-tag=1"]):
        mend("rollback", mend("repackage", *flags).json["run"])
    mend("prune", "--older-than=0")
    release.client.put_bucket_versioning(
        Bucket=release.buckets["s3"], VersioningConfiguration={"Status": "Enabled"}
    )
    mend("doctor", "--channel=test,release", "--no-r2")

    policy = (ROOT / "examples/iam-policy.json").read_text()
    assert set(re.findall(r'"cloudfront:(\w+)', policy)) == purges
    granted = [
        (action.removeprefix("s3:"), statement["Resource"].partition("/")[2])
        for statement in json.loads(policy)["Statement"]
        for action in re.findall(r"s3:\w+", str(statement["Action"]))
    ]
    used = set()
    for request in (each for each in wire.requests if each.store == "s3"):
        for name, key in permissions_for(request):
            allowing = [each for each in granted if each[0] == name and fnmatchcase(key, each[1])]
            assert allowing, f"{name} on {key}"
            used.update(allowing)
    assert used == set(granted)

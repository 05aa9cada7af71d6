"""Holds the action, the workflows, their reference and the IAM policy to the code."""

import json
import os
import re
from fnmatch import fnmatchcase

import pytest
import yaml

from tests.support.github_step import ACTION, ROOT
from tests.support.proxy import error
from tests.support.web import QuietHandler, serving
from tests.support.wheels import File
from wheelmend.github import inputs
from wheelmend.site.load import BUILTIN

REFERENCE = (ROOT / "docs/action.md").read_text()
STORE_INPUTS = {"bucket", "r2-bucket", "no-r2", "public-url"}
STORE_INPUTS |= {f"{r2}backup-{part}" for r2 in ("", "r2-") for part in ("bucket", "prefix")}
ROLE_INPUTS = {"aws-role", "aws-region", "environment"}
SHARED_INPUTS = STORE_INPUTS | {"config"} | ROLE_INPUTS
EVERY_COMMANDS_INPUTS = STORE_INPUTS | {"config", "verbose", "work-dir"}
TAKEN = {
    name: inputs.arguments_by_input(inputs.parser_for(name)) for name in inputs.ACTION_COMMANDS
}
CALLERS = [each for each in sorted(ROOT.glob("examples/github/*")) if ".yml@" in each.read_text()]
each_workflow = pytest.mark.parametrize(
    "name", ["check.yml", "doctor.yml", "repackage.yml", "runs.yml"]
)


def workflow(name):
    document = yaml.safe_load((ROOT / ".github/workflows" / name).read_text())
    return document | {"on": document[True]}  # YAML 1.1 reads `on` as a boolean.


def calling_job(path):
    [job] = (job for job in yaml.safe_load(path.read_text())["jobs"].values() if "uses" in job)
    return job


def table(heading):
    lines = re.search(rf"(?s)# {re.escape(heading)}\n.*?\n((?:\|[^\n]*\n)+)", REFERENCE)[1]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines.splitlines()]
    return {name: rest for name, *rest in rows[2:]}


def named_in(text):
    return set(re.findall(r"`([\w-]+)`", text))


def section(heading):
    return REFERENCE.partition(f"# {heading}\n")[2].partition("\n#")[0]


def test_every_flag_is_an_input_and_every_input_is_read():
    flags = {name for taken in TAKEN.values() for name in taken}
    assert flags | set(inputs.OWN_INPUTS) == ACTION["inputs"].keys()
    described = re.findall(r"[\w-]+", ACTION["inputs"]["command"]["description"])
    assert set(described) - {"or"} == TAKEN.keys()


def test_the_reference_matches_the_action():
    selecting = named_in(re.search(r"\*Selecting\* stands for .*", REFERENCE)[0])
    listed = {
        re.search(r"[\w-]+", command)[0]: set(re.findall(r"[\w-]+", row.replace("*selecting*", "")))
        | (selecting if "*selecting*" in row else set())
        for command, [row] in table("Inputs of the action").items()
    }
    assert {name: its | EVERY_COMMANDS_INPUTS for name, its in listed.items()} == {
        name: set(taken) | (EVERY_COMMANDS_INPUTS if name == "reproduce" else set())
        for name, taken in TAKEN.items()
    }
    no_flags = {*inputs.OWN_INPUTS, "old", "new", "committed-at", "indexer-wait"} - {"command"}
    assert table("Inputs that are no flag") == {
        name: [ACTION["inputs"][name]["description"]] for name in no_flags
    }
    for name in SHARED_INPUTS - ROLE_INPUTS:
        assert table("The store inputs")[name][1] == ACTION["inputs"][name]["description"]
    assert table("Outputs of the action") == {
        name: [each["description"]] for name, each in ACTION["outputs"].items()
    }


@each_workflow
def test_the_reference_matches_the_workflow(name):
    call, dispatch = (workflow(name)["on"][f"workflow_{how}"] for how in ("call", "dispatch"))
    expected = {}
    for key, each in call["inputs"].items():
        default = each.get("default", "")
        shown = default if isinstance(default, str) else json.dumps(default)
        expected[key] = [shown, each["description"]]
    assert table("The store inputs") == {key: expected.pop(key) for key in SHARED_INPUTS}
    listed = table(f"Inputs of {name}")
    only_when_called = call["inputs"].keys() - dispatch["inputs"].keys()
    if name == "repackage.yml":
        assert only_when_called & SHARED_INPUTS == {k for k in STORE_INPUTS if "backup-" in k}
        for key, meaning in table(f"Inputs for callers of {name}").items():
            assert key in only_when_called
            assert expected.pop(key) in (["", *meaning], ["false", *meaning])
        assert not only_when_called & expected.keys()
    else:
        assert not only_when_called
    if name == "runs.yml":
        others = workflow("repackage.yml")["on"]["workflow_call"]["inputs"]
        for key in named_in(section(f"Inputs of {name}").partition(" are as for ")[0]):
            assert call["inputs"][key] == others[key]
            del expected[key]
    assert listed == expected
    if call["outputs"].keys() == {"result"}:
        assert "Its output `result`" in section(name)
    else:
        assert table(f"Outputs of {name}") == {
            k: [v["description"]] for k, v in call["outputs"].items()
        }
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
                assert given.keys() <= ACTION["inputs"].keys()
                assert not given.keys() & site_inputs
                own_variables = job.get("env", {}) | step.get("env", {})
                assert not own_variables.keys() & document["env"].keys()
                # The caller comes first, since its checkout empties the workspace.
                first = job["steps"][0]
                assert first["uses"].startswith("actions/checkout@")
                assert first["with"] == {"persist-credentials": False}
                assert first.get("if") in (None, "inputs.config != ''")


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

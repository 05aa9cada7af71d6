"""Runs the committed workflows under act, offline and without Docker, from a second repository."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support import forks
from tests.support.github_api import JOB_TOKEN
from tests.support.github_step import ACTION, ROOT

PINNED_WHEELMEND = f"OWNER/wheelmend@{'0' * 40}"
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_SECRETS = ("R2_ACCOUNT_ID", "R2_ACCESS_KEY_ID", "R2_SECRET_ACCESS_KEY", "CLOUDFLARE_API_TOKEN")
_THIRD_PARTY = {
    "actions/checkout": ("checkout", ["repository", "ref", "path"]),
    "actions/setup-python": ("setup_python", ["python-version"]),
    "aws-actions/configure-aws-credentials": ("assume_role", ["role-to-assume"]),
}


@dataclass(frozen=True)
class WorkflowRun:
    log: str
    journal: list

    def steps(self, job):
        """wheelmend's commands and the other stand-ins' names, in the order they ended."""
        entries = (each for each in self.journal if each["job"] == job)
        return [each["inputs"].get("command", each["action"]) for each in entries]

    def of(self, command):
        return [each for each in self.journal if each["inputs"].get("command") == command]

    def printed(self, name):
        return re.search(rf"\| {name}=(.*)", self.log)[1]


def _write_stand_in(folder, name, inputs, outputs=()):
    script = Path(__file__).with_name("github_stand_in.py")
    pairs = ", ".join(f'"{each}": ${{{{ toJSON(inputs.{each}) }}}}' for each in inputs)
    step = {
        "id": "it",
        "shell": "bash",
        "run": f"exec '{sys.executable}' -E -S '{script}'",
        "env": {"STAND_IN": name, "STAND_IN_INPUTS": f"{{ {pairs} }}"},
    }
    action = {
        "name": name,
        "description": "stand-in",
        "inputs": {each: {"default": ""} | inputs[each] for each in inputs},
        "outputs": {each: {"value": f"${{{{ steps.it.outputs.{each} }}}}"} for each in outputs},
        "runs": {"using": "composite", "steps": [step]},
    }
    folder.mkdir(parents=True)
    (folder / "action.yml").write_text(yaml.safe_dump(action, width=100_000))


def _for_act(workflow):
    """Without `concurrency.queue`, which act refuses. act runs one workflow at a time anyway."""
    return re.sub(r"(?m)^  queue: .*\n", "", workflow)


def example(name):
    """An example caller, with a short watch over the sidecars."""
    text = (ROOT / "examples/github" / name).read_text()
    watch = '      sidecar-watch: "1"\n' * bool(re.search(r"(repackage|runs)\.yml@", text))
    return text.replace("\n    with:\n", f"\n    with:\n{watch}")


class Act:
    def __init__(self, folder, variables):
        """`variables` reach every step, except for credentials and secrets."""
        forks.address_of("wheelmend")
        self.folder, self.variables = folder, os.environ | variables
        self.caller, self.test_infra = folder / "caller", folder / "test-infra"
        self.wheelmend = folder / "wheelmend"
        _write_stand_in(self.wheelmend, "wheelmend", ACTION["inputs"], ACTION["outputs"])
        (self.wheelmend / ".github/workflows").mkdir(parents=True)
        for path in ROOT.glob(".github/workflows/*"):
            (self.wheelmend / path.relative_to(ROOT)).write_text(_for_act(path.read_text()))
        self._repositories = {PINNED_WHEELMEND: self.wheelmend}
        workflows = "".join(path.read_text() for path in ROOT.glob(".github/workflows/*"))
        for action, (name, inputs) in _THIRD_PARTY.items():
            _write_stand_in(folder / name, name, {each: {} for each in inputs})
            self._repositories[re.search(rf"{action}@\w+", workflows)[0]] = folder / name
        for name in ("restore", "save"):
            _write_stand_in(folder / "actions-cache" / name, f"{name}_cache", {"path": {}})
        pin = re.search(r"actions/cache/save(@\w+)", workflows)[1]
        self._repositories[f"actions/cache{pin}"] = folder / "actions-cache"
        (self.caller / ".github/workflows").mkdir(parents=True)
        self._git("init", "--quiet", "--initial-branch=main")
        self._git("remote", "add", "origin", "http://127.0.0.1:9/caller/releases.git")
        self._git("commit", "--quiet", "--allow-empty", "--message=Begin")

    def _git(self, *args):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        subprocess.run(["git", *identity, *args], cwd=self.caller, check=True)

    def call(self, workflow, inputs, outputs=(), succeeds=True):
        """From a caller that passes `inputs`, then prints `outputs`."""
        repository, ref = PINNED_WHEELMEND.split("@")
        uses = f"{repository}/.github/workflows/{workflow}@{ref}"
        jobs = {"call": {"uses": uses, "with": inputs, "secrets": "inherit"}}
        if steps := [
            {
                "run": f'echo "{name}=$VALUE"',
                "env": {"VALUE": f"${{{{ needs.call.outputs.{name} }}}}"},
            }
            for name in outputs
        ]:
            jobs["print"] = {"needs": "call", "runs-on": "ubuntu-latest", "steps": steps}
        caller = yaml.safe_dump({"on": "workflow_dispatch", "jobs": jobs})
        return self.dispatch(caller, {}, succeeds)

    def dispatch(self, workflow_text, inputs, succeeds=True):
        workflow, journal = self.caller / ".github/workflows/it.yml", self.folder / "journal"
        workflow.write_text(_for_act(workflow_text))
        journal.write_text("")
        checkouts = {"": self.caller, ".wheelmend": self.wheelmend, ".test-infra": self.test_infra}
        environment = {k: v for k, v in self.variables.items() if k not in _CREDENTIALS + _SECRETS}
        environment |= {
            "HOME": str(self.folder),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "ACT_DISABLE_VERSION_CHECK": "1",
            "STAND_IN_JOURNAL": str(journal),
            "STAND_IN_CACHE": str(self.folder / "kept"),
            "STAND_IN_CHECKOUTS": json.dumps(checkouts, default=str),
            "STAND_IN_CREDENTIALS": "\n".join(f"{k}={self.variables[k]}" for k in _CREDENTIALS),
            "STAND_IN_ENTRYPOINT": re.search("ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text())[
                1
            ],
        }
        secrets = {k: self.variables.get(k, "") for k in _SECRETS} | {"GITHUB_TOKEN": JOB_TOKEN}
        command = [
            *(Path(sys.executable).with_name("act"), "workflow_dispatch", "-W", workflow),
            *("-P", "ubuntu-latest=-self-hosted", "--pull=false", "--action-offline-mode"),
            *("--no-cache-server", "--container-daemon-socket", "-", "--no-skip-checkout"),
            *("--github-instance", "127.0.0.1:9"),
            f"--env=GITHUB_API_URL={self.variables['GITHUB_API_URL']}",
            "--env=GITHUB_REPOSITORY=caller/releases",
            *(f"--local-repository={name}={path}" for name, path in self._repositories.items()),
            *(f"--secret={name}={value}" for name, value in secrets.items() if value),
            # act takes Python's `True` for false.
            *(f"--input={k}={json.dumps(v) if v is True else v}" for k, v in inputs.items()),
        ]
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        done = subprocess.run(
            command, cwd=self.caller, env=environment, text=True, timeout=900, **pipes
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return WorkflowRun(done.stdout, list(map(json.loads, journal.read_text().splitlines())))

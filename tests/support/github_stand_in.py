"""What runs under act in place of a third-party action, or of the container's launch.

Each notes its use in a journal. It is a script, and needs only the standard library and forks.py.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import forks


def append(variable, text):
    with Path(os.environ[variable]).open("a") as file:
        file.write(f"{text}\n")


def checkout(inputs):
    # act leaves job.workflow_repository empty, so the path tells which repository is meant.
    source = json.loads(os.environ["STAND_IN_CHECKOUTS"])[inputs["path"]]
    shutil.copytree(source, inputs["path"] or ".", dirs_exist_ok=True)


def setup_python(inputs):
    append("GITHUB_PATH", Path(sys.executable).parent)


def assume_role(inputs):
    append("GITHUB_ENV", os.environ["STAND_IN_CREDENTIALS"])


def _copy_if_there(source, target):
    if Path(source).exists():
        shutil.copytree(source, target, dirs_exist_ok=True)


def restore_cache(inputs):
    _copy_if_there(os.environ["STAND_IN_CACHE"], inputs["path"])


def save_cache(inputs):
    _copy_if_there(inputs["path"], os.environ["STAND_IN_CACHE"])


def wheelmend(inputs):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("INPUT_")}
    environment |= {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
    _, *flags, module = json.loads(os.environ["STAND_IN_ENTRYPOINT"])
    if os.environ.get("STAND_IN_STARTS_PYTHON"):
        status = subprocess.call([sys.executable, *flags, module], env=environment)
    else:
        status = forks.Fork(module, (), environment, captures=False).wait()
    return {"status": status, "summary": Path(os.environ["GITHUB_STEP_SUMMARY"]).read_text()}


if __name__ == "__main__":
    name, inputs = os.environ["STAND_IN"], json.loads(os.environ["STAND_IN_INPUTS"])
    outcome = globals()[name](inputs) or {"status": 0}
    entry = {"job": os.environ["GITHUB_JOB"], "action": name, "inputs": inputs} | outcome
    append("STAND_IN_JOURNAL", json.dumps(entry))
    sys.exit(outcome["status"])

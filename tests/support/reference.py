"""Writes docs/reference.md from the parsers, action.yml and the workflows. `make docs` runs it."""

import json
from collections import defaultdict

import yaml

from tests.support.github_step import ACTION, ROOT
from wheelmend.cli.main import command_parser
from wheelmend.cli.overview import COMMANDS
from wheelmend.github import inputs

PAGE = ROOT / "docs/reference.md"
WORKFLOWS = ("repackage.yml", "runs.yml", "doctor.yml", "check.yml")
_START = """\
# Reference

`make docs` writes this page from the code. [Command line](cli.md) and \
[Action and workflows](action.md) explain what is in it.
"""


def workflow(name):
    document = yaml.safe_load((ROOT / ".github/workflows" / name).read_text())
    return document | {"on": document[True]}  # YAML 1.1 reads `on` as a boolean.


def _table(heading, columns, rows):
    def line(cells):
        return "| " + " | ".join(cells).replace("<", "&lt;").replace("*", r"\*") + " |"

    return "\n".join(
        [heading, "", line(columns), "|---" * len(columns) + "|", *map(line, rows), ""]
    )


def _which(names, of):
    others = [each for each in of if each not in names]
    if len(others) < len(names) / 2:
        return "all" + f" but {', '.join(others)}" * bool(others)
    return ", ".join(names)


def _flags():
    takers = defaultdict(list)
    for command in COMMANDS:
        for action in command_parser(command)._actions:
            names = ", ".join(f"`{each}`" for each in action.option_strings if each != "-h")
            meaning = (action.help or "") % {"default": action.default}
            takers[names or f"`{action.metavar or action.dest.upper()}`", meaning].append(command)
    rows = sorted([name, _which(its, COMMANDS), text] for (name, text), its in takers.items())
    return _table("## Flags and arguments", ["flag", "commands", "meaning"], rows)


def _described(heading, kind, outputs):
    return _table(
        heading, [kind, "meaning"], ([f"`{n}`", e["description"]] for n, e in outputs.items())
    )


def _action():
    taken = {n: inputs.arguments_by_input(inputs.parser_for(n)) for n in inputs.ACTION_COMMANDS}
    rows = []
    for name, each in ACTION["inputs"].items():
        takers = [c for c in taken if name in taken[c] or name in inputs.OWN_INPUTS]
        rows.append([f"`{name}`", _which(takers, taken), each["description"]])
    yield _table("## Inputs of the action", ["input", "commands", "meaning"], rows)
    yield _described("## Outputs of the action", "output", ACTION["outputs"])


def _workflows():
    events = {name: workflow(name)["on"] for name in WORKFLOWS}
    declared = [each["workflow_call"]["inputs"] for each in events.values()]
    shared = {n: its for n, its in declared[0].items() if all(e.get(n) == its for e in declared)}

    def row(name, each):
        default = each.get("default", "")
        shown = default if isinstance(default, str) else json.dumps(default)
        return [f"`{name}`", shown and f"`{shown}`", each["description"]]

    columns = ["input", "default", "meaning"]
    yield _table("## Inputs of every workflow", columns, (row(*each) for each in shared.items()))
    for name, on in events.items():
        own = (row(*e) for e in on["workflow_call"]["inputs"].items() if e[0] not in shared)
        yield _table(f"## Inputs of {name}", columns, own)
        dispatched = on["workflow_dispatch"]["inputs"]
        if only := [
            f"`{each}`" for each in on["workflow_call"]["inputs"] if each not in dispatched
        ]:
            yield f"A dispatch holds 25 inputs, so only a caller can give {', '.join(only)}.\n"
        yield _described(f"## Outputs of {name}", "output", on["workflow_call"]["outputs"])


def page():
    commands = ([f"`{name}`", each.summary] for name, each in COMMANDS.items())
    listed = _table("## Commands", ["command", "is to"], commands)
    return "\n".join([_START, listed, _flags(), *_action(), *_workflows()])


if __name__ == "__main__":
    PAGE.write_text(page())

"""The commands, grouped by job, each with an example. A test runs the examples in this order."""

from typing import NamedTuple


class Command(NamedTuple):
    """A module of this package with `add_arguments` and `run`, imported only when it is used."""

    summary: str
    examples: tuple[str, ...]
    """Command lines, without the word `wheelmend`."""


def _command(summary: str, *examples: str) -> Command:
    return Command(summary, examples)


GROUPS = {
    "Set up": {
        "site": _command("check a site file, and show what it says", "site"),
        "doctor": _command("rehearse a run on the real stores", "doctor --channel test"),
        "recipes": _command("list and explain recipes", "recipes", "recipes fix.toml"),
    },
    "Find faults": {
        "audit": _command("find faults in wheels", "audit dist/*.whl --save-recipe recipes"),
        "check": _command(
            "find the faults of a whole channel, and mend its index",
            "check --channel test",
            "check --package demo --fix --dry-run",
        ),
        "status": _command(
            "tell which recipes a release still needs", "status --package demo==1.0"
        ),
    },
    "Fix wheels": {
        "plan": _command(
            "say what a fix would change", "plan --package demo==1.0 --recipe fix.toml"
        ),
        "repackage": _command(
            "fix wheels on the site, or into a folder",
            "repackage --wheel dist/*.whl --recipe fix.toml --output-dir fixed",
            "repackage --package demo==1.0 --recipe fix.toml --dry-run",
            "repackage --package demo==1.0 --recipe fix.toml",
        ),
        "reproduce": _command(
            "check a changed wheel against its public record",
            "reproduce https://example.org/files/demo-1.0-1-py3-none-any.whl",
        ),
        "diff": _command("compare two wheels", "diff dist/*.whl fixed/*.whl"),
    },
    "Release": {
        "publish": _command(
            "put wheels and sdists on a channel",
            "publish dist --channel nightly",
            "publish --from-index https://example.org/simple --package idna --links-only",
        ),
        "index": _command("write a channel's pages from its files", "index --config site.toml"),
        "promote": _command(
            "copy a release from one channel to another",
            "promote --from test --to release --package demo==1.0 --dry-run",
            "promote --from test --to release --package demo==1.0",
        ),
        "withdraw": _command(
            "yank wheels, take them away, or retire old versions",
            "withdraw --channel nightly --older-than 60 --keep-last 5 --remove --dry-run",
            "withdraw --channel release --package demo==1.0 --reason broken --remove --dry-run",
        ),
    },
    "Take a run one step at a time": {
        "stage": _command(
            "back up and prepare wheels; users see nothing yet",
            "stage --package demo==1.0 --recipe fix.toml --build-tag 1",
        ),
        "commit": _command("make a staged run live", "commit --run last"),
        "refresh": _command("make links and sidecars match the live wheels", "refresh --run last"),
        "verify": _command("check that users get what a run wrote", "verify --run last --rehash"),
    },
    "Look back and undo": {
        "runs": _command("list the runs, or show one in full", "runs", "runs last"),
        "rollback": _command("undo a run", "rollback last --dry-run", "rollback last"),
        "abort": _command(
            "give up a run that is not finished",
            "plan --package demo==1.0 --recipe fix.toml --build-tag 2 --save",
            "abort last",
        ),
        "prune": _command("delete the backups of old runs", "prune --older-than 30 --dry-run"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}


def overview() -> str:
    """The list of commands, grouped by job, that `wheelmend --help` shows."""
    lines = [
        "Fix published wheels in place, and publish, check and promote a static package index."
    ]
    for job, group in GROUPS.items():
        lines += ["", f"{job}:", *(f"  {name:<11}{each.summary}" for name, each in group.items())]
    return "\n".join(lines)


def examples_of(*names: str) -> str:
    """The examples of these commands, for the end of a help text."""
    lines = (f"  wheelmend {line}" for name in names for line in COMMANDS[name].examples)
    return "\n".join(["examples:", *lines])

"""Turns the action's inputs into a command line. Each is named after the flag that it sets."""

import os
from argparse import Action, ArgumentParser

from actions_toolkit import core

from wheelmend.cli.main import Parser, command_parser, with_runner
from wheelmend.cli.overview import COMMANDS
from wheelmend.errors import UsageError
from wheelmend.github import indexer
from wheelmend.spelling import suggest, words

WAIT = "wait-for-indexer"
ACTION_COMMANDS = (*(command for command in COMMANDS if command not in ("recipes", "site")), WAIT)
OWN_INPUTS = (
    "command",
    "github-token",
    "comment-on",
    "comment-key",
    "issue",
    "summary",
    "note",
    "result-file",
)
_NO_INPUT = ("help", "json", "wheels")  # audit's WHEEL... is the input `wheel`.
_READ_ONLY = ("plan", "verify", "runs", "audit", "diff", "reproduce", "status", WAIT)


def boolean(name: str, default: bool = False) -> bool:
    """Reads an input that must be true or false. Raises UsageError for any other word."""
    value = core.get_input(name)
    if value.lower() not in ("true", "false", ""):
        raise UsageError(f"The input {name} is {value!r}.", "Set it to true or false.")
    return value.lower() == "true" if value else default


def chosen_command() -> str:
    """The input `command`. Raises UsageError if it is missing or unknown."""
    command: str = core.get_input("command").lower()
    if command not in ACTION_COMMANDS:
        problem = f"is {command!r}, which is no command" if command else "is missing"
        raise UsageError(f"The input command {problem}.", suggest(command, ACTION_COMMANDS))
    return command


def parser_for(command: str) -> ArgumentParser:
    """The argument parser of one of the action's commands."""
    if command != WAIT:
        return command_parser(command)
    parser = Parser(WAIT)
    indexer.add_arguments(parser)
    return with_runner(parser, indexer.run)


def arguments_by_input(parser: ArgumentParser) -> dict[str, Action]:
    """The parser's arguments, by the name of the input that sets each."""
    named = {
        name.lstrip("-"): action
        for action in parser._actions
        for name in action.option_strings or [action.dest]
    }
    return {name: action for name, action in named.items() if action.dest not in _NO_INPUT}


def _given() -> list[str]:
    """The inputs that are set, even undeclared ones such as a misspelt `dry_run`.

    The runner passes those on with a mere warning.
    """
    names = (name[6:].lower() for name in os.environ if name.startswith("INPUT_"))
    return sorted(name for name in names if core.get_input(name) and name not in OWN_INPUTS)


def _values(name: str, action: Action) -> list[str]:
    value: str = core.get_input(name)
    if name == "wheel" or not isinstance(action.default, list):
        return [value]
    if name in (
        "recipe",
        "waive",
        "paths",
        "package",
    ):  # The command splits these, as a path may hold spaces.
        return list(filter(None, core.get_multiline_input(name)))
    return words([value])


def _require_honoured(command: str, given: list[str], taken: dict[str, Action]) -> None:
    asked = [name for name in given if core.get_input(name).lower() != "false"]
    if "dry-run" not in taken and boolean("dry-run"):
        if (
            command not in _READ_ONLY
            or boolean("save")
            or boolean("refresh")
            or (command == WAIT and "run" in given)
        ):
            raise UsageError(
                f"The command {command} would write, and has no dry run.",
                "Use the command repackage with dry-run: true, or take dry-run out.",
            )
        asked.remove("dry-run")
    if stray := [name for name in asked if name not in taken]:
        raise UsageError(
            f"The command {command} does not take the input {stray[0]}.", suggest(stray[0], taken)
        )


def arguments(command: str, parser: ArgumentParser) -> list[str]:
    """Builds the command line from the inputs. Raises UsageError for a wrong or missing one."""
    taken, given = arguments_by_input(parser), _given()
    _require_honoured(command, given, taken)
    flags: list[str] = []
    positional: list[str] = []
    for name, action in taken.items():
        if name not in given:
            if action.required:
                raise UsageError(f"The command {command} needs the input {name}.", "Set it.")
        elif not action.option_strings:
            positional += _values(name, action)
        elif action.nargs == 0:
            flags += [f"--{name}"] if boolean(name) else []
        else:
            # With `=` and `--`, a value that starts with a hyphen stays a value.
            flags += [f"--{name}={value}" for value in _values(name, action)]
    return [*flags, "--", *positional] if positional else flags

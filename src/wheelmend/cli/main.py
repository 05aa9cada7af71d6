"""Parses the command line, runs one command, and turns its end into an exit status."""

import argparse
import errno
import json
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from wheelmend import __version__
from wheelmend.cli.process import failed, supervise
from wheelmend.cli.streams import ForgivingStream, forgiving_output
from wheelmend.cli.terminal import show, terminal_reporter
from wheelmend.cli.view import Output, printable
from wheelmend.errors import InterruptError, UsageError, WheelmendError, from_os_error
from wheelmend.progress import Reporter

# Each is a module of this package with `add_arguments` and `run`, imported only when it is used.
COMMANDS = {
    "repackage": "plan, stage, commit and verify in one go; or fix into --output-dir",
    "plan": "say what would change, from a few ranged reads",
    "stage": "back up and prepare the new wheels; users see nothing yet",
    "commit": "make a staged run live, and refresh sidecars and index links",
    "refresh": "bring sidecars and index links in line with the live wheels",
    "verify": "check that wheels, sidecars and pages agree everywhere",
    "runs": "list the runs, newest first",
    "rollback": "bring back what a run replaced",
    "abort": "give up a run and drop its open uploads",
    "prune": "delete the backups of old runs",
    "site": "check a site file, and show its stores and channels",
    "doctor": "rehearse on the real stores all that a run relies on",
    "recipes": "list and explain recipes",
    "audit": "find faults in wheels before users do",
    "diff": "compare two wheels",
    "status": "tell which recipes a release still needs",
}
_NOBODY_READS = (errno.EPIPE, errno.ECONNRESET)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def command_parser(command: str) -> argparse.ArgumentParser:
    parser = Parser(f"wheelmend {command}", description=COMMANDS[command], allow_abbrev=False)
    module = import_module(f"wheelmend.cli.{command}")
    module.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(execute=module.run)
    return parser


def _top_parser() -> argparse.ArgumentParser:
    parser = Parser("wheelmend", description="Fix published wheels in place.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"wheelmend {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command, summary in COMMANDS.items():
        commands.add_parser(command, help=summary)
    return parser


def execute(argv: Sequence[str], reporter: Reporter) -> Output:
    """Runs one command line. A failure comes back in the output's `error`."""

    def parse_and_run() -> Output:
        if not argv or argv[0] not in COMMANDS:
            _top_parser().parse_args(argv[:1] or ["--help"])
        args = command_parser(argv[0]).parse_args(argv[1:])
        output: Output = args.execute(args, reporter)
        return output

    return attempt(parse_and_run, reporter)


def attempt(work: Callable[[], Output], reporter: Reporter) -> Output:
    """Turns a failure into an output, which names the run that was under way."""
    try:
        return work()
    except WheelmendError as error:
        failure = error
    except OSError as error:
        failure = from_os_error(error)
    except KeyboardInterrupt:
        failure = InterruptError()
    return failed(failure, reporter)


def json_of(output: Output) -> dict[str, object]:
    if not (error := output.error):
        return output.data
    details = {"cause": error.cause, "remedy": error.remedy, "exit_status": error.exit_status}
    return output.data | {"error": details}


def _print_result(output: Output, as_json: bool, stdout: ForgivingStream) -> int:
    if as_json:
        print(json.dumps(json_of(output), indent=2))
    else:
        show(output, sys.stdout)
    stdout.flush()
    errors = [output.error] if output.error else []
    # Piped into `head`, nobody wants the rest. The exit status still tells the outcome.
    if stdout.failure and stdout.failure.errno not in _NOBODY_READS:
        run = output.data.get("run")
        errors.append(
            WheelmendError(
                f"The result could not be written to standard output: {stdout.failure.strerror}.",
                f"The work itself was not affected{f'; its run is {run}' if run else ''}. "
                "Free some space, or send the output elsewhere.",
            )
        )
    for error in errors:
        print(printable(f"error: {error.cause}\n{error.remedy}"), file=sys.stderr)
    return errors[0].exit_status if errors else 0


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    with forgiving_output() as stdout:
        reporter = terminal_reporter()
        return supervise(
            lambda: execute(words, reporter),
            lambda output: _print_result(output, "--json" in words, stdout),
            reporter,
        )

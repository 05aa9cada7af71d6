"""Parses the command line, runs one command, and turns its end into an exit status."""

import argparse
import errno
import json
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import NoReturn

from wheelmend import __version__
from wheelmend.cli.overview import COMMANDS, examples_of, overview
from wheelmend.cli.process import failed, supervise
from wheelmend.cli.streams import ForgivingStream, forgiving_output
from wheelmend.cli.terminal import fitted, show, terminal_reporter
from wheelmend.cli.verbose import logging_to
from wheelmend.cli.view import Output
from wheelmend.errors import InterruptError, UsageError, WheelmendError, from_os_error
from wheelmend.progress import Reporter
from wheelmend.spelling import suggest

_NOBODY_READS = (errno.EPIPE, errno.ECONNRESET)
_SECRETS_OF_A_URL = re.compile(r"://(?:\S*@)?([^\s?]*)\S*")


class Parser(argparse.ArgumentParser):
    """An argument parser that raises UsageError, where argparse would print and exit."""

    def error(self, message: str) -> NoReturn:
        message = _SECRETS_OF_A_URL.sub(r"://\1", message)
        raise UsageError(f"{message[0].upper()}{message[1:]}.", f"See `{self.prog} --help`.")


def command_parser(command: str) -> argparse.ArgumentParser:
    """Builds the parser of one command. Only that command's module is imported."""
    summary = COMMANDS[command].summary
    parser = Parser(
        f"wheelmend {command}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=examples_of(command),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module = import_module(f"wheelmend.cli.{command}")
    module.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return with_runner(parser, module.run)


def with_runner(
    parser: argparse.ArgumentParser, command: Callable[[argparse.Namespace, Reporter], Output]
) -> argparse.ArgumentParser:
    """Gives the parsed arguments an `execute`, which runs the command and honours --verbose."""
    parser.add_argument("--verbose", action="store_true", help="log each request, with its timing")

    def run(args: argparse.Namespace, reporter: Reporter) -> Output:
        with logging_to(reporter) if args.verbose else nullcontext():
            return command(args, reporter)

    parser.set_defaults(execute=run)
    return parser


def _show_help_or_refuse(word: str) -> None:
    if not word.startswith("-"):
        raise UsageError(f"There is no command {word!r}.", suggest(word, COMMANDS))
    parser = Parser(
        "wheelmend",
        usage="wheelmend COMMAND [FLAGS]",
        description=overview(),
        epilog=f"{examples_of('audit', 'repackage', 'rollback')}\n\n"
        "`wheelmend COMMAND --help` has the flags of one command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"wheelmend {__version__}")
    parser.parse_args([word])
    parser.error("the command must come first")


def execute(argv: Sequence[str], reporter: Reporter) -> Output:
    """Runs one command line. A failure comes back in the output's `error`."""

    def parse_and_run() -> Output:
        if not argv or argv[0] not in COMMANDS:
            _show_help_or_refuse(argv[0] if argv else "--help")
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


def json_of(output: Output, reporter: Reporter) -> dict[str, object]:
    """What `--json` prints: the result, with the warnings and the error if there are any."""
    data = output.data | ({"warnings": reporter.warnings} if reporter.warnings else {})
    if not (error := output.error):
        return data
    details = {"cause": error.cause, "remedy": error.remedy, "exit_status": error.exit_status}
    return data | {"error": details}


def _print_result(
    output: Output, as_json: bool, stdout: ForgivingStream, reporter: Reporter
) -> int:
    if as_json:
        print(json.dumps(json_of(output, reporter), indent=2))
    else:
        show(output, sys.stdout)
    stdout.flush()
    reporter.show_warnings()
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
        print(fitted(f"error: {error.cause}\n{error.remedy}", sys.stderr), file=sys.stderr)
    return errors[0].exit_status if errors else 0


def main(argv: Sequence[str] | None = None) -> int:
    """Runs wheelmend in a terminal, and returns its exit status."""
    words = sys.argv[1:] if argv is None else argv
    with forgiving_output() as stdout:
        reporter = terminal_reporter()
        return supervise(
            lambda: execute(words, reporter),
            lambda output: _print_result(output, "--json" in words, stdout, reporter),
            reporter,
        )

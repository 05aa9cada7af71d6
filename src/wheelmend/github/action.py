"""The container action: inputs in; log, annotations, outputs, summary and comment out."""

import io
import json
import os
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from actions_toolkit import core

from wheelmend.cli.main import attempt, json_of
from wheelmend.cli.process import supervise
from wheelmend.cli.streams import forgiving_output
from wheelmend.cli.terminal import show
from wheelmend.cli.view import Annotation, Block, Details, Output, Table
from wheelmend.cli.warnings_view import each_once
from wheelmend.errors import ExitStatus, from_os_error
from wheelmend.github import inputs, markdown
from wheelmend.github.api import ApiError
from wheelmend.github.comment import TrackingComment
from wheelmend.github.issue import FindingsIssue
from wheelmend.github.log import ActionLog, InertStream, mask_secrets, redacted
from wheelmend.github.outputs import outputs_of
from wheelmend.transaction.starter import workflow_run

# Each a little under GitHub's limit: 1 MiB, 65,536 characters, and 1 MB of UTF-16 for a job.
SUMMARY_LIMIT = 1_000_000
COMMENT_LIMIT = 65_000
RESULT_LIMIT = 300_000


@dataclass
class _Step:
    log: ActionLog
    comment: TrackingComment | None = None
    issue: FindingsIssue | None = None
    wants_summary: bool = True
    outputs: dict[str, str] = field(default_factory=dict)

    def execute(self) -> Output:
        """Checks every input before the command can write anything."""
        if issue := core.get_input("comment-on"):
            self.comment = TrackingComment.as_typed(issue, core.get_input("comment-key"))
        self.wants_summary = inputs.boolean("summary", default=True)
        command = inputs.chosen_command()
        if title := core.get_input("issue"):
            self.issue = FindingsIssue.as_typed(title, command)
        parser = inputs.parser_for(command)
        args = parser.parse_args(inputs.arguments(command, parser))
        # The site file says where credentials go, so only one that was named is read.
        args.looks_for_site_file = False
        with self.log.group(f"wheelmend {command}"):
            output: Output = args.execute(args, self.log)
        self.outputs = outputs_of(command, output)
        return self._with_issue_updated(output)

    def _with_issue_updated(self, output: Output) -> Output:
        """Only a check that ran to its end gets here. Notes alone keep no issue open."""
        has_findings = any(each.severity != "note" for each in output.annotations)
        try:
            if self.issue:
                page = self._page(output, COMMENT_LIMIT) + _link_to_run()
                self.issue.update(page, has_findings=has_findings)
        except ApiError as error:  # Nobody watches a scheduled run that succeeds.
            self.log.warn(str(error))
            return replace(output, error=output.error or error)
        return output

    def report(self, output: Output) -> int:
        """The comment goes last: a cancelled step has ten seconds, and GitHub may be slow."""
        shown = io.StringIO()
        show(output, shown)
        self.log.note(shown.getvalue().rstrip())
        self.log.show_warnings()
        failure = [Annotation("error", "wheelmend", str(output.error))] if output.error else []
        self.log.annotate([*failure, *output.annotations])
        status = _exit_status(output)
        try:
            self._set_outputs(output)
        except OSError as error:  # Later steps would take an empty output for "nothing to do".
            cause = f"The step's outputs were not written. {from_os_error(error).cause}"
            self.log.annotate([Annotation("error", "wheelmend", cause)])
            status = status or ExitStatus.FAILED
        path = os.environ.get("GITHUB_STEP_SUMMARY")
        if path and (self.wants_summary or output.error):
            try:
                with Path(path).open("a", encoding="utf-8") as file:
                    file.write(self._page(output, SUMMARY_LIMIT) + "\n")
            except OSError as error:
                self.log.warn(f"The job summary was not written. {from_os_error(error).cause}")
        if self.comment:
            try:
                self.comment.update(self._page(output, COMMENT_LIMIT) + _link_to_run())
            except ApiError as error:
                self.log.warn(str(error))
        self.log.show_warnings()
        return status

    def _set_outputs(self, output: Output) -> None:
        result = redacted(json.dumps(json_of(output, self.log)))
        if given := core.get_input("result-file"):
            try:
                Path(given).parent.mkdir(parents=True, exist_ok=True)
                Path(given).write_text(result, encoding="utf-8")
            except OSError as error:
                self.log.warn(f"The result-file was not written. {from_os_error(error).cause}")
        elif len(result) > RESULT_LIMIT:
            self.log.warn("The result is too large for an output. Set the input result-file.")
        run = {"run": self.log.run_id} if self.log.run_id and output.error else {}
        outputs = (
            run
            | self.outputs
            | {
                "result": result if len(result) <= RESULT_LIMIT else "",
                "warnings": redacted("\n".join(self.log.warnings)),
                "exit-status": str(_exit_status(output)),
            }
        )
        for name, value in outputs.items():
            core.set_output(name, value)

    def _page(self, output: Output, limit: int) -> str:
        title, blocks = f"wheelmend: {output.title}", list[Block]()
        if output.error:
            title += " (failed)" if output.blocks else ""
            blocks += [output.error.cause, output.error.remedy]
        shown = each_once(warnings := self.log.warnings)
        blocks += [f"Warning: {warning}" for warning in shown]
        if len(shown) < len(warnings):
            blocks.append(Details("All warnings", Table(["warning"], [[w] for w in warnings])))
        blocks += [*output.blocks, *filter(None, core.get_multiline_input("note"))]
        return redacted(markdown.render(title, blocks, limit))


def _exit_status(output: Output) -> int:
    return int(output.error.exit_status) if output.error else 0


def _link_to_run() -> str:
    return f"\n\n[Workflow run]({url})" if (url := workflow_run()) else ""


def main() -> int:
    """Runs the action's step, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # actions-toolkit never flushes.
    with forgiving_output():
        sys.stderr = InertStream()
        mask_secrets()
        if token := core.get_input("github-token"):
            os.environ["GITHUB_TOKEN"] = token
        step = _Step(ActionLog())
        return supervise(lambda: attempt(step.execute, step.log), step.report, step.log)

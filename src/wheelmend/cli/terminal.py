"""Progress on standard error, results on standard output."""

import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, TextIO

from wheelmend import stopping
from wheelmend.cli.layout import table_lines, wrapped
from wheelmend.cli.view import Code, Output, Table, printable
from wheelmend.cli.warnings_view import each_once
from wheelmend.progress import Advance, Reporter

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 10
_LOG_WIDTH = 120
_BAR_AND_FIGURES = 34


class LineReporter(Reporter):
    """Plain lines, for a log."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._warned: dict[str, None] = {}
        self._shown = 0

    @property
    def warnings(self) -> list[str]:
        with self._lock:
            return list(self._warned)

    def note(self, message: str) -> None:
        with self._lock:
            print(fitted(message, sys.stderr), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        with self._lock:
            self._warned[message] = None
            if stopping.requested.is_set():  # The result may never be shown.
                self.show_warnings()

    def show_warnings(self) -> None:
        with self._lock:
            new, self._shown = self.warnings[self._shown :], len(self._warned)
            for message in each_once(new):
                self._show_warning(message)

    def _show_warning(self, message: str) -> None:
        self.note(f"warning: {message}")

    @contextmanager
    def task(self, description: str, total_bytes: int) -> Iterator[Advance]:
        started = last_line = time.monotonic()
        done = 0

        def advance(byte_count: int) -> None:
            nonlocal done, last_line
            with self._lock:
                done += byte_count
                now = time.monotonic()
                if done and now - last_line >= _SECONDS_BETWEEN_LINES:
                    last_line, rate = now, done / (now - started)
                    self.note(
                        f"{description}: {done / total_bytes:.0%}, {rate / 1e6:,.0f} MB/s, "
                        f"{(total_bytes - done) / rate:.0f} s left"
                    )

        yield advance
        seconds = time.monotonic() - started
        self.note(f"{description}: {total_bytes / 1e6:,.1f} MB in {seconds:.1f} s")


class BarReporter(LineReporter):
    """Progress bars, shown while there is a task."""

    def __init__(self) -> None:
        super().__init__()
        self._progress: Progress | None = None

    def close(self) -> None:
        if self._progress:
            self._progress.stop()

    @staticmethod
    def _new_progress() -> "Progress":
        from rich import console, progress, table

        label = table.Column(no_wrap=True)
        return progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            progress.BarColumn(None, table_column=table.Column(ratio=1)),
            progress.DownloadColumn(),
            *[progress.TransferSpeedColumn()] * ((width_of(sys.stderr) or 0) >= _LOG_WIDTH),
            progress.TimeRemainingColumn(compact=True),
            console=console.Console(stderr=True),
            transient=True,
            expand=True,
            redirect_stdout=False,
        )

    @contextmanager
    def task(self, description: str, total_bytes: int) -> Iterator[Advance]:
        with self._lock:
            bars = self._progress = self._progress or self._new_progress()
            task = bars.add_task(
                _label(description, width_of(sys.stderr) or _LOG_WIDTH), total=total_bytes
            )
            bars.start()
        try:
            yield lambda byte_count: bars.advance(task, byte_count)
        finally:
            with self._lock:
                bars.remove_task(task)
                if not bars.tasks:
                    bars.stop()


def _label(description: str, width: int) -> str:
    """A wheel's name is cut at its start, since Python and platform tell one bar from the next."""
    verb, _, name = printable(description).rpartition(" ")
    name = re.sub(r"-(\w+)-(?=\1)", "-", name.rpartition("/")[2]).partition(".whl")[0]
    room = max(min(width - _BAR_AND_FIGURES, 76) - len(verb) - 1, 10)
    return f"{verb} {name if len(name) <= room else '…' + name[1 - room :]}"


def terminal_reporter() -> Reporter:
    """Progress bars if standard error is a terminal, and plain lines otherwise."""
    return BarReporter() if sys.stderr.isatty() else LineReporter()


def width_of(file: TextIO) -> int | None:
    """The terminal's width in columns. None for a file or a pipe."""
    return max(shutil.get_terminal_size().columns, 20) if file.isatty() else None


def fitted(text: str, file: TextIO) -> str:
    """Wraps text to the terminal's width. For a log, each sentence stays on one line."""
    width = width_of(file)
    return "\n".join(wrapped(text, width, "  ")) if width else printable(text)


def show(output: Output, file: TextIO) -> None:
    """Prints a result, with tables and code set apart from the sentences around them."""
    lines: list[str] = []
    for block in output.blocks:
        if isinstance(block, Table):
            lines += ["", *table_lines(block, width_of(file) or _LOG_WIDTH), ""]
        elif isinstance(block, Code):
            lines += ["", fitted(f"{block.caption}:", file), printable(block.text.rstrip()), ""]
        elif isinstance(block, str):
            lines += ["", fitted(block, file), ""] if "\n" in block else [fitted(block, file)]
    kept = (line for before, line in pairwise(["", *lines]) if line or before)
    if text := "\n".join(kept).rstrip("\n"):
        print(text, file=file)

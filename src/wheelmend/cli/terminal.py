"""Progress on standard error, results on standard output."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import TYPE_CHECKING, TextIO

from wheelmend.cli.view import Code, Hash, Output, Table, printable
from wheelmend.progress import Advance, Reporter

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 10
_SHORT_HASH = 12


class LineReporter(Reporter):
    """Plain lines, for a log."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._warned: set[str] = set()

    def note(self, message: str) -> None:
        with self._lock:
            print(printable(message), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        with self._lock:
            if message not in self._warned:
                self._warned.add(message)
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

        label = table.Column(ratio=3, no_wrap=True, overflow="ellipsis")
        return progress.Progress(
            progress.TextColumn("{task.description}", markup=False, table_column=label),
            progress.BarColumn(None, table_column=table.Column(ratio=1)),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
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
            task = bars.add_task(printable(description), total=total_bytes)
            bars.start()
        try:
            yield lambda byte_count: bars.advance(task, byte_count)
        finally:
            with self._lock:
                bars.remove_task(task)
                if not bars.tasks:
                    bars.stop()


def terminal_reporter() -> Reporter:
    return BarReporter() if sys.stderr.isatty() else LineReporter()


def show(output: Output, file: TextIO) -> None:
    for block in output.blocks:
        if isinstance(block, Table):
            (_draw_table if file.isatty() else _print_table)(block, file)
        elif isinstance(block, Code):
            print(printable(f"{block.caption}:\n{block.text.rstrip()}"), file=file)
        else:
            print(printable(block), file=file)


def _print_table(block: Table, file: TextIO) -> None:
    """For a log, where whole names and hashes matter more than the width."""
    lines = [
        line
        for row in (block.columns, *block.rows)
        for line in zip_longest(*(printable(cell).split("\n") for cell in row), fillvalue="")
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    print("", *padded, "", sep="\n", file=file)


def _draw_table(block: Table, file: TextIO) -> None:
    from rich import box, console, table, text

    grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(block.columns):
        holds_hashes = any(isinstance(row[index], Hash) for row in block.rows)
        grid.add_column(title, overflow="fold", no_wrap=holds_hashes)
    for row in block.rows:
        cells = (cell[:_SHORT_HASH] if isinstance(cell, Hash) else cell for cell in row)
        grid.add_row(*(text.Text(printable(cell)) for cell in cells))
    console.Console(file=file).print(grid)

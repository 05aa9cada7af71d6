"""Watches over one command: reports its stalls, and ends it in good order when told to stop."""

import atexit
import ctypes
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from wheelmend import stalls, stopping
from wheelmend.cli.view import Output
from wheelmend.errors import ExitStatus, InterruptError, WheelmendError
from wheelmend.progress import Reporter
from wheelmend.threads import wait_for_workers

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
STALL_SECONDS = 10.0
_SECONDS_FOR_WORKERS = 1.0
# The last moments before the deadline: for the report, and then for the kernel.
_SECONDS_TO_REPORT, _SECONDS_TO_EXIT = 1.0, 0.3
_M_ARENA_MAX = -8  # From glibc's malloc.h.

atexit.register(gc.freeze)  # Python's last search for garbage would take a third of a second.


def failed(error: WheelmendError, reporter: Reporter) -> Output:
    """The output of a command that failed. It names the run that was under way."""
    return Output("Failed", (), {"run": reporter.run_id} if reporter.run_id else {}, error)


def supervise(
    work: Callable[[], Output], report: Callable[[Output], int], reporter: Reporter
) -> int:
    """Does the work, and reports it. After a signal it does not return, but ends the process."""
    gc.set_threshold(50_000)  # A directory is tens of thousands of objects, and no garbage.
    sys.setswitchinterval(0.0005)  # A hashing thread waits this long for the GIL at each chunk.
    # glibc makes up to eight heaps a core, and each keeps the buffers that its threads have freed.
    if mallopt := getattr(ctypes.pythonapi, "mallopt", None):
        mallopt(_M_ARENA_MAX, 2)
    return _Supervisor(report, reporter).run(work)


class _Supervisor:
    """After a signal the main thread only unwinds. Another winds up, so no stall can hold that."""

    def __init__(self, report: Callable[[Output], int], reporter: Reporter) -> None:
        self._report, self._reporter = report, reporter
        self._is_working = True
        self._told_to_stop = False
        self._main_is_done, self._has_news = threading.Event(), threading.Event()

    def run(self, work: Callable[[], Output]) -> int:
        # `nohup` asks for a hang-up to be ignored. The rest need a handler even where they are at
        # their default, since a container's first process gets no signal that it does not handle.
        ignores_hang_up = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        numbers = [each for each in _SIGNALS if not (each == signal.SIGHUP and ignores_hang_up)]
        before = {number: signal.getsignal(number) for number in numbers}
        for watch in (self._report_stalls, self._await_stop):
            threading.Thread(target=watch, daemon=True).start()
        try:
            for number in numbers:
                signal.signal(number, self._on_signal)
            output = work()
            self._is_working = False
            return ExitStatus.INTERRUPTED if stopping.requested.is_set() else self._report(output)
        finally:
            self._is_working = False
            self._main_is_done.set()
            self._has_news.set()
            if stopping.requested.is_set():
                threading.Event().wait()  # Whatever the interrupt was turned into is dropped.
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_signal(self, _number: int, _frame: object) -> None:
        if self._told_to_stop:  # A second signal must not cut the last duty short.
            return
        self._told_to_stop = True
        if self._is_working:
            stopping.request()
            self._has_news.set()
            raise KeyboardInterrupt
        _exit_in(stopping.SECONDS_TO_STOP - _SECONDS_TO_EXIT)  # Only the report is left.

    def _report_stalls(self) -> None:
        last_line = 0.0
        while not self._main_is_done.wait(STALL_SECONDS / 10):
            now, waits = time.monotonic(), stalls.longer_than(STALL_SECONDS)
            if waits and now - last_line >= STALL_SECONDS:
                others = len({wait.where for wait in waits}) - 1
                self._reporter.note(
                    f"No answer about {waits[0].where} for {now - waits[0].since:.0f} s"
                    f"{f', nor about {others} more' if others else ''}; still waiting."
                )
                last_line = now

    def _await_stop(self) -> None:
        self._has_news.wait()
        if not stopping.requested.is_set():
            return
        _exit_in(stopping.seconds_left(but_for=_SECONDS_TO_EXIT))
        stopping.set_exempt(True)
        stopping.do_last_duty()
        wait_for_workers(min(_SECONDS_FOR_WORKERS, stopping.seconds_left(_SECONDS_TO_REPORT)))
        self._main_is_done.wait(stopping.seconds_left(_SECONDS_TO_REPORT))
        self._reporter.close()
        self._reporter.show_warnings()
        self._report(failed(InterruptError(), self._reporter))
        sys.stdout.flush()
        sys.stderr.flush()
        # A normal exit would wait for the workers that are stuck. This removes what they leave.
        atexit._run_exitfuncs()
        os._exit(ExitStatus.INTERRUPTED)


def _exit_in(seconds: float) -> None:
    """Even if the output is a pipe that is full, and that nobody reads."""
    timer = threading.Timer(seconds, os._exit, [ExitStatus.INTERRUPTED])
    timer.daemon = True
    timer.start()

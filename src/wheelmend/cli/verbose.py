"""`--verbose`: wheelmend's own log of requests and timings.

The libraries' logs stay off, since they hold signed headers and whole URLs.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from wheelmend.progress import Reporter


class _ToReporter(logging.Handler):
    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self._reporter, self._started = reporter, time.time()

    def emit(self, record: logging.LogRecord) -> None:
        self._reporter.note(f"{record.created - self._started:7.3f} s  {record.getMessage()}")


@contextmanager
def logging_to(reporter: Reporter) -> Iterator[None]:
    """Sends the debug log to the reporter, with the seconds since the command began."""
    logger, handler = logging.getLogger("wheelmend"), _ToReporter(reporter)
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.debug("The command has ended.")
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)

"""How long work tells its caller what is going on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

Advance = Callable[[int], None]


class Reporter:
    """Takes notes, warnings and progress from any thread.

    This base class shows nothing. The terminal and the action override it.
    """

    run_id: str | None = None
    """The run that the command works on, so that a failure can name it."""

    @property
    def warnings(self) -> Sequence[str]:
        """Each once, in the order in which they came."""
        return ()

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def show_warnings(self) -> None:
        """Warnings are held back until the result is shown, or until a run is about to write."""

    def close(self) -> None:
        """Clears the screen of tasks that will never end."""

    @contextmanager
    def task(self, description: str, total_bytes: int) -> Iterator[Advance]:
        yield lambda _byte_count: None


SILENT = Reporter()

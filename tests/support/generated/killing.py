"""Ends a command in this process at its first write that users can see, as a kill would."""

import os
from contextlib import contextmanager
from unittest.mock import patch


class Killed(BaseException):
    """No handler of wheelmend's catches it, so nothing is salvaged or reported."""


@contextmanager
def killed_after_a_write_in(folder):
    """From then on no thread renames or deletes any file. tests/test_sweep.py has real kills."""
    is_dead = False

    def fatal(call):
        def wrapper(*paths, **options):
            nonlocal is_dead
            if not is_dead:
                call(*paths, **options)
                is_dead = os.path.realpath(paths[-1]).startswith(f"{os.path.realpath(folder)}/")
            if is_dead:
                raise Killed

        return wrapper

    with patch("os.replace", fatal(os.replace)), patch("os.unlink", fatal(os.unlink)):
        yield

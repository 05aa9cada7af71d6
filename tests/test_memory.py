"""Memory must not grow with the number of threads or cores."""

import platform

import pytest

from tests.support.programs import run_python

COMMAND_WITH_THREADS = """
import ctypes, threading
from wheelmend.cli.process import supervise
from wheelmend.progress import SILENT
from wheelmend.threads import in_parallel

together = threading.Barrier(8)
work = lambda: in_parallel(lambda _: (bytearray(50_000), together.wait()), range(8))
supervise(work, lambda _: 0, SILENT)
ctypes.pythonapi.malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has arenas")
def test_the_threads_of_a_command_share_two_heaps(tmp_path):
    assert run_python(tmp_path, COMMAND_WITH_THREADS).stderr.count("Arena ") == 2

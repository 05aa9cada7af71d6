"""The hash that runs ahead of a local fix is the file's, or there is none."""

import hashlib
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.archives import Memory, archives, opened
from wheelmend.errors import ConflictError
from wheelmend.wheel.head_start import HeadStart
from wheelmend.wheel.source import LocalFile
from wheelmend.wheel.splice import splice, verbatim


@given(archives(), st.integers(20, 3000), st.integers(0, 3000), st.integers(50, 1000))
def test_a_head_start_gives_the_hash_of_a_wheel_without_edits(archive, chunk, lead, step):
    wheel = opened(archive[1], chunk)
    with HeadStart(wheel.archive.source, lead, step) as head_start:
        spliced = splice(wheel, head_start=head_start)
    assert spliced.old_sha256 == spliced.sha256 == hashlib.sha256(archive[1]).hexdigest()


def test_one_failed_read_in_the_head_start_gives_no_hash():
    class Flaky(Memory):
        def read(self, start, stop):
            if start == 300:
                raise OSError("one bad sector")
            return super().read(start, stop)

    source = Flaky(bytes(1000))
    with HeadStart(source, step=100) as head_start, pytest.raises(OSError, match="bad sector"):
        verbatim(source, head_start=head_start)


def test_a_rewrite_that_keeps_size_and_mtime_is_noticed(tmp_path):
    path = tmp_path / "wheel"
    path.write_bytes(b"old")
    before, source = path.stat(), LocalFile(path)
    with HeadStart(source, step=1) as head_start:
        while path.stat().st_ctime_ns == before.st_ctime_ns:  # The kernel's clock is coarse.
            path.write_bytes(b"new")
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        with pytest.raises(ConflictError, match="changed while it was being read"):
            verbatim(source, head_start=head_start)


def test_a_failed_splice_does_not_wait_for_the_head_start():
    starts = []

    class Slow(Memory):
        def read(self, start, stop):
            starts.append(start)
            time.sleep(0.01)
            return super().read(start, stop)

        def stream(self, start, stop):
            yield from (self.data[:1000], self.data[1000:1500], self.data[1500:1600])
            raise KeyboardInterrupt

    source = Slow(bytes(2000))
    with HeadStart(source, 1200, 1) as head_start, pytest.raises(KeyboardInterrupt):
        verbatim(source, head_start=head_start)
    assert len(starts) < 1000

"""Runs commands in a process that has done all the importing, or in a fork of it.

Starting Python and making boto3's clients costs more than a whole run on a small release.
"""

import gc
import json
import os
import socket
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import botocore.endpoint

from tests.support.programs import Result
from tests.support.sweep import file_faults
from wheelmend.cli.main import main
from wheelmend.store import s3
from wheelmend.transaction import lease

_LONGEST_MESSAGE = 1 << 16


class Warm(ExitStack):
    """The process to fork from. It runs one command at a time, with these variables."""

    def __init__(self, variables):
        super().__init__()
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            root = str(Path(__file__).parents[3])
            environment = os.environ | variables | {"PYTHONPATH": root}
            command = [sys.executable, "-m", __name__]
            process = subprocess.Popen(command, stdin=theirs, env=environment)
        self._process = self.enter_context(process)
        self.enter_context(self._line)
        self._pipes = []

    def run(self, *args, expect=0, fork=True, **watch):
        """Without `fork`, what it loads stays loaded. `watch` goes to `file_faults.watch`."""
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        order = {"argv": list(map(str, args)), "fork": fork, "watch": watch}
        self._pipes, self._pid = [os.fdopen(reader) for reader in readers], None
        socket.send_fds(self._line, [json.dumps(order).encode()], writers)
        for writer in writers:
            os.close(writer)
        self._pid = int(self._line.recv(32))
        self._line.send(b"go")
        status = int(self._line.recv(32))  # What it prints here fits in a pipe.
        result = Result(status, *("" if pipe.closed else pipe.read() for pipe in self._pipes))
        self.close_pipes()
        assert "Traceback" not in result.stderr, result.stderr
        assert expect in (None, status), f"{args[0]}: exit {status}\n{result.stderr}"
        return result

    def cpu_seconds(self):
        """Of all the commands so far, and of the test that runs them."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().split()
        ticks = sum(map(int, fields[13:17]))
        return {"wheelmend": ticks / os.sysconf("SC_CLK_TCK"), "test": time.process_time()}

    def send_signal(self, number):
        os.kill(self._pid, number)

    def close_pipes(self):
        for pipe in self._pipes:
            pipe.close()


def _run(line, order, outputs):
    line.send(b"%d" % os.getpid())
    line.recv(32)
    for number, output in enumerate(outputs, 1):
        os.dup2(output, number)
    if order["watch"]:
        file_faults.watch(**order["watch"])
    try:
        return main(order["argv"])
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.flush()


def _serve(line):
    clients, connect = [], s3.connect
    s3.connect = cache(lambda address: clients.append(client := connect(address)) or client)
    botocore.endpoint.time = SimpleNamespace(sleep=lambda seconds: None)  # No back-off.
    # A killed command's lease has expired at once, and no look at a lease depends on the time.
    lease.SECONDS_TO_EXPIRE, lease.time = 0, SimpleNamespace(monotonic=lambda: 0.0)
    sys.setswitchinterval = lambda seconds: None  # Switching often pays only for large wheels.
    own_outputs = os.dup(1), os.dup(2)
    while (received := socket.recv_fds(line, _LONGEST_MESSAGE, 2))[0]:
        order, outputs = json.loads(received[0]), received[1]
        if not order["fork"]:
            status = _run(line, order, outputs)
            for number, output in enumerate(own_outputs, 1):
                os.dup2(output, number)
            for client in clients:
                client.close()  # No two processes may share a connection.
            gc.collect()
            gc.freeze()
        elif child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        else:
            os._exit(_run(line, order, outputs))
        for output in outputs:
            os.close(output)
        line.send(b"%d" % status)


if __name__ == "__main__":
    _serve(socket.socket(fileno=os.dup(0)))

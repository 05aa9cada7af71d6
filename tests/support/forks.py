"""Runs `python -m MODULE` in a fork of a process that has already done the importing.

Starting pip or wheelmend costs several times what either does with a small wheel. This file is
also that process's script, and needs only the standard library.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import walk_packages
from select import select

_LONGEST_ORDER = 1 << 18
_starting = threading.Lock()


def _load_pip():
    for name in ("cli.main", "commands.install", "resolution.resolvelib.resolver"):
        import_module(f"pip._internal.{name}")
    # For this header, pip reads the metadata of all that is installed, and runs rustc.
    session = import_module("pip._internal.network.session")
    session.user_agent = cache(session.user_agent)
    session.user_agent()
    import_module("mimetypes").init()
    if not find_spec("_manylinux"):  # Else pip searches for it again at each platform tag.
        sys.modules["_manylinux"] = None


def _load_wheelmend():
    for module in walk_packages(import_module("wheelmend").__path__, "wheelmend."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    import_module("wheelmend.store.s3_client").is_aws()  # It parses boto3's model of S3.


PROGRAMS = {"pip": _load_pip, "wheelmend": _load_wheelmend}


def address_of(program):
    """Starts the process to fork from, unless this process or an ancestor has. It ends with us."""
    variable = f"FORKS_OF_{program.upper()}"
    with _starting:
        if variable not in os.environ:
            folder = tempfile.TemporaryDirectory(prefix="forks-")
            atexit.register(folder.cleanup)
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
                door.bind(address := f"{folder.name}/socket")
                door.listen()
                command = [sys.executable, "-P", __file__, program, str(door.fileno())]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                process = subprocess.Popen(command, pass_fds=[door.fileno()], **pipes)
            atexit.register(process.communicate)
            os.environ[variable] = address
    return os.environ[variable]


class Fork:
    """As much of subprocess.Popen as the tests need. It captures the output, unless told not to."""

    def __init__(self, module, args=(), environment=os.environ, *, captures=True, program=None):
        """With `program`, whose process it forks from, `module` is the path of a script."""
        self.args, self.returncode = [module, *map(str, args)], None
        self._outputs = [tempfile.TemporaryFile("w+") for _ in range(2 * captures)]  # noqa: SIM115
        order = {"args": self.args, "environment": dict(environment), "cwd": str(Path.cwd())}
        self._line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._line.connect(address_of(program or module.partition(".")[0]))
        streams = [file.fileno() for file in self._outputs] or [1, 2]
        socket.send_fds(self._line, [json.dumps(order).encode()], streams)
        self.pid = int(self._line.recv(32))

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select([self._line], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._line:
                self.returncode = int(self._line.recv(32))
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def communicate(self, timeout=None):
        self.wait(timeout)
        texts = []
        for file in self._outputs:
            with file:
                file.seek(0)
                texts.append(file.read())
        return texts

    def errors_so_far(self):
        return os.pread(self._outputs[1].fileno(), 1 << 20, 0).decode(errors="replace")

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(module, *args):
    """Like subprocess.run, with the output captured as text."""
    fork = Fork(module, args)
    return subprocess.CompletedProcess(fork.args, fork.wait(), *fork.communicate())


def _become(order, streams):
    """Ends as Python does, except that it does not take the modules apart."""
    for number, stream in enumerate([os.open(os.devnull, os.O_RDONLY), *streams]):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["environment"])
    (module, *sys.argv[1:]), status = order["args"], 0
    try:
        if module.endswith(".py"):
            runpy.run_path(module, run_name="__main__")
        else:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _serve(program, door):
    gc.disable()
    PROGRAMS[program]()
    gc.freeze()
    gc.enable()
    children = {}
    while sys.stdin not in (ready := select([sys.stdin, door, *children], [], [])[0]):
        for each in ready:
            if each is door:
                line = door.accept()[0]
                order, streams, *_ = socket.recv_fds(line, _LONGEST_ORDER, 2)
                ended, alive = os.pipe()  # It becomes readable when the child is gone.
                if not (child := os.fork()):
                    _become(json.loads(order), streams)
                children[ended] = child, line
                with suppress(OSError):
                    line.send(b"%d" % child)
                for descriptor in (alive, *streams):
                    os.close(descriptor)
            else:
                os.close(each)
                child, line = children.pop(each)
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
                with line, suppress(OSError):
                    line.send(b"%d" % status)


if __name__ == "__main__":
    _serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
    os._exit(0)

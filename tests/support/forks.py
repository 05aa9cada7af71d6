"""Runs `python -m MODULE` in a fork of a process that has already done the importing.

Starting pip or wheelmend costs several times what either does with a small wheel. This file is
also that process's script, and needs only the standard library.
"""

import atexit
import gc
import json
import os
import runpy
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


MODULES = {"pip": _load_pip, "wheelmend.github": _load_wheelmend}


def address_of(module):
    """Starts the process to fork from, unless this process or an ancestor has. It ends with us."""
    variable = f"FORKS_OF_{module.replace('.', '_').upper()}"
    with _starting:
        if variable not in os.environ:
            folder = tempfile.TemporaryDirectory(prefix="forks-")
            atexit.register(folder.cleanup)
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as door:
                door.bind(address := f"{folder.name}/socket")
                door.listen()
                command = [sys.executable, "-P", __file__, module, str(door.fileno())]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                process = subprocess.Popen(command, pass_fds=[door.fileno()], **pipes)
            atexit.register(process.communicate)
            os.environ[variable] = address
    return os.environ[variable]


def call(module, args=(), environment=os.environ, streams=(0, 1, 2)):
    """Like subprocess.call. `streams` are the three standard file descriptors."""
    order = {"args": list(map(str, args)), "environment": dict(environment), "cwd": str(Path.cwd())}
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect(address_of(module))
        socket.send_fds(line, [json.dumps(order).encode()], streams)
        return int(line.recv(32))


def run(module, *args):
    """Like subprocess.run, with the output captured as text."""
    with (
        Path(os.devnull).open() as nothing,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
    ):
        status = call(module, args, streams=[each.fileno() for each in (nothing, stdout, stderr)])
        stdout.seek(0), stderr.seek(0)
        return subprocess.CompletedProcess([module, *args], status, stdout.read(), stderr.read())


def _become(module, order, streams):
    """Ends as Python does, except that it does not take the modules apart."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["environment"])
    sys.argv[1:], status = order["args"], 0
    try:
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


def _serve(module, door):
    gc.disable()
    MODULES[module]()
    gc.freeze()
    gc.enable()
    children = {}
    while sys.stdin not in (ready := select([sys.stdin, door, *children], [], [])[0]):
        for each in ready:
            if each is door:
                line = door.accept()[0]
                order, streams, *_ = socket.recv_fds(line, _LONGEST_ORDER, 3)
                ended, alive = os.pipe()  # It becomes readable when the child is gone.
                if not (child := os.fork()):
                    _become(module, json.loads(order), streams)
                children[ended] = child, line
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

"""Small wheels with one fault each, and the audit's view of them."""

import hashlib
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from platform import libc_ver, machine

from tests.support.libraries import ORIGIN_RPATH, compile_library
from tests.support.native import native as as_built
from tests.support.programs import wheelmend
from tests.support.wheels import File, build_wheel
from wheelmend.errors import ExitStatus

# This host's own tag: it installs here, and allows whatever the compiler links against.
MANYLINUX = f"manylinux_{libc_ver()[1].replace('.', '_')}"
PLATFORM = f"{MANYLINUX}_{machine()}"
NAME = f"demo-1.0-py3-none-{PLATFORM}.whl"
INFO = "demo-1.0.dist-info"
ANSWER = "int answer(void) { return 42; }"
CALLER = "int answer(void); int ask(void) { return answer(); }"


def library(source, soname, *flags, needs=(), rpath=ORIGIN_RPATH):
    """`needs` lists the names of libraries that export `answer`."""
    linked = tuple((name, compile_library(ANSWER, name)) for name in needs)
    return File(compile_library(source, soname, *flags, *rpath, needs=linked), 0o100755)


def rpath(path, tag="RPATH"):
    return (f"-Wl,--{'disable' if tag == 'RPATH' else 'enable'}-new-dtags", f"-Wl,-rpath,{path}")


def opener(*strings, search=ORIGIN_RPATH):
    """A library that can dlopen each string."""
    cases = "".join(f'if (n == {n}) return dlopen("{s}", RTLD_NOW);' for n, s in enumerate(strings))
    return library(
        f"#include <dlfcn.h>\nvoid *load(int n) {{ {cases} return 0; }}",
        "libuser.so",
        "-ldl",
        rpath=search,
    )


@cache
def program():
    with tempfile.TemporaryDirectory() as folder:
        source = b"int main(void) { return 0; }"
        subprocess.run(["cc", "-xc", "-", "-o", "out"], input=source, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def resealed(data):
    """A thin file that lld signed, with the hashes of its pages brought up to date."""
    directory = data.find(b"\xfa\xde\x0c\x02")
    if directory < 0 or not data.startswith(b"\xcf\xfa\xed\xfe"):
        return data
    offset, limit = struct.unpack_from(">I12xI", data, directory + 16)
    pages = (data[:limit][at : at + 4096] for at in range(0, limit, 4096))
    hashes = b"".join(hashlib.sha256(page).digest() for page in pages)
    return data[: directory + offset] + hashes + data[directory + offset + len(hashes) :]


def native(*args):
    return resealed(as_built(*args))


def requires(*lines):
    return {"metadata": "".join(f"Requires-Dist: {line}\n" for line in lines)}


def tagged(platform, python="py3-none"):
    return f"demo-1.0-{python}-{platform}.whl"


def demo(folder, files=(), name=NAME, **options):
    return build_wheel(folder, name, {"demo/__init__.py": "", **dict(files)}, **options)


def findings(*args):
    result = wheelmend("audit", *args, "--json", expect=None)
    found = result.json["findings"]
    failed = any(finding["severity"] == "error" for finding in found)
    assert result.status == (ExitStatus.FINDINGS if failed else ExitStatus.OK)
    return found


def verdicts(*args):
    return [(finding["check"], finding["severity"]) for finding in findings(*args)]


def mended(wheel, recipe, folder):
    """The wheel after the recipe, saved as it was printed."""
    folder.mkdir(exist_ok=True)
    (folder / "pasted.toml").write_text(recipe)
    flags = ("--recipe", folder / "pasted.toml", "--output-dir", folder, "--json")
    [result] = wheelmend("repackage", "--wheel", wheel, *flags).json["wheels"]
    assert result["status"] == "fixed"
    return folder / result["filename"]

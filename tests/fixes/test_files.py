"""add-file, remove-file and alias by forwarding."""

import io
import shutil
import subprocess
import zipfile
from platform import machine

import pytest
from elftools.elf.elffile import ELFFile

from tests.fixes.bench import INFO, fix
from tests.support.libraries import NUMA, compile_library
from tests.support.wheels import File, symlink
from wheelmend.binary.elf.forwarder import MACHINES, forwarder

OTHER_MACHINE = "aarch64" if machine() == "x86_64" else "x86_64"
COUNTER = "static int calls; int bump(void) { return ++calls; }"
BOTH_NAMES = """
import ctypes, demo
lib = demo.__path__[0] + "/lib/libcount.so"
print(ctypes.CDLL(lib).bump(), ctypes.CDLL(lib + ".1").bump(), ctypes.CDLL(lib).bump())
"""


def mode_of(fixed, path):
    return zipfile.ZipFile(fixed.path).getinfo(path).external_attr >> 16 & 0o777


def add(bench, data, path="demo/lib/libnew.so.1", **keys):
    return fix("add-file", path=path, source=bench.attach("attached", data), **keys)


def with_machine(library, number):
    return library[:18] + number.to_bytes(2, "little") + library[20:]


@pytest.mark.parametrize(
    ("data", "keys", "mode"),
    [(b"text", {}, 0o644), (b"#!/bin/sh\n", {}, 0o755), (b"x", {"executable": True}, 0o755)],
)
def test_add_file_and_its_mode(bench, data, keys, mode):
    fixed = bench.fixed(bench.wheel(), add(bench, data, " .\\demo\\new ", **keys))
    assert (fixed.files["demo/new"], mode_of(fixed, "demo/new")) == (data, mode)


def test_add_file_to_the_dist_info_whatever_its_version(bench):
    fixed = bench.fixed(bench.wheel(), add(bench, b"LGPL", "*.dist-info/licenses/NUMA"))
    assert fixed.files[f"{INFO}/licenses/NUMA"] == b"LGPL"
    assert "second .dist-info" in bench.refusal(bench.wheel(), add(bench, b"", "a-1.dist-info/x"))


def test_other_content_is_replaced_only_on_request_and_keeps_its_mode(bench):
    wheel = bench.wheel({"demo/tool": File(b"old", 0o100755)})
    assert "overwrite = true" in bench.refusal(wheel, add(bench, b"new", "demo/tool"))
    fixed = bench.fixed(wheel, add(bench, b"new", "demo/tool", overwrite=True))
    assert (fixed.files["demo/tool"], mode_of(fixed, "demo/tool")) == (b"new", 0o755)


def test_a_file_may_be_removed_and_added_anew(bench):
    tables = fix("remove-file", path="demo/a"), add(bench, b"new", "demo/a")
    assert bench.fixed(bench.wheel({"demo/a": "old"}), *tables).files["demo/a"] == b"new"


def test_an_added_library_may_be_patched_by_the_same_recipe(bench):
    path = "demo/libnuma.so.1"
    added = add(bench, compile_library(NUMA, "libnuma.so.1"), path)
    fixed = bench.fixed(bench.wheel(), added, fix("set-rpath", path=path, rpath="$ORIGIN/deps"))
    assert b"$ORIGIN/deps\0" in fixed.files[path]


def test_a_library_for_another_platform_is_refused(bench):
    library = compile_library(NUMA, "libnew.so.1")
    foreign = add(bench, with_machine(library, MACHINES[OTHER_MACHINE]))
    assert f"built for Linux on {OTHER_MACHINE}" in bench.refusal(bench.wheel(), foreign)
    for platform in ("any", "win_amd64", f"macosx_11_0_{machine()}"):
        wheel = bench.wheel(name=f"demo-1-py3-none-{platform}.whl")
        assert f"the wheel for {platform}" in bench.refusal(wheel, add(bench, library))
    bench.fixed(bench.wheel(), add(bench, with_machine(library, 224), "demo/kernel.hsaco"))


def test_what_is_no_sound_library_is_refused(bench):
    assert "no ELF file" in bench.refusal(bench.wheel(), add(bench, b"libnuma.so.1.0.0"))
    cut = add(bench, compile_library(NUMA, "libnew.so.1")[:1000])
    assert "past the end of the file" in bench.refusal(bench.wheel(), cut, status=7)


@pytest.mark.parametrize(
    ("policy", "fits"),
    [
        ("manylinux2014", False),
        ("manylinux_2_24", False),
        ("manylinux_2_28", True),
        ("manylinux_2_30", True),
        ("linux", True),
    ],
)
def test_symbol_versions_must_suit_the_policy(bench, policy, fits):
    source = "long getrandom(void *, long, int); long f(void) { return getrandom(0, 0, 0); }"
    table = add(bench, compile_library(source, "libnew.so.1"))
    wheel = bench.wheel(name=f"demo-1-py3-none-{policy}_{machine()}.whl")
    if fits:
        bench.fixed(wheel, table)
    else:
        assert f"uses GLIBC_2.25, which {policy}_" in bench.refusal(wheel, table)


def test_what_a_library_needs_must_be_bundled_allowed_or_declared(bench):
    helper = compile_library(NUMA, "libhelper.so.2")
    library = compile_library(COUNTER, "libnew.so.1", needs=(("libhelper.so.2", helper),))
    assert "needs libhelper.so.2" in bench.refusal(bench.wheel(), add(bench, library))
    bench.fixed(bench.wheel({"demo/lib/libhelper.so.2": helper}), add(bench, library))
    bench.fixed(bench.wheel(), add(bench, library, external=["libhelper.so.2"]))


TREE = ["demo/a.py", "demo/a[1].a", "demo/t/", "demo/t/b.a", "demo/t/u/c.a", "demo/tt.py"]


@pytest.mark.parametrize(
    ("path", "gone"),
    [
        ("demo/a[1].a", ["demo/a[1].a"]),
        ("demo/*.a", ["demo/a[1].a"]),
        ("demo/**/*.a", ["demo/a[1].a", "demo/t/b.a", "demo/t/u/c.a"]),
        ("demo/t", ["demo/t/", "demo/t/b.a", "demo/t/u/c.a"]),
        ("demo/?/", ["demo/t/", "demo/t/b.a", "demo/t/u/c.a"]),
    ],
)
def test_remove_file(bench, path, gone):
    fixed = bench.fixed(bench.wheel(dict.fromkeys(TREE, "")), fix("remove-file", path=path))
    assert [each for each in TREE if each not in fixed.files] == gone


def test_a_slip_in_a_path_is_pointed_out(bench):
    wheel = bench.wheel({"demo/Tests.py": ""})
    _, reason = bench.untouched(wheel, fix("remove-file", path="demo/tests.py"))
    assert "nearest: demo/Tests.py" in reason


@pytest.mark.parametrize("name", ["RECORD", "METADATA", "WHEEL"])
def test_the_files_that_make_a_wheel_stay(bench, name):
    path = f"*.dist-info/{name}"
    for table in (fix("remove-file", path=path), add(bench, b"", path, overwrite=True)):
        assert f"can't touch {INFO}/{name}" in bench.refusal(bench.wheel(), table)


def counting_wheel(bench, more=()):
    library = compile_library(COUNTER, "libcount.so.1")
    return bench.wheel({"demo/__init__.py": "", "demo/lib/libcount.so.1": library, **dict(more)})


def alias(**keys):
    return fix("alias", **{"dir": "demo/lib", "libraries": ["libcount"], **keys})


def test_a_copy_is_a_second_instance_and_a_forwarder_is_not(bench):
    copied = bench.fixed(counting_wheel(bench), alias())
    assert bench.python(copied.path, BOTH_NAMES) == "1 1 2"
    for wheel in (counting_wheel(bench, {"demo/lib/libcount.so": symlink("x")}), copied.path):
        forwarded = bench.fixed(wheel, alias(method="forward"))
        assert bench.python(forwarded.path, BOTH_NAMES) == "1 2 3"
    assert len(forwarded.files["demo/lib/libcount.so"]) < 1024
    assert bench.untouched(forwarded.path, alias())[0] == "already-fixed"


@pytest.mark.parametrize("libraries", ["libother, libcount", ["libcount.so.1"], [" libcount.so "]])
def test_libraries_as_people_write_them(bench, libraries):
    fixed = bench.fixed(counting_wheel(bench), alias(libraries=libraries, dir="./demo/lib/"))
    assert fixed.changes == ["add demo/lib/libcount.so (copy of libcount.so.1)"]


@pytest.mark.parametrize(("number", "name"), [(62, "EM_X86_64"), (183, "EM_AARCH64"), (243, None)])
def test_a_forwarder_is_for_its_targets_machine(bench, number, name):
    target = with_machine(compile_library(COUNTER, "libcount.so.1"), number)
    wheel = counting_wheel(bench, {"demo/lib/libcount.so.1": target})
    if name is None:
        assert "built for riscv64" in bench.refusal(wheel, alias(method="forward"))
        return
    fixed = bench.fixed(wheel, alias(method="forward"))
    elf = ELFFile(io.BytesIO(fixed.files["demo/lib/libcount.so"]))
    tags = list(elf.get_section_by_name(".dynamic").iter_tags())
    assert (elf["e_machine"], tags[0].needed, tags[2].rpath) == (name, "libcount.so.1", "$ORIGIN")


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc")),
    reason="needs qemu-user and gcc-aarch64-linux-gnu",
)
def test_the_aarch64_forwarder_loads(tmp_path):
    program = r"""
    #include <dlfcn.h>
    #include <stdio.h>
    static int bump(const char *path) {
        return ((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "bump"))();
    }
    int main(void) {
        int first = bump("lib/libcount.so");
        printf("%d %d", first, bump("lib/libcount.so.1"));
    }
    """
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libcount.so").write_bytes(forwarder("aarch64", "libcount.so", "libcount.so.1"))
    for source, flags in (
        (COUNTER, "-shared -fPIC -o lib/libcount.so.1"),
        (program, "-ldl -o run"),
    ):
        command = ["aarch64-linux-gnu-gcc", "-xc", "-", *flags.split()]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)
    emulated = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./run"]
    assert subprocess.check_output(emulated, cwd=tmp_path) == b"1 2"

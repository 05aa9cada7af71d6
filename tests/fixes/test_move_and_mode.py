import os
import stat
import zipfile

import pytest

from tests.fixes.bench import INFO, fix
from tests.support.programs import install_over_http
from tests.support.wheels import File, symlink

FILES = {"a/": "", "a/x.py": "x", "a/y.py": "y", "a/sub/x.py": "z", "b/x.py": "x", "b/y.py": "?"}


def move(path, to, **keys):
    return fix("move-file", path=path, to=to, **keys)


@pytest.mark.parametrize(
    ("table", "moved"),
    [
        (move("a/x.py", "c/new.py"), {"a/x.py": "c/new.py"}),
        (move(".\\a\\x.py", "*.dist-info/"), {"a/x.py": f"{INFO}/x.py"}),
        (move("a/*.py", "c/"), {"a/x.py": "c/x.py", "a/y.py": "c/y.py"}),
        (move("a/sub/*.py", "a/sub/z.py"), {"a/sub/x.py": "a/sub/z.py"}),
        (move("a/sub", "c/"), {"a/sub/x.py": "c/x.py"}),
        (move("b", "b/c"), {"b/x.py": "b/c/x.py", "b/y.py": "b/c/y.py"}),
        (move("a/x.py", "b/"), {"a/x.py": "b/x.py"}),
        (move("a/y.py", "b/", overwrite=True), {"a/y.py": "b/y.py"}),
    ],
)
def test_moved_files_are_installed_in_their_new_place(bench, table, moved):
    site = bench.installed(bench.fixed(bench.wheel(FILES), table).path)
    found = {str(path.relative_to(site)): path.read_text() for path in site.rglob("*.py")}
    kept = {path: text for path, text in FILES.items() if text and path not in moved}
    assert found == kept | {new: FILES[old] for old, new in moved.items()}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (move("a/y.py", "b/"), "overwrite = true"),
        (move("a/**/x.py", "c/"), "would both become c/x.py"),
        (move("a/x.py", "b"), "both a file and a folder"),
        (move("a/sub", "b/x.py"), "both a file and a folder"),
        (move("a/x.py", "*.dist-info/METADATA"), "can't touch"),
        (move("a/x.py", "demo-1.0+cpu.data/"), "would not know where"),
    ],
)
def test_a_move_that_would_lose_or_hide_a_file_is_refused(bench, table, cause):
    assert cause in bench.refusal(bench.wheel(FILES), table)


def test_a_move_of_nothing_is_not_applicable(bench):
    assert bench.untouched(bench.wheel(FILES), move("d", "e"))[0] == "not-applicable"


def test_both_installers_get_the_modes(bench):
    def made_on_windows(member):
        if member.filename == "bin/windows":
            member.create_system = 0

    files = {
        "bin/plain": "#!/bin/sh\n" * 99,
        "bin/untyped": File(b"", 0o755),
        "bin/windows": File(b"", stat.S_IFREG | 0o755),
        "bin/link": symlink("plain"),
        "data": File(b"", stat.S_IFREG | 0o755),
    }
    wheel = bench.wheel(files, tweak=made_on_windows)
    tables = fix("set-mode", path="bin"), fix("set-mode", path="data", executable=False)
    fixed = bench.fixed(wheel, *tables)
    assert len(fixed.changes) == 4
    with zipfile.ZipFile(fixed.path) as archive:
        assert archive.getinfo("bin/plain").compress_type == zipfile.ZIP_DEFLATED
    for installer in ("pip", "uv"):
        site = bench.fresh()
        install_over_http(installer, site, fixed.path)
        runnable = {path for path in files if os.access(site / path, os.X_OK)} - {"bin/link"}
        assert runnable == {"bin/plain", "bin/untyped", "bin/windows"}

"""Makes the index that docs/getting-started.md practises on: one wheel, which pip can't install."""

import base64
import hashlib
import sys
import zipfile
from pathlib import Path

FILENAME = "demo-1.0-py3-none-any.whl"
RECORD = "demo-1.0.dist-info/RECORD"
MEMBERS = {
    "demo.py": b'print("demo works")\n',
    "demo-1.0.dist-info/METADATA": (
        b"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\nRequires-Dist: build-helper==0.1\n"
    ),
    "demo-1.0.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}


def write_wheel(path: Path) -> None:
    """Writes the same bytes each time, so that the manual can show their hash."""
    rows = ""
    for name, data in MEMBERS.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        rows += f"{name},sha256={digest},{len(data)}\n"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (MEMBERS | {RECORD: f"{rows}{RECORD},,\n".encode()}).items():
            archive.writestr(zipfile.ZipInfo(name), data)


def write_index(root: Path) -> None:
    """Writes the wheel, and the page that links to it."""
    wheel, page = root / "packages" / FILENAME, root / "simple/demo/index.html"
    for path in (wheel, page):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_wheel(wheel)
    href = f"../../packages/{FILENAME}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"
    page.write_text(f'<!DOCTYPE html>\n<a href="{href}">{FILENAME}</a>\n')


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Name one folder for the index, such as build/practice/public.")
    write_index(Path(sys.argv[1]))

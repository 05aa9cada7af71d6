"""What a person sees while wheelmend works."""

import os
import pty
import re
from contextlib import suppress
from pathlib import Path

from tests.support.libraries import broken_torch_files
from tests.support.programs import start_wheelmend
from tests.support.wheels import build_wheel, sha256, torch_name
from wheelmend.cli import terminal
from wheelmend.errors import ExitStatus


def test_a_terminal_gets_a_bar_and_short_hashes(tmp_path):
    wheel = build_wheel(tmp_path, torch_name(), broken_torch_files())
    screen, tty = pty.openpty()
    process = start_wheelmend(
        *("repackage", "--wheel", wheel, "--output-dir", tmp_path / "out"),
        stdout=tty,
        stderr=tty,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
    )
    os.close(tty)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 1 << 16):
            shown += chunk
    os.close(screen)
    assert process.wait() == 0
    assert re.search(r"splice torch.*━.*kB", shown.decode())
    assert re.search(rf" {sha256(wheel)[:12]} → ", shown.decode())


def test_a_log_gets_plain_lines_with_rate_and_time_left(monkeypatch, capsys):
    clock = iter([0, 1, 20, 80])
    monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with terminal.LineReporter().task("hash \x1b[2J", 4_000_000_000) as advance:
        advance(500_000_000)
        advance(500_000_000)
    assert capsys.readouterr().err.splitlines() == [
        r"hash \x1b[2J: 25%, 50 MB/s, 60 s left",
        r"hash \x1b[2J: 4,000.0 MB in 80.0 s",
    ]


def test_the_manual_has_every_exit_status():
    page = (Path(__file__).parents[1] / "docs/cli.md").read_text()
    assert all(f"| {status.value} |" in page for status in ExitStatus)


def test_a_character_that_the_locale_lacks_is_escaped(tmp_path):
    wheel = build_wheel(tmp_path, torch_name(), broken_torch_files())
    command = ("repackage", "--wheel", wheel, "--output-dir", tmp_path / "out", "--dry-run")
    recipe = tmp_path / "fix.toml"
    fix = '[[fix]]\nkind = "edit-metadata"\nfield = "Summary"\nset = "2×"\n'
    recipe.write_text(f'name = "x"\n{fix}', "utf-8")
    process = start_wheelmend(
        *command, "--recipe", recipe, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert r"2\xd7" in stdout

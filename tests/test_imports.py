"""What test modules share belongs in tests/support, so that each can change by itself."""

import ast
import subprocess
import sys
from pathlib import Path


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for dotted in (getattr(node, "module", None) or "", *(n.name for n in node.names)):
                yield from dotted.split(".")


def test_nothing_imports_a_test_module():
    files = list(Path(__file__).parent.rglob("*.py"))
    test_modules = {path.stem for path in files if path.stem.startswith("test_")}
    imports = {(str(path), name) for path in files for name in imported_names(path)}
    assert {(path, name) for path, name in imports if name in test_modules} == set()


def test_threads_never_see_pythons_configuration_half_loaded():
    """They look for uv and patchelf in it. Only a new process has not loaded it yet."""
    script = """
import sys, wheelmend.threads
sys.exit(not any(name.startswith("_sysconfigdata") for name in sys.modules))
"""
    assert not subprocess.run([sys.executable, "-c", script], check=False).returncode

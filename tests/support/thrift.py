"""Spares a process that runs thousands of commands the costs that one command never notices."""

import os
import shutil
import sys
import tempfile
from functools import lru_cache

from botocore import auth, endpoint_provider, hooks, utils
from urllib3 import connectionpool, poolmanager

_MEMORY, _ROOM = "/dev/shm", 4 << 30
_PURE_FUNCTIONS = [
    (auth, "_host_from_url"),
    (connectionpool, "_encode_target"),
    (connectionpool, "parse_url"),
    (hooks, "accepts_kwargs"),
    (poolmanager, "parse_url"),
    (utils, "_parse_timestamp_with_tzinfo"),
]


def keep_scratch_files_in_memory():
    """Where there is room. MinIO and the folder stores flush each file that they write."""
    if "TMPDIR" in os.environ or not os.access(_MEMORY, os.W_OK):
        return
    if shutil.disk_usage(_MEMORY).free > _ROOM and not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC:
        os.environ["TMPDIR"] = tempfile.tempdir = _MEMORY


def switch_threads_seldom():
    """wheelmend asks for frequent switches, which pay only when it hashes a large wheel."""
    sys.setswitchinterval(0.02)
    sys.setswitchinterval = lambda seconds: None


def keep_to_one_core():
    """Threads that pass the interpreter's lock between cores take a third longer."""
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if worker and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


def share_botocores_tables():
    """Each command still makes its own sessions, clients and requests."""
    for module, name in _PURE_FUNCTIONS:
        if function := getattr(module, name, None):
            setattr(module, name, lru_cache(512)(function))

    aliaser, alias = hooks.EventAliaser(None), hooks.EventAliaser._alias_event_name
    hooks.EventAliaser._alias_event_name = lambda _, name: alias(aliaser, name)

    parse, parsed = endpoint_provider.RuleSet, {}

    def rule_set(rules, **rest):
        if id(rules) not in parsed:  # The entry keeps `rules` alive, and so its id unique.
            parsed[id(rules)] = rules, parse(rules=rules, **rest)
        return parsed[id(rules)][1]

    endpoint_provider.RuleSet = rule_set

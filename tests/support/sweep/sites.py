"""The two sites of the sweep, in buckets and in folders. Each has a primary and a mirror."""

import base64
import hashlib
import re
import shutil
import signal
import threading
import time
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path

from botocore.exceptions import ClientError

from tests.support.proxy import HANG_UP, Wire, error
from tests.support.release import NO_CACHE, STORES, Release
from tests.support.sweep.moments import MOMENT, RUN_ID, Moments, steady
from tests.support.sweep.warm import Warm
from tests.support.wheels import sha256

ANSWERS = {
    "drop": HANG_UP,
    "500": error(500, "InternalError"),
    "503": error(503, "SlowDown"),
    "429": error(429, "TooManyRequests"),
    "200 with an error": error(200, "InternalError"),
}
PYTORCH = (files("wheelmend.site") / "pytorch.toml").read_text()
_VARIES_IN_A_RECORD = re.compile(rf'{RUN_ID}|{MOMENT}|"(id|created)": ?"[^"]*"'.encode())


def _without_indexer(site_file):
    return re.sub(r"(?m)^(indexer|public-url) = .*\n", "", site_file)


def _for_story(site_file, story):
    if not story.key:
        return site_file
    text = site_file.read_text().replace("[channels.test]", f"[channels.test]\n{story.key} = true")
    (own := site_file.with_stem(story.key)).write_text(text)
    return own


def _timeless(data):
    """An upload time is that of the last reset, and a record has that of its run."""
    return re.sub(rb'(data-upload-time="|\n +"time": ")[^"]*', rb"\1", data)


class Buckets(ExitStack):
    """PyTorch's site on the S3 server, behind the proxy that injects the faults."""

    def __init__(self, server, folder):
        super().__init__()
        self._release = self.enter_context(Release(server, ("sweep-s3", "sweep-r2")))
        self._client, self._buckets = server.client, self._release.buckets
        self._wire = self.enter_context(Wire(server.url))
        self._wire.r2_rules.seconds_between_writes = 0  # The fault "429" stands for this rule.
        self._wire.observers.append(self._note_write)
        self.warm = self.enter_context(Warm(self._release.environment(self._wire.urls)))
        self._site_file = folder / "no-indexer.toml"
        site = _without_indexer(PYTORCH).replace("pytorch-downloads", self._buckets["r2"])
        self._site_file.write_text(site)
        self._written, self._uploads, self._bodies, self._ours = {}, {}, {}, {}
        self._lock = threading.Lock()

    def flags(self, story):
        config = [] if story.indexer else ["--config", _for_story(self._site_file, story)]
        return ["--bucket", self._buckets["s3"], "--public-url", "", "--json", *config]

    def cpu_seconds(self):
        return self.warm.cpu_seconds() | {"server": self._release.server.cpu_seconds()}

    def _note_write(self, request, answer):
        if not request.is_write or answer.status >= 300:
            return
        where, upload = (request.store, request.key), request.query.get("uploadId")
        with self._lock:
            match request.operation:
                case "CreateMultipartUpload":
                    upload = re.search(rb"<UploadId>(.*?)<", answer.body)[1].decode()
                    self._uploads[upload] = (where, {0: _content(request)})
                case "UploadPart" | "UploadPartCopy" if upload in self._uploads:
                    self._uploads[upload][1][int(request.query["partNumber"])] = _content(request)
                case "AbortMultipartUpload":
                    self._uploads.pop(upload, None)
                case "CompleteMultipartUpload" if upload in self._uploads:
                    self._written[where] = self._uploads.pop(upload)[1]
                case "DeleteObject" if where not in self._ours:
                    self._written.pop(where, None)
                case "PutObject" | "DeleteObject":
                    self._written[where] = {request.operation: _content(request)}
                case other:
                    self._written[where] = {other: time.time()}  # Like no other state.

    def state(self):
        """Each object written since `reset` and each open upload, without ids and times."""
        kinds = {"object": self._written.items(), "upload": self._uploads.values()}
        return sorted(
            f"{kind} {store} {steady(key)} {sorted(content.items())}"
            for kind, files in kinds.items()
            for (store, key), content in files
        )

    def _listed(self):
        """With the ETag and the time, in milliseconds, of each key's last write."""
        return {
            (store, each["Key"]): (each["ETag"], each["LastModified"])
            for store, bucket in self._buckets.items()
            for each in self._client.list_objects_v2(Bucket=bucket).get("Contents", [])
        }

    def reset(self, wanted):
        """Leaves `wanted` in the buckets, and nothing else. What is untouched is not sent again."""
        for upload, ((store, key), _) in self._uploads.items():
            where = {"Bucket": self._buckets[store], "Key": key}
            with suppress(ClientError):  # A failed condition may have ended it.
                self._client.abort_multipart_upload(**where, UploadId=upload)
        listed = self._listed()
        for store, bucket in self._buckets.items():
            if extra := [{"Key": key} for at, key in listed.keys() - wanted.keys() if at == store]:
                self._client.delete_objects(Bucket=bucket, Delete={"Objects": extra, "Quiet": True})
        for (store, key), data in wanted.items():
            if self._ours.get((store, key)) != (data, listed.get((store, key))):
                self._release.put(key, data, [store], **_upload_arguments(key, data))
        listed = self._listed()
        self._ours = {where: (data, listed[where]) for where, data in wanted.items()}
        self._written, self._uploads = {}, {}

    def look(self):
        """What users can see, each file with its headers; and the backups on the primary."""
        seen, backups = {}, []
        for (store, key), version in self._listed().items():
            if not (key.startswith("whl/") or (store == "s3" and key.endswith(".bak"))):
                continue
            name = (store, steady(key))
            if self._bodies.get(name, [None])[0] != version:
                answer = self._client.get_object(Bucket=self._buckets[store], Key=key)
                headers = [answer.get(name) for name in ("ContentType", "CacheControl", "Metadata")]
                self._bodies[name] = (version, _timeless(answer["Body"].read()), headers)
            if key.startswith("whl/"):
                seen[store, key] = self._bodies[name][1:]
            else:
                backups.append(self._bodies[name][1])
        assert not self._wire.r2_rules.violations
        return seen, backups

    def survey(self, command):
        """Runs it undisturbed. Returns its result, and each request with its moment."""
        self._wire.requests.clear()
        result, moments = self.warm.run(*command, fork=False), Moments()
        return result, [(moments(_operation(r), r.key), r) for r in self._wire.requests]

    def disturb(self, command, faults):
        """Runs it with these faults, by moment."""
        moments, fired = Moments(), {}

        def intercept(request, send):
            moment = moments(_operation(request), request.key)
            if fault := faults.get(moment):
                if fault in ("lose the reply", "kill after"):
                    send()
                fired[moment] = fault
                if "dead pipe" in fault:
                    self.warm.close_pipes()
                if fault.startswith(("kill", "SIG")):
                    name = "SIGKILL" if fault.startswith("kill") else fault.split()[0]
                    self.warm.send_signal(signal.Signals[name])
                if fault in ANSWERS or fault == "lose the reply":
                    return ANSWERS.get(fault, HANG_UP)
            so_far = set(fired.copy().values())
            if so_far & {"kill", "kill after"}:
                return HANG_UP
            return "expire" in so_far and error(400, "ExpiredToken")

        self._wire.requests.clear()
        self._wire.intercept = intercept
        try:
            result = self.warm.run(*command, expect=None)
            if result.status:
                self._wire.wait_until_idle()
        finally:
            self._wire.intercept = None
        assert fired == faults, "the fault never fired"
        return result


def _operation(request):
    """A listing's prefix tells it from other listings, as a key does for the rest."""
    detail = request.query.get("partNumber") or steady(request.query.get("prefix", ""))
    return " ".join(filter(None, (request.store, request.operation, detail)))


def _content(request):
    body = request.body
    if request.key.endswith(".json"):
        body = steady(_VARIES_IN_A_RECORD.sub(b"*", body).decode()).encode()
    told = ("x-amz-meta", "x-amz-acl", "x-amz-tagging", "content-type", "cache-control")
    headers = {name: value for name, value in request.headers.items() if name.startswith(told)}
    source = [steady(request.headers.get(f"x-amz-copy-source{end}", "")) for end in ("", "-range")]
    return sorted(headers.items()), source, sha256(body)


def _upload_arguments(key, data):
    if key.endswith(".whl"):
        return {"Metadata": {"checksum-sha256": sha256(data)}}
    if key.endswith(".html"):
        return {"ContentType": "text/html", "CacheControl": NO_CACHE}
    native = base64.b64encode(hashlib.sha256(data).digest()).decode()
    return {"ChecksumAlgorithm": "SHA256", "ChecksumSHA256": native}


class Folders(ExitStack):
    """The same channels in two folders. Here a fault meets a file operation."""

    def __init__(self, folder):
        super().__init__()
        self._root, self._log = folder.resolve() / "stores", folder / "operations"
        self.warm = self.enter_context(Warm({}))
        stores = "".join(f'[[stores]]\nname = "{s}"\nurl = "stores/{s}"\n' for s in STORES)
        text = re.sub(r"(?s)\[\[stores]].*?(?=\[channels)", stores, _without_indexer(PYTORCH))
        self._site_file = folder / "folders.toml"
        self._site_file.write_text(text)

    def flags(self, story):
        return ["--config", _for_story(self._site_file, story), "--json"]

    def cpu_seconds(self):
        return self.warm.cpu_seconds()

    def state(self):
        """None, since going on from a folder costs too little to be worth sharing."""

    def reset(self, wanted):
        shutil.rmtree(self._root, ignore_errors=True)
        for (store, key), data in wanted.items():
            path = self._root / store / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o644 if path.suffix == ".html" else 0o664)

    def look(self):
        """What users can see, each file with its mode; and the backups of the primary."""
        seen, backups = {}, []
        for path in filter(Path.is_file, self._root.rglob("*")):
            store, _, key = str(path.relative_to(self._root)).partition("/")
            if store in STORES:
                seen[store, key] = (_timeless(path.read_bytes()), path.stat().st_mode)
            elif "s3" in store and path.suffix == ".bak":
                backups.append(path.read_bytes())
        return seen, backups

    def survey(self, command):
        """Runs it undisturbed. Returns its result, and its moments."""
        result = self.warm.run(*command, root=str(self._root), log=str(self._log))
        return result, [(moment, None) for moment in self._log.read_text().splitlines()]

    def disturb(self, command, faults):
        """Runs it with the one fault at its moment."""
        [(moment, fault)] = faults.items()
        watch = {"root": str(self._root), "log": str(self._log), "moment": moment, "fault": fault}
        result = self.warm.run(*command, expect=None, **watch)
        assert moment in self._log.read_text().splitlines(), "the fault never fired"
        return result

"""A small site for doctor, and a view of all that its buckets hold."""

from tests.support.programs import wheelmend
from tests.support.wheels import wheel_bytes

WHEEL = "whl/test/cpu/demo-1.0+cpu-py3-none-any.whl"
PAGE = "whl/test/cpu/demo/index.html"
PRIMARY = """\
public-url = "{public_url}"
indexer = "manage_v2"
[channels.test]
wheels = "whl/test/{{variant}}"
pages = ["whl/test/{{variant}}/{{project}}/index.html"]
[[stores]]
name = "s3"
url = "s3://{s3}"
"""
MIRROR = """\
[[stores]]
name = "r2"
url = "s3://{r2}"
kind = "r2"
credentials = "R2"
"""


class Findings(dict):
    """The probes by name and store."""

    def __init__(self, result):
        super().__init__({(each["name"], each["store"]): each for each in result.json["probes"]})
        assert len(self) == len(result.json["probes"])
        assert result.status == (8 if self.having("failed") else 0), result.stderr

    def having(self, status):
        return {key for key, each in self.items() if each["status"] == status}

    def message(self, name, store="s3"):
        return self[name, store]["message"]


class Clinic:
    def __init__(self, release, wire, site_file):
        self.release, self.wire, self.site_file = release, wire, site_file
        release.put_wheel(WHEEL, wheel_bytes(WHEEL.rpartition("/")[2], {}))
        release.write_index()
        self.describe(PRIMARY)

    def describe(self, text):
        self.site_file.write_text(
            text.format(public_url=self.release.public_url, **self.release.buckets)
        )

    @property
    def command(self):
        return ["doctor", "--config", self.site_file, "--json"]

    def doctor(self, *args):
        return Findings(wheelmend(*self.command, *args, expect=None))

    def contents(self):
        """Every version of every file, and every upload that is open."""
        client, found = self.release.client, set()
        for bucket in {*self.release.buckets.values(), *(r.bucket for r in self.wire.writes())}:
            listed = client.list_object_versions(Bucket=bucket)
            for each in listed.get("Versions", []) + listed.get("DeleteMarkers", []):
                found.add((bucket, each["Key"], each["VersionId"], each["LastModified"]))
        begun = (r for r in self.wire.requests if r.operation == "CreateMultipartUpload")
        for bucket, key in {(each.bucket, each.key) for each in begun}:
            uploads = client.list_multipart_uploads(Bucket=bucket, Prefix=key).get("Uploads", [])
            found |= {(bucket, key, "upload", each["UploadId"]) for each in uploads}
        return found

    def keep_versions(self):
        self.release.client.put_bucket_versioning(
            Bucket=self.release.buckets["s3"], VersioningConfiguration={"Status": "Enabled"}
        )

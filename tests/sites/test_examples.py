"""Each site of examples/sites takes a fix and gives it up again, as pip and uv see it."""

import json
import tomllib

import jsonschema
import pytest

from tests.support.programs import INSTALLERS, wheelmend
from tests.support.sites import EXAMPLES, FILLERS, NAME, StaticSite, s3pypi_upload
from wheelmend.site.load import BUILTIN

each_example = pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.iterdir()))


@pytest.fixture
def site(example, tmp_path, server):
    with StaticSite(tmp_path, (EXAMPLES / f"{example}.toml").read_text(), server) as served:
        FILLERS[example](served)
        yield served


@each_example
def test_a_fix_reaches_pip_and_uv_and_is_rolled_back_to_equal_bytes(site):
    before = site.files()
    for flags in ([], ["--build-tag", "1"]):
        report = site.fix(*flags).json
        assert [wheel["status"] for wheel in report["wheels"]] == ["fixed"]
        assert [site.installed(each) for each in INSTALLERS] == ["fixed", "fixed"]
        assert not [key for key in site.files() if key.endswith(".metadata")]
        assert site.fix(*flags).json["run"] is None
        site.run("rollback", report["run"])
        assert site.files() == before
    assert site.installed("uv") == "broken"


@pytest.mark.parametrize("example", ["s3pypi"])
@pytest.mark.parametrize("flags", [[], ["--build-tag", "1"]])
def test_s3pypi_can_still_upload_and_keeps_the_fix(site, flags):
    site.fix(*flags)
    s3pypi_upload(site, NAME.replace("1.0", "1.1"))
    assert site.installed("pip") == "fixed"
    assert site.installed("uv", "demo-pkg==1.1") == "broken"


@pytest.mark.parametrize("example", ["vllm"])
def test_a_reissue_is_listed_wherever_its_original_is(site):
    [wheel] = site.fix("--build-tag", "1").json["wheels"]
    pages = [data.decode() for key, data in site.files().items() if key.endswith(".html")]
    assert [page.count(f"../0123abc/{wheel['filename']}") for page in pages] == [1] * 6


@pytest.mark.parametrize("example", ["bandersnatch"])
def test_html_and_json_agree_after_a_fix(site):
    [wheel] = site.fix().json["wheels"]
    _, entry = json.loads(site.get("simple/demo-pkg/index.v1_json"))["files"]
    assert (entry["hashes"], entry["size"]) == (
        {"sha256": wheel["sha256"]},
        len(site.get(wheel["key"])),
    )
    for name in ("index.html", "index.v1_html"):
        assert wheel["sha256"].encode() in site.get(f"simple/demo-pkg/{name}")


@pytest.mark.parametrize("example", ["therock"])
def test_with_no_variant_named_all_are_meant(site):
    site.selection = []
    assert [each["variant"] for each in site.fix().json["wheels"]] == ["gfx1151", "gfx94X-dcgpu"]


def test_the_shipped_schema_is_current_and_takes_every_example():
    schema = json.loads(BUILTIN.with_name("site.schema.json").read_text())
    assert wheelmend("site", "--schema", "--json").json == schema
    for path in (BUILTIN, *EXAMPLES.iterdir()):
        jsonschema.validate(tomllib.loads(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"stores": [{"name": "a", "uri": "b"}], "channels": {}}, schema)

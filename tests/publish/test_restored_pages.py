"""A rollback brings back links and pages as they were written, and not just what they meant."""

import json

import pytest

from tests.support.checking import KEY, NAME, PAGE, demo, publish
from tests.support.folders import files_in
from tests.support.two_channels import SITE, STORES, TwoChannels
from tests.support.wheels import sha256

WHEEL, HTML, JSON = f"test/cpu/{NAME}", "test/cpu/demo/index.html", "test/cpu/demo/index.v1_json"
SELECTION = ("--channel", "test", "--package", "demo==1.0")
REMOVE = ("withdraw", *SELECTION, "--reason", "broken", "--remove")
HASH, UPLOADED = sha256(demo()), "2026-01-02T03:04:05.000000Z"
TAGS = {
    "upper case": f'<a href="../{NAME}#sha256={HASH.upper()}">',
    "egg": f"<a href='../{NAME}#sha256={HASH}&amp;egg=demo'>",
    "unescaped": f'<a data-requires-python=">=3.9" href="../{NAME}#sha256={HASH}">',
    "of this file": f'<a href="../{NAME}#sha256={HASH}" data-upload-time="{UPLOADED}" '
    'data-gpg-sig="true">',
}


@pytest.fixture
def site(tmp_path):
    with TwoChannels(tmp_path) as made:
        yield made


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("command", ["withdraw", "repackage", "check"])
def test_a_link_comes_back_byte_for_byte(site, tmp_path, tag, command):
    site.publish("test/cpu/demo-0.1+cpu-py3-none-any.whl")
    site.put(HTML, site.get(HTML) + f"{TAGS[tag]}{NAME}</a><br/>\n".encode())
    if command != "check":
        site.put(WHEEL, demo())
    (recipe := tmp_path / "recipe.toml").write_text(
        'name = "more"\n[[fix]]\nkind = "add-requirement"\nrequirement = "numpy"\n'
    )
    flags = {
        "withdraw": REMOVE[1:],
        "repackage": (*SELECTION, "--recipe", recipe),
        "check": ("--channel", "test", "--fix"),
    }
    before, run = site.get(HTML), site(command, *flags[command]).json["run"]
    assert site.get(HTML) != before
    site("rollback", run)
    assert [site.get(HTML, store) for store in STORES] == [before, before]


@pytest.mark.parametrize("command", [REMOVE, ("check", "--channel", "test", "--fix")])
def test_an_emptied_page_comes_back_with_its_mode_and_its_base(site, command):
    link = f'    <a href="{NAME}#sha256={HASH}">{NAME}</a><br/>\n'
    base = f'<base href="{site.url}/test/cpu/">'
    site.put(HTML, f"<!DOCTYPE html>\n{base}\n<body>\n{link}</body>\n".encode())
    if command == REMOVE:
        site.put(WHEEL, demo())
    for store, mode in zip(STORES, (0o640, 0o664), strict=True):
        (site.root / store / HTML).chmod(mode)
    before = [files_in(site.root / store) for store in STORES]
    run = site(*command).json["run"]
    assert not site.files()
    site("rollback", run)
    assert [files_in(site.root / store) for store in STORES] == before
    if command == REMOVE:
        assert site.installed("test/cpu", "demo") == {"demo-1.0+cpu"}


def test_an_emptied_page_of_a_bucket_comes_back_with_its_headers(release, mend):
    publish(release, [NAME])
    headers = {"ContentType": "text/html; charset=utf-8", "CacheControl": "max-age=5"}
    release.put(PAGE, release.get(PAGE), **headers)
    before = release.snapshot()
    run = mend(*REMOVE, "--variant", "cpu").json["run"]
    assert not {KEY, PAGE} & set(release.keys())
    mend("rollback", run)
    assert release.snapshot() == before
    assert {name: release.head(PAGE)[name] for name in headers} == headers


def test_a_removed_wheel_keeps_the_upload_time_that_uv_goes_by(site):
    text = SITE.format(url=site.url, more="").replace("index.html", "index.v1_json")
    (site.root / "site.toml").write_text(text)
    file = {"filename": NAME, "url": f"../{NAME}", "hashes": {"sha256": HASH}}
    file |= {"size": len(demo()), "upload-time": UPLOADED}
    page = {"meta": {"api-version": "1.1"}, "name": "demo", "versions": ["1.0+cpu"]}
    site.put(JSON, before := json.dumps(page | {"files": [file]}).encode())
    site.put(WHEEL, demo())
    site("rollback", site(*REMOVE, "--public-url", "").json["run"], "--public-url", "")
    assert site.get(JSON) == before

"""`index`, and the pages that wheelmend generates."""

import json
import os

import pytest
from pypi_simple import IndexPage, ProjectPage

from tests.support.own_index import CHANNEL, MAIN, OwnIndex, file_of
from tests.support.release import metadata_of
from tests.support.sites import NAME, OLDER, dumb_pypi, link_to, page_of
from tests.support.wheels import sha256

APP, LIB = file_of("app 1.0+a.b", "lib>=1"), file_of("Lib 1.0")
SDIST = file_of("app 1.0", tags="")
REASON = 'It says "<b>né</b>" & stops'


def as_read(site, project):
    """What a reader that shares no code with ours makes of each encoding."""
    url, key = f"{site.url}/simple/{project}/", f"simple/{project}/index"
    html = ProjectPage.from_html(project, site.get(f"{key}.html"), url)
    in_json = ProjectPage.from_json_data(json.loads(site.get(f"{key}.v1_json")), url)
    facts = "url digests requires_python metadata_digests is_yanked yanked_reason".split()  # noqa: SIM905
    one, other = (
        {each.filename: [getattr(each, fact) for fact in facts] for each in page.packages}
        for page in (html, in_json)
    )
    assert one == other
    return one, in_json


def test_files_that_were_copied_in_are_listed_as_meant(site):
    site.copy_in(APP, LIB, SDIST, ("README.txt", b"x"), days_old=3)
    site.run("index")
    assert site.gets("app") == {"app-1.0+a.b", "Lib-1.0"}
    site.run("withdraw", "--package", "app==1.0", "--reason", REASON)
    entries, in_json = as_read(site, "app")
    digests = [{"sha256": sha256(each)} for each in (APP[1], metadata_of(APP[1]))]
    url = f"{site.url}/packages/{APP[0].replace('+', '%2B')}"
    assert entries == {
        APP[0]: [url, digests[0], ">=3.9", digests[1], True, REASON],
        SDIST[0]: [
            f"{site.url}/packages/{SDIST[0]}",
            {"sha256": sha256(SDIST[1])},
            None,
            None,
            False,
            None,
        ],
    }
    assert (in_json.repository_version, in_json.versions) == ("1.1", ["1.0", "1.0+a.b"])
    for each in in_json.packages:
        status = (site.root / "packages" / each.filename).stat()
        assert each.size == status.st_size
        assert each.upload_time.timestamp() == pytest.approx(status.st_mtime, abs=0.001)
    assert IndexPage.from_html(site.get("simple/index.html")).projects == ["app", "lib"]
    assert IndexPage.from_json_data(json.loads(site.get("simple/index.v1_json"))).projects == [
        "app",
        "lib",
    ]
    assert not site.run("index").json["refreshed"]


def test_equal_files_give_equal_pages_in_any_order(tmp_path):
    files, sites = [file_of(f"lib {each}") for each in ("1.10", "1.9", "1.0")] + [APP], []
    for name, batches in {"one": [files], "other": [[each] for each in reversed(files)]}.items():
        (tmp_path / name).mkdir()
        with OwnIndex(tmp_path / name) as site:
            for batch in batches:
                site.copy_in(*batch)
                for filename, _ in batch:
                    os.utime(site.root / "packages" / filename, (1e9, 1e9))
                site.run("index")
            sites.append(site.files())
    assert sites[0] == sites[1]


def test_it_writes_only_the_pages_that_change(site):
    site.publish(APP, LIB)
    site.copy_in(newer := file_of("lib 2.0"))
    written = {url.partition("/public/")[2] for url in site.run("index").json["refreshed"]}
    assert written == {
        f"packages/{newer[0]}.metadata",
        "simple/lib/index.html",
        "simple/lib/index.v1_json",
    }


def test_dumb_pypis_index_is_taken_over_and_handed_back(site, tmp_path):
    dumb_pypi(site)
    before = site.files()
    [_, page] = sorted(
        site.run("index", "--dry-run").json["taken_over"], key=lambda e: "demo" in e["page"]
    )
    assert page["page"] == "simple/demo-pkg/index.html"
    assert {"<script>", "<input>", "text, such as 'Latest version:'"} == set(page["loses"])
    assert site.files() == before
    run = site.run("index").json["run"]
    assert site.installed("pip") == site.installed("uv") == "broken"
    assert list(as_read(site, "demo-pkg")[0]) == [OLDER, NAME]
    assert not site.run("check").json["findings"]
    taken_over = site.files()
    site.run("rollback", run)
    assert site.files() == before
    site.run("rollback", "last")
    assert site.files() == taken_over


def test_a_rollback_keeps_what_was_published_since(site):
    dumb_pypi(site)
    run = site.run("index").json["run"]
    site.publish(file_of("demo_pkg 2.0"), LIB)
    site.run("rollback", run)
    assert b"Latest version" in site.get("simple/demo-pkg/index.html")
    assert site.gets("demo-pkg", "lib") == {"demo_pkg-2.0", "Lib-1.0"}
    assert site.gets("demo-pkg<2") == {"Demo_Pkg-1.0"}


def test_it_keeps_yanks_times_and_all_links_to_files(in_bucket):
    site, old = in_bucket, file_of("lib 0.9")
    site.copy_in(LIB, old, ("lib-0.1.win32.exe", b"MZ"))
    elsewhere = "https://127.0.0.1:1/assets/lib-0.5-py3-none-any.whl"
    links = [
        link_to(*LIB, ' data-upload-time="2020-01-01T01:00:00+01:00" class="x"', "../../packages/"),
        f'<a href="../../packages/{old[0]}#md5={"0" * 32}" data-yanked="bad">old</a>',
        '<a href="../../packages/lib-0.1.win32.exe">installer</a>',
        f'<a href="{elsewhere}#sha256={"a" * 64}">asset</a>',
        '<a href="../index.html">up</a>',
    ]
    site.put("simple/lib/index.html", page_of(*links), ContentType="binary/octet-stream")
    site.put(
        "simple/only/index.html",
        page_of(links[3].replace("lib-", "only-")),
        ContentType="text/html",
    )
    before = site.files()
    result = site.run("index")
    assert result.json["taken_over"][0]["loses"] == [
        "the attribute class",
        "the link to ../index.html",
    ]
    listed = site.listed("lib")
    assert len(as_read(site, "lib")[0]) == 4
    assert listed[LIB[0]]["upload-time"] == "2020-01-01T00:00:00.000000Z"
    assert (listed[old[0]]["yanked"], listed[old[0]]["hashes"]) == (
        "bad",
        {"sha256": sha256(old[1])},
    )
    assert listed["lib-0.5-py3-none-any.whl"]["url"] == elsewhere
    assert list(site.listed("only")) == ["only-0.5-py3-none-any.whl"]
    assert site.bucket.head("simple/lib/index.html")["ContentType"] == "text/html"
    assert site.gets("lib") == {"Lib-1.0"}
    site.run("rollback", "last")
    assert site.files() == before


def test_a_wheel_that_was_overwritten_by_hand_gets_its_new_hash(in_bucket):
    site = in_bucket
    site.copy_in(LIB)
    site.run("index")
    site.run("index")
    site.copy_in(rebuilt := file_of("Lib 1.0", text="rebuilt = 1"))
    site.run("index")
    assert site.listed("lib")[LIB[0]]["hashes"] == {"sha256": sha256(rebuilt[1])}
    assert site.gets("lib") == {"Lib-1.0"}


def test_a_removed_file_that_is_copied_in_again_stays_unlisted(site):
    site.publish(LIB, newer := file_of("lib 2.0"))
    site.run("withdraw", "--package", "lib==2.0", "--remove", "--reason", "malware")
    site.copy_in(newer)
    assert "off the pages" in site.run("index").stderr
    assert site.gets("lib") == {"Lib-1.0"}
    assert "malware" in site.publish(newer).stderr
    assert site.gets("lib") == {"lib-2.0"}


def test_a_yank_outlives_its_pages(site):
    site.publish(LIB, file_of("lib 2.0"))
    site.run("withdraw", "--package", "lib==2.0", "--reason", "broken")
    for page in (site.root / "simple/lib").iterdir():
        page.unlink()
    site.run("index")
    assert site.gets("lib") == {"Lib-1.0"}


def test_a_shared_folder_gives_no_channel_anothers_files(tmp_path):
    both = MAIN + CHANNEL.format(name="test", wheels="packages", root="test")
    with OwnIndex(tmp_path, both) as site:
        site.publish(LIB, flags=["--channel", "main"])
        site.publish(file_of("lib 2.0"), flags=["--channel", "test"])
        site.copy_in(file_of("lib 3.0"))
        assert "shares" in site.run("index", "--channel", "main").json["unseen"][0]
        assert site.versions("lib") == ["1.0"]


def test_another_channels_page_that_links_to_a_file_is_not_taken_over(tmp_path):
    theirs = '[channels.theirs]\nwheels = "other"\npages = ["theirs/{project}/index.html"]\n'
    with OwnIndex(tmp_path, MAIN + theirs) as site:
        name, data = file_of("lib 1.0")
        site.copy_in((name, data))
        page = f'<h1>Ours</h1><a href="../../packages/{name}#sha256={sha256(data)}">{name}</a>'
        site.put("theirs/lib/index.html", page.encode())
        site.run("index", "--channel", "main")
        assert site.gets("lib") == site.gets("lib", index="theirs") == {"lib-1.0"}
        assert site.get("theirs/lib/index.html") == page.encode()


def test_a_broken_file_is_left_out_and_the_rest_is_listed(site):
    site.copy_in(LIB, ("lib-2.0-py3-none-any.whl", b"half"), ("lib-3.0-py3-none-any.whl", LIB[1]))
    result = site.run("index", expect=4)
    assert {each["where"].rpartition("/")[2][:7] for each in result.json["findings"]} >= {
        "lib-2.0",
        "lib-3.0",
    }
    assert site.gets("lib") == {"Lib-1.0"}


def test_the_link_to_a_deleted_file_goes(site):
    site.publish(APP, LIB, newer := file_of("lib 2.0"))
    (site.root / "packages" / newer[0]).unlink()
    site.run("index")
    assert site.gets("lib") == {"Lib-1.0"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("generate = true", "", "generate = true"),
        ("[[stores]]", 'indexer = "manage_v2"\n[[stores]]', "its indexer"),
        ('wheels = "packages"', "", 'add "wheels"'),
        ("generate = true", "generate = true\nhashes = false", '"hashes" out'),
    ],
)
def test_refusals(site, old, new, said):
    site.config.write_text(site.config.read_text().replace(old, new))
    assert said in site.run("index", expect=2).stderr

"""The CDN purge, judged by what pip and uv get through caches that hold the old bytes."""

from urllib.parse import quote

import boto3
import pytest
import requests

from tests.support.cdns import DISTRIBUTION, TOKEN, ZONE, MirrorHost, PurgeApis
from tests.support.programs import INSTALLERS, install, run_python, start_wheelmend, wheelmend
from tests.support.proxy import error
from tests.support.publishing import KEY, NAME, PAGE, VARIANTS, is_swap
from tests.support.s3 import s3_server
from wheelmend.index.purge import cdns_of, purge
from wheelmend.site.load import load_site

TOP_PAGE = "whl/test/torch/index.html"
WHEEL_PATHS = [f"/{quote(KEY)}", f"/{KEY}"]
SIDECAR_PATHS = [f"{path}.metadata" for path in WHEEL_PATHS]
PAGE_PATHS = [f"/{key}"[:end] for key in (PAGE, TOP_PAGE) for end in (None, -len("index.html"))]


@pytest.fixture
def apis(release, wire, monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", f" {TOKEN}\n")
    wire.r2_rules.seconds_between_writes = 0
    release.cdn_caches = True
    with MirrorHost(release) as host, PurgeApis(release, host) as running:
        yield running


@pytest.fixture
def config(apis, tmp_path):
    return apis.site_file(tmp_path / "site.toml")


@pytest.fixture
def mend(config):
    def run(command, *args, expect=0):
        return wheelmend(command, "--config", config, "--json", *args, expect=expect)

    return run


def served(apis):
    """The wheel, by both spellings from both hosts. Asking for it also warms the caches."""
    hosts = (apis.release.public_url, apis.mirror_host.url)
    return {requests.get(host + path).content for host in hosts for path in WHEEL_PATHS}


def test_installers_get_the_new_wheel_through_warm_caches_and_the_old_after_rollback(
    release, apis, mend, tmp_path
):
    old = release.publish_broken()[KEY]
    assert served(apis) == {old}
    apis.looks_until_done = 1

    report = mend("repackage", "--cdn-wait=0").json

    assert served(apis) == {release.get(KEY)} != {old}
    paths = sorted(WHEEL_PATHS + PAGE_PATHS)  # METADATA is as it was, so the sidecar is too.
    assert apis.purged("cloudfront") == paths
    assert apis.purged("cloudflare") == [apis.mirror_host.url + path for path in paths]
    assert (len(report["purge"]["purged"]), report["purge"]["manual"]) == (2 * len(paths), [])
    for installer, host in zip(INSTALLERS, (release.public_url, apis.mirror_host.url), strict=True):
        index = f"{host}/whl/test/rocm7.2/"
        install(installer, tmp_path / installer, "--index-url", index, "torch")
        assert run_python(tmp_path / installer).returncode == 0

    mend("repackage")
    assert apis.purged("cloudfront") == paths
    mend("rollback", report["run"], "--cdn-wait=0")
    assert served(apis) == {old}


@pytest.mark.parametrize(
    ("service", "first", "again"),
    [
        ("cloudfront", "repackage", "repackage"),
        ("cloudflare", "repackage", "commit"),
        ("cloudflare", "repackage", "refresh"),
        ("cloudfront", "rollback", "rollback"),
    ],
)
def test_a_failed_purge_is_reported_and_a_rerun_does_it(release, apis, mend, service, first, again):
    release.publish_broken()
    undone = [mend("repackage").json["run"]] if first == "rollback" else []
    served(apis)
    apis.refusals[service].append((403, "AccessDenied"))

    failed = mend(first, *undone, expect=8)

    report = failed.json
    host = release.public_url if service == "cloudfront" else apis.mirror_host.url
    assert report["state"] == "committed"
    assert report["purge"]["pending"] == sorted(host + path for path in WHEEL_PATHS + PAGE_PATHS)
    assert "Run the same command again" in failed.stderr
    assert len(served(apis)) == 2

    rerun = [again, *(undone if again == first else ["--run", report["run"]])]
    assert set(mend(*rerun).json["purge"]["purged"]) >= set(report["purge"]["pending"])
    assert served(apis) == {release.get(KEY)}
    assert not mend(*rerun).json["purge"]["purged"]


def test_a_commit_that_fails_halfway_purges_and_so_does_its_rerun(release, wire, apis, mend):
    release.publish_broken()
    wire.once(lambda request: is_swap(request, "r2"), lambda *_: error(403, "AccessDenied"))
    served(apis)

    mend("repackage", expect=8)
    assert served(apis) == {release.get(KEY), release.get(KEY, "r2")}
    assert requests.get(release.public_url + WHEEL_PATHS[0]).content == release.get(KEY)

    mend("repackage", "--cdn-wait=0")
    assert served(apis) == {release.get(KEY)}


def test_giving_up_a_half_done_commit_purges_what_went_live(release, wire, apis, mend):
    release.publish_broken()
    wire.once(lambda request: is_swap(request, "r2"), lambda *_: error(403, "AccessDenied"))
    apis.refusals["cloudfront"].append((403, "AccessDenied"))
    served(apis)
    run = mend("repackage", expect=8).json["run"]
    assert release.get(KEY) not in served(apis)
    mend("abort", run)
    assert release.get(KEY) in served(apis)


@pytest.mark.parametrize("in_steps", [False, True])
def test_a_removal_purges_the_pages_that_listed_the_wheel(release, apis, mend, in_steps):
    release.publish_broken(VARIANTS)
    release.put(TOP_PAGE, release.get(TOP_PAGE), ContentType="text/html")  # So it is cached.
    url = release.public_url + PAGE_PATHS[-1]
    assert NAME in requests.get(url).text
    command = ("withdraw", "--channel=test", "--wheel", NAME, "--reason=broken", "--remove")

    if in_steps:
        run = mend(*command, "--save").json["run"]
        mend("stage", "--run", run)
        report = mend("commit", "--run", run).json
    else:
        report = mend(*command, "--cdn-wait=0").json

    assert NAME not in requests.get(url).text
    assert apis.purged("cloudfront") == sorted(WHEEL_PATHS + SIDECAR_PATHS + PAGE_PATHS)
    assert {release.url(PAGE), release.url(TOP_PAGE)} < set(report["refreshed"])


@pytest.mark.parametrize("trouble", ["a stale cache", "a failed purge", "a stop"])
def test_rollback_last_is_repeated_until_it_succeeds_and_only_then_undone(
    release, apis, config, mend, trouble
):
    old = release.publish_broken()[KEY]
    fix = mend("repackage").json["run"]
    [fixed] = served(apis)
    command = ("rollback", "last", "--cdn-wait=0")

    if trouble == "a failed purge":
        apis.refusals["cloudfront"].append((403, "AccessDenied"))
        mend(*command, expect=8)
    else:
        apis.site_file(config, ["cloudflare"])  # The primary's cache is left to its owner.
        if trouble == "a stop":
            with start_wheelmend("rollback", "last", "--config", config) as process:
                next(line for line in process.stderr if "is stale; waiting" in line)
                process.terminate()
                assert process.wait() == 130
        release.purge(*mend(*command, expect=6).json["verification"]["purge"])
    assert release.get(KEY) == old

    assert "redoes" not in mend(*command).stderr
    assert release.get(KEY) == requests.get(release.public_url + WHEEL_PATHS[0]).content == old

    apis.site_file(config)
    assert f"undoing it redoes run {fix}" in mend(*command).stderr
    assert served(apis) == {fixed}


def test_refresh_purges_what_it_writes_also_at_the_second_try(release, apis, mend):
    release.publish_broken()
    right = release.get(f"{KEY}.metadata")
    release.put(f"{KEY}.metadata", b"Name: wrong\n", ["s3"])
    url = release.public_url + SIDECAR_PATHS[0]
    assert requests.get(url).content != right
    apis.refusals["cloudfront"].append((403, "AccessDenied"))

    mend("refresh", expect=8)
    assert not mend("refresh").json["refreshed"]

    assert apis.purged("cloudfront") == sorted(SIDECAR_PATHS)
    assert requests.get(url).content == right
    assert not release.keys(prefix="wheelmend/unpurged/")


def test_without_its_token_no_wheel_goes_live_but_one_can_be_undone(
    release, wire, apis, mend, monkeypatch
):
    old = release.publish_broken()[KEY]
    with monkeypatch.context() as empty:
        empty.setenv("CLOUDFLARE_API_TOKEN", "")
        assert "CLOUDFLARE_API_TOKEN is not set" in mend("repackage", expect=8).stderr
        assert not wire.writes()
        run = mend("stage").json["run"]
        mend("commit", "--run", run, expect=8)
        assert release.get(KEY) == old
    mend("commit", "--run", run)
    monkeypatch.delenv("CLOUDFLARE_API_TOKEN")
    assert mend("rollback", run, expect=8).json["purge"]["pending"]
    assert release.get(KEY) == old


def test_with_no_cdn_named_the_urls_are_listed_beforehand(release, apis, config, mend):
    release.publish_broken()
    apis.site_file(config, ["cloudfront"])
    urls = [apis.mirror_host.url + path for path in WHEEL_PATHS + PAGE_PATHS + SIDECAR_PATHS]

    planned = mend("plan").json["purge"]
    assert planned["manual"] == sorted(urls)
    assert len(planned["pending"]) == len(urls)
    assert set(urls) <= set(wheelmend("plan", "--config", config).stdout.split())

    report = mend("repackage").json
    assert report["purge"]["manual"] == sorted(url for url in urls if ".metadata" not in url)
    assert mend("verify", "--run", report["run"]).json["purge"]["manual"] == sorted(urls)
    assert not mend("plan").json["purge"]["manual"]


def test_a_dry_run_through_the_cdn_says_that_it_warms_it(release, mend, monkeypatch):
    release.publish_broken()
    assert "warms" not in mend("repackage", "--dry-run").stderr
    assert not release.edge
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "warms any CDN there with their old bytes" in mend("repackage", "--dry-run").stderr
    assert WHEEL_PATHS[0] in release.edge


def test_batches_keep_to_the_limits_and_outlast_a_busy_service(apis, config):
    apis.refusals["cloudfront"].append((400, "TooManyInvalidationsInProgress"))
    apis.refusals["cloudflare"] += [(429, "Slow down"), (502, "Bad gateway")]
    apis.looks_until_done = 1

    result = purge(load_site(config), [f"whl/{number}+x.whl" for number in range(175)])

    assert (len(result.purged), result.failures) == (700, ())
    assert list(map(len, apis.batches["cloudfront"])) == [150, 150, 50]
    assert not apis.throttled
    assert list(map(len, apis.batches["cloudflare"])) == [100] * 3 + [50]


def test_a_purge_that_never_ends_is_given_up(apis, config, monkeypatch):
    monkeypatch.setattr("wheelmend.index.purge.LONGEST_WAIT", 0)
    apis.looks_until_done = 9
    result = purge(load_site(config), ["a"])
    assert (result.pending, len(result.purged)) == ((f"{apis.release.public_url}/a",), 1)
    assert "has not finished" in result.failures[0]


def test_a_refusal_names_its_remedy_and_never_the_token(apis, config):
    apis.refusals["cloudflare"].append((200, f"no such token as {TOKEN}"))
    config.write_text(config.read_text().replace(DISTRIBUTION, "EOTHER"))
    cloudfront, cloudflare = sorted(purge(load_site(config), ["a"]).failures)
    assert 'NoSuchDistribution). Correct "id"' in cloudfront
    assert "no such token as ***" in cloudflare


def test_cloudfront_on_moto(apis, config):
    with s3_server(minio=False) as moto:
        client = boto3.client("cloudfront", endpoint_url=moto.url)
        origin = {
            "Id": "s3",
            "DomainName": "a.s3.us-east-1.amazonaws.com",
            "S3OriginConfig": {"OriginAccessIdentity": ""},
        }
        settings = {
            "CallerReference": "test",
            "Comment": "",
            "Enabled": True,
            "Origins": {"Quantity": 1, "Items": [origin]},
            "DefaultCacheBehavior": {"TargetOriginId": "s3", "ViewerProtocolPolicy": "allow-all"},
        }
        made = client.create_distribution(DistributionConfig=settings)["Distribution"]["Id"]
        text = apis.site_file(config, ["cloudfront"], moto.url).read_text()
        config.write_text(text.replace(DISTRIBUTION, f" {made.lower()}"))

        assert not purge(load_site(config), [KEY]).failures

        [listed] = client.list_invalidations(DistributionId=made)["InvalidationList"]["Items"]
        invalidation = client.get_invalidation(DistributionId=made, Id=listed["Id"])["Invalidation"]
        assert invalidation["InvalidationBatch"]["Paths"]["Items"] == sorted(WHEEL_PATHS)


SITE = """\
public-url = "https://Wheels.example.org/pypi/"
stores = [{name = "main", url = "site", hosts = "old.example.org:443"}]
channels.stable.pages = "simple/{project}/index.html"
[[cdns]]
"""


def test_hosts_are_taken_as_people_type_them(tmp_path):
    hosts = '[" HTTPS://wheels.example.org/", "old.example.org"]'
    (tmp_path / "s.toml").write_text(f'{SITE}kind = "cloudflare"\nid = "{ZONE}"\nhosts = {hosts}')
    [cdn] = cdns_of(load_site(tmp_path / "s.toml"))
    assert cdn.origins == ("https://wheels.example.org", "https://old.example.org")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('kind = "cloudfront"\nid = "d111.cloudfront.net"', "the bare id"),
        ('kind = "cloudfront"\nid = "E1"\nhosts = "new.example.org"', "no host of the site"),
        ('kind = "cloudfront"\nid = "E1"\ncredentials = "CF"', "the AWS credentials"),
        (f'kind = "cloudflare"\nid = "1"\ncredentials = "{TOKEN}"', "A secret never goes"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, keys, cause):
    (tmp_path / "s.toml").write_text(SITE + keys)
    refusal = wheelmend("site", "--config", tmp_path / "s.toml", expect=2).stderr
    assert cause in refusal
    assert TOKEN not in refusal

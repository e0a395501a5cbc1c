"""What a fill asks of an S3 server, and what it makes of refusals that MinIO will not give."""

import calendar
import gzip
import os
import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import trees
from harness.minio import KEY_ID, KEYS, SECRET
from harness.mock_store import Reply, error
from harness.product import NOWHERE
from harness.s3_dataset import S3Dataset, described, named

MIB = 1 << 20
PATIENCE_SECONDS = 30
FEW = named("a", "b/c", "b/d e+\u00e9")


@pytest.fixture
def data(larder, store):
    store.objects = dict(FEW)
    return S3Dataset(larder, "s3://bucket", {**KEYS, "AWS_ENDPOINT_URL": store.url})


def gets_of(store, key):
    return [request for request in store.requests if request.key == key]


def botocore_signature(store, request):
    names = request.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    copy = AWSRequest("GET", store.url + request.path,
                      {name: request.headers[name] for name in names})
    copy.context["timestamp"] = request.headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", "us-east-1")
    return signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)


def serve_below(store, data, folder):
    """Gives the endpoint a path, which the mock takes for the bucket's name."""
    data.env["AWS_ENDPOINT_URL"] = f"{store.url}/{folder}/"
    store.answer = lambda request, answer=store.answer: answer(
        replace(request, key=request.key.partition("/")[2]))


def test_an_endpoints_path_is_requested_and_signed(data, store):
    serve_below(store, data, "s3-api")
    store.page_size = 1
    data.env["AWS_SESSION_TOKEN"] = "token+/="
    data.fill("--requester-pays")
    assert data.served() == described(FEW)
    for request in store.requests:
        assert request.path.startswith(("/s3-api/bucket?", "/s3-api/bucket/"))
        assert request.headers["Authorization"].endswith("=" + botocore_signature(store, request))


def test_google_is_asked_for_stored_gzip_as_it_is_in_the_region_auto(data, store):
    serve_below(store, data, "storage.googleapis.com")
    store.objects = {"a": gzip.compress(b"text " * 100)}
    store.tamper = lambda request, reply: (
        replace(reply, body=gzip.decompress(reply.body))
        if not request.query and request.headers["Accept-Encoding"] != "gzip" else None)
    data.fill()
    assert data.served() == described(store.objects)
    for request in store.requests:
        assert "/auto/s3/" in request.headers["Authorization"]
        assert "accept-encoding" not in request.headers["Authorization"]


def test_requester_pays_only_when_asked_and_then_in_every_refill(data, store):
    store.tamper = lambda request, reply: (
        error(403, "AccessDenied") if request.headers["x-amz-request-payer"] != "requester"
        else None)
    assert "whether it needs --requester-pays" in data.refusal()
    data.fill("--requester-pays", "--index-only")
    data.refill()
    assert data.served() == described(FEW)
    assert "x-amz-request-payer" in store.requests[-1].headers["Authorization"]


@pytest.mark.parametrize("env, region", [
    ({"AWS_REGION": "first", "AWS_DEFAULT_REGION": "second"}, "first"),
    ({"AWS_DEFAULT_REGION": "second"}, "second"),
    ({}, "third"),
    ({"AWS_CONFIG_FILE": os.devnull}, "us-east-1"),
])
def test_the_first_region_that_is_set_wins(data, store, tmp_path, env, region):
    (tmp_path / "config").write_text("[default]\nregion = third\n")
    data.env.update({"AWS_CONFIG_FILE": str(tmp_path / "config"), **env})
    data.fill("--index-only")
    assert f"/{region}/s3/aws4_request" in store.requests[0].headers["Authorization"]


@pytest.mark.parametrize("status", [301, 302, 307, 400])
def test_a_region_in_a_header_corrects_fetches_too(data, store, status):
    data.fill("--index-only")
    store.tamper = lambda request, reply: (
        None if "/eu-west-1/" in request.headers["Authorization"] else
        Reply(status, headers={"x-amz-bucket-region": "eu-west-1", "Location": NOWHERE}))
    data.fill("--no-list", "--retries", "0")
    assert data.served() == described(FEW)


@pytest.mark.parametrize("region", [lambda number: f"region-{number}", lambda number: "a.b/c"])
def test_a_region_that_is_never_right_ends_the_fill(data, store, region):
    store.tamper = lambda request, reply: Reply(
        301, headers={"x-amz-bucket-region": region(len(store.requests))})
    assert "HTTP 301" in data.refusal()
    assert len(store.requests) < 10
    assert not any("a.b/c" in request.headers["Authorization"] for request in store.requests)


@pytest.mark.parametrize("skew", [-7200, 86400])
def test_a_wrong_clock_is_corrected_from_the_servers_date(data, store, skew):
    def check_clock(request, reply):
        now = time.time() + skew
        if abs(calendar.timegm(time.strptime(request.headers["x-amz-date"], "%Y%m%dT%H%M%SZ"))
               - now) < 900:
            return None
        return replace(error(403, "RequestTimeTooSkewed"),
                       headers={"Date": formatdate(now, usegmt=True)})
    store.tamper = check_clock
    data.fill("--retries", "0")
    assert len(gets_of(store, "")) == 2
    assert data.served() == described(FEW)


def test_the_ranges_of_a_large_object_are_in_flight_together(data, store):
    store.objects = {"large": os.urandom(17 * MIB)}
    together = threading.Event()

    def hold(request, reply):
        if request.key and len(gets_of(store, "large")) > 1 and store.in_flight > 1:
            together.set()
        elif request.key:
            together.wait(PATIENCE_SECONDS)
    store.tamper = hold
    data.fill("--jobs", "8")
    assert together.is_set()
    assert all(request.headers["If-Match"] for request in gets_of(store, "large"))
    assert data.served() == described(store.objects)


@pytest.mark.parametrize("heeds_if_match", [True, False])
def test_an_object_that_changes_between_ranges_is_served_as_its_new_version(data, store,
                                                                            heeds_if_match):
    store.objects, new = {"large": os.urandom(17 * MIB)}, os.urandom(17 * MIB)

    def change(request, reply):
        if request.key:
            store.objects["large"] = new
        if reply.status == 412 and not heeds_if_match:
            del request.headers["If-Match"]
            return store.answer(request)
    store.tamper = change
    data.fill("--jobs", "1")
    assert len(gets_of(store, "")) == 2
    assert data.served() == described({"large": new})


def test_an_object_deleted_during_the_fill_is_dropped(data, store):
    store.tamper = lambda request, reply: store.objects.pop("a", None) and None
    data.fill()
    assert data.served() == described(store.objects) and len(store.objects) == 2


@pytest.mark.parametrize("bad", [error(503, "SlowDown"), error(400, "RequestLimitExceeded"),
                                 error(400, "RequestTimeout"), error(500, "InternalError")],
                         ids=lambda reply: reply.body[13:-15].decode())
def test_a_passing_refusal_of_an_object_is_retried(data, store, bad):
    store.tamper = lambda request, reply: (
        bad if request.key == "a" and len(gets_of(store, "a")) <= 2 else None)
    summary = data.fill()
    assert (summary["retries"], summary["messages"], len(gets_of(store, "a"))) == (2, "", 3)
    assert data.served() == described(FEW)


@pytest.mark.parametrize("code, cause", [("InvalidObjectState", "it is archived"),
                                         ("AccessDenied", "access denied (check the policy")])
def test_an_object_that_is_refused_is_named_and_the_rest_are_kept(data, store, code, cause):
    store.tamper = lambda request, reply: error(403, code) if request.key == "a" else None
    summary = data.fill(status=1)
    assert f"'s3://bucket/a': {cause}" in summary["messages"]
    assert (summary["failed_files"], len(gets_of(store, "a"))) == (1, 1)
    assert data.served() == {**described(FEW), "a": trees.UNREADABLE}


def test_an_endpoint_where_nothing_listens_is_given_up_before_the_retries_end(data):
    assert "cannot connect to the server" in data.refusal("--endpoint-url", NOWHERE,
                                                          "--retries", "1000")


@pytest.mark.parametrize("reply", [Reply(200, b"<html>Console</html>"), Reply(404, b"Not found")],
                         ids=["200", "404"])
def test_an_endpoint_that_is_not_s3_is_given_up_before_the_retries_end(data, store, reply):
    store.tamper = lambda *_: reply
    assert "is the endpoint right?" in data.refusal("--retries", "1000")


@pytest.mark.parametrize("endpoint, cause", [
    ("127.0.0.1:1", "does not start with http://"),
    ("http://user:hunter2@127.0.0.1:1", "has a user name or password"),
    ("http://127.0.0.1:1/?key=hunter2", "has a query"),
])
def test_a_malformed_endpoint_is_refused_without_being_shown(data, endpoint, cause):
    assert f"cannot use the S3 endpoint: it {cause}" in data.refusal("--endpoint-url", endpoint)
    assert not data.has_leaked("hunter2")


@pytest.mark.parametrize("source", ["s3://", "s3:///p", "s3://id:hunter2@bucket/p", "s3://../p",
                                    "s3://a b", "s3://" + "b" * 256], ids=lambda text: text[:20])
def test_a_malformed_address_is_refused_before_any_request(data, store, source):
    data.source = source
    assert "write s3://BUCKET/PREFIX" in data.refusal()
    assert not store.requests and not data.has_leaked("hunter2")


def test_a_malformed_region_is_refused_before_any_request(data, store):
    data.env["AWS_REGION"] = "eu west"
    assert "'eu west' is not the name of a region" in data.refusal()
    assert not store.requests

"""A bucket's listing is whole or is refused, whatever the keys and whatever the server does."""

import hashlib
import itertools
import random
import re
import threading
from dataclasses import replace
from urllib.parse import quote_plus, unquote_plus

import pytest

from harness.minio import KEYS
from harness.mock_store import Reply, error
from harness.s3_dataset import S3Dataset, described, named

PATIENCE_SECONDS = 30
PAGES_BEFORE_A_SPLIT = 4


def drawn(alphabet, count):
    choose = random.Random(count)
    return sorted({"".join(choose.choices(alphabet, k=choose.randint(1, 8))) for _ in range(count)})


KEY_SETS = {
    "flat": lambda count: [f"image-{number:07}.jpg" for number in range(count)],
    "deep": lambda count: [f"{n % 3}/class {n % 11}/a/b/{n % 7}/{n}" for n in range(count)],
    "hex": lambda count: [hashlib.md5(b"%d" % number).hexdigest() for number in range(count)],
    "random": lambda count: drawn(" !%+-059:AMZ_`afgmz{~", count),
    "unicode": lambda count: drawn("09az\u00e9\u0436\u4e2d\uffee\U0001f96b", count),
    "cyrillic": lambda count: drawn([chr(code) for code in range(0x430, 0x450)], count),
    "chinese": lambda count: drawn([chr(code) for code in range(0x4e00, 0x9fff, 97)], count),
}
FLAT = KEY_SETS["flat"](120)
MIXED = [*KEY_SETS["deep"](20), *KEY_SETS["hex"](60), "o-1", "o/1", "o0", "a b+c%"]


@pytest.fixture
def data(larder, store):
    return S3Dataset(larder, "s3://bucket/p", {**KEYS, "AWS_ENDPOINT_URL": store.url})


def stock(store, keys, page_size):
    store.objects = dict.fromkeys([*(f"p/{key}" for key in keys), "o", "p-", "p0", "q/r"], b"")
    store.page_size = page_size


def assert_lists(data, keys, *flags):
    assert data.fill("--index-only", *flags)["messages"] == ""
    found = data.larder.shimmed("find", data.prefix, "-type", "f", "-printf", r"%P\0").stdout
    assert sorted(found.split("\0")[:-1]) == sorted(keys)


def page(*keys, groups=(), token=None):
    parts = [f"<Contents><Key>{quote_plus(key)}</Key><Size>0</Size></Contents>" for key in keys]
    parts += [f"<CommonPrefixes><Prefix>{quote_plus(key)}</Prefix></CommonPrefixes>"
              for key in groups]
    return Reply(200, f"""<ListBucketResult>{"".join(parts)}<EncodingType>url</EncodingType>
        <IsTruncated>{str(token is not None).lower()}</IsTruncated>
        <NextContinuationToken>{token or ""}</NextContinuationToken></ListBucketResult>""".encode())


def answer_to(store, request, changes):
    return store.answer(replace(request, query={**request.query, **changes}))


def unsorted(store, order):
    """A server that lists in another order, and knows nothing of `start-after`."""
    def tamper(request, reply):
        if request.key:
            return None
        prefix, delimiter = request.query["prefix"], request.query.get("delimiter")
        names = order({store._roll_up(key, prefix, delimiter) for key in store.objects
                       if key.startswith(prefix)})
        start = int(request.query.get("continuation-token", 0))
        end = start + store.page_size
        groups = [name for name in names[start:end]
                  if delimiter and name.endswith("/") and name != prefix]
        return page(*(name for name in names[start:end] if name not in groups), groups=groups,
                    token=str(end) if end < len(names) else None)
    return tamper


def backwards(names):
    return sorted(names, reverse=True)


@pytest.mark.parametrize("page_size, count", [(1, 60), (2, 100), (7, 300), (40, 1000)])
@pytest.mark.parametrize("kind", KEY_SETS)
def test_a_split_listing_has_every_key_once(data, store, kind, page_size, count):
    keys = KEY_SETS[kind](count)
    stock(store, keys, page_size)
    assert_lists(data, keys)
    assert not any("delimiter" in request.query for request in store.requests)
    assert not any("\ufffd" in request.query.get("start-after", "") for request in store.requests)


def hold_until_two_are_asked(store, after):
    """Returns an event that is set once two requests, past the first `after`, wait together."""
    together, arrivals, tamper = threading.Event(), itertools.count(), store.tamper

    def hold(request, reply):
        number = next(arrivals)
        if number == after + 1 and store.in_flight > 1:
            together.set()
        if number == after:
            together.wait(PATIENCE_SECONDS)
        return tamper(request, reply)
    store.tamper = hold
    return together


@pytest.mark.parametrize("kind", KEY_SETS)
def test_a_long_listing_is_shared_among_connections(data, store, kind):
    keys = KEY_SETS[kind](1000)
    stock(store, keys, 10)
    together = hold_until_two_are_asked(store, PAGES_BEFORE_A_SPLIT)
    assert_lists(data, keys)

    assert together.is_set()
    starts = sorted(request.query.get("start-after", "") for request in store.requests)
    shares = [sum(low < f"p/{key}" <= high for key in keys)
              for low, high in itertools.pairwise([*starts, "q"])]
    assert max(shares) < len(keys) / 3
    assert len(store.requests) < 4 * len(keys) / store.page_size


def test_an_unsorted_tree_is_listed_many_directories_at_once(data, store):
    keys = [f"{folder}/{name}" for folder in "abcd" for name in "xy"]
    stock(store, keys, 100)
    store.tamper = unsorted(store, backwards)
    together = hold_until_two_are_asked(store, 2)
    assert_lists(data, keys)
    assert together.is_set()


def test_one_job_lists_page_after_page(data, store):
    stock(store, FLAT, 10)
    assert_lists(data, FLAT, "--jobs", "1")
    assert len(store.requests) == len(FLAT) / 10


@pytest.mark.parametrize("order", [
    pytest.param(backwards, id="backwards"),
    pytest.param(lambda names: sorted(names, key=lambda name: name.split("/")), id="as a tree"),
    pytest.param(lambda names: sorted(names, key=lambda name: hashlib.md5(name.encode()).digest()),
                 id="by hash"),
    pytest.param(lambda names: sorted(names)[1:] + sorted(names)[:1], id="the first key last"),
])
def test_a_server_that_does_not_sort_is_listed_whole(data, store, order):
    stock(store, MIXED, 5)
    store.tamper = unsorted(store, order)
    assert_lists(data, MIXED)


def one_key_late(store, request):
    later = [key for key in sorted(store.objects) if key > request.query["start-after"]]
    return answer_to(store, request, {"start-after": later[0]})


@pytest.mark.parametrize("mishandle", [
    pytest.param(lambda store, request: answer_to(store, request, {"start-after": ""}),
                 id="ignores"),
    pytest.param(one_key_late, id="skips a key"),
    pytest.param(lambda *_: page(), id="finds nothing"),
    pytest.param(lambda *_: error(400, "InvalidArgument"), id="400"),
    pytest.param(lambda *_: error(404, "NoSuchKey"), id="404"),
    pytest.param(lambda *_: error(501, "NotImplemented"), id="501"),
])
def test_a_server_that_mishandles_start_after_is_listed_whole(data, store, mishandle):
    def tamper(request, reply):
        if "list-type" not in request.query:
            return error(501, "NotImplemented")
        return mishandle(store, request) if "start-after" in request.query else None
    stock(store, MIXED, 5)
    store.tamper = tamper
    assert_lists(data, MIXED)
    assert any("start-after" in request.query for request in store.requests)


@pytest.mark.parametrize("refuses, names_marker", [(False, False), (False, True), (True, False)])
def test_a_server_with_only_version_1_is_listed_whole(data, store, refuses, names_marker):
    def tamper(request, reply):
        if refuses and "list-type" in request.query:
            return error(501, "NotImplemented")
        body = answer_to(store, request, {"start-after": request.query.get("marker", ""),
                                          "continuation-token": ""}).body
        keys = re.findall(b"<Key>(.*?)</Key>", body)
        marker = b"<NextMarker>%s</NextMarker>" % keys[-1] if names_marker and keys else b""
        body = re.sub(b"<NextContinuationToken>.*</NextContinuationToken>", marker, body)
        return Reply(200, body.replace(b"<IsTruncated>", b"<Marker/><IsTruncated>"))
    keys = KEY_SETS["random"](150)
    stock(store, keys, 5)
    store.tamper = tamper
    assert_lists(data, keys)
    assert not any("delimiter" in request.query for request in store.requests)


def test_empty_pages_do_not_end_a_listing(data, store):
    pages = [page(token="1"), page("p/a", token="2"), *(page(token=str(n)) for n in range(3, 12)),
             page("p/b", token="12"), page()]
    store.tamper = lambda request, reply: pages[int(request.query.get("continuation-token", 0))]
    assert_lists(data, ["a", "b"], "--jobs", "1")


def test_a_marker_that_cannot_be_a_path_is_reported(data, store):
    stock(store, ["a", "../", "/", "b/./"], 10)
    summary = data.fill()
    assert summary["skipped_files"] == len(summary["messages"].splitlines()) == 3
    assert set(data.tree()) == {".", "a"}


def test_keys_are_decoded_only_if_the_server_says_that_they_are_encoded(data, store):
    stock(store, ["a+b%20c"], 10)
    store.tamper = lambda request, reply: Reply(200, unquote_plus(reply.body.decode()).replace(
        "<EncodingType>url</EncodingType>", "").encode())
    assert_lists(data, ["a+b%20c"])


def test_a_key_that_cannot_be_a_path_is_reported_and_never_fetched(data, store):
    good = named("x/y", "z", "marked/y")
    bad = ["x", "marked", "../escape", "d/../../escape", "./dot", "d/.", "..", "/lead", "a//b",
           "full/", "e//", "y" * 256, ("l" * 250 + "/") * 17 + "long", "z\0tail", "n\0ul/below"]
    store.objects = {f"p/{key}": content
                     for key, content in {**good, **named(*bad), "marked/": b""}.items()}

    summary = data.fill()
    assert summary["skipped_files"] == len(bad)
    for line in ["x': a directory has the same name", "../escape': ", "a//b': ",
                 "z': its key has a NUL byte", "n': its key has a NUL byte"]:
        assert f"larder: leaving out 's3://bucket/p/{line}" in summary["messages"]
    assert len(set(summary["messages"].splitlines())) == summary["skipped_files"]
    assert {request.key for request in store.requests} == {"", *(f"p/{key}" for key in good)}
    assert data.served() == described(good)
    assert set(data.tree()) == {".", "x", "marked", "full", *good}
    assert [path.name for path in data.prefix.parent.iterdir()] == ["cache"]


LAUGHS = ('<!DOCTYPE r [<!ENTITY e0 "ha">' +
          "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12)) +
          "]><ListBucketResult><IsTruncated>false</IsTruncated>&e12;</ListBucketResult>").encode()
INVALID = "not a valid S3 listing"
PASSING = {
    "broken XML": (Reply(200, page("p/z").body[:-9]), INVALID),
    "no body": (Reply(200), INVALID),
    "a web page": (Reply(200, b"<html><body>Sign in</body></html>"), INVALID),
    "an error with status 200": (error(200, "InternalError"), INVALID),
    "entities": (Reply(200, LAUGHS), INVALID),
    "deep nesting": (Reply(200, b"<ListBucketResult>" + b"<a>" * 1_000_000), INVALID),
    "a huge key": (page("p/" + "z" * 100_000), INVALID),
    "no token": (page("p/z", token=""), "gave no continuation token"),
    "a key outside": (page("q/r"), "a key outside the prefix"),
    "a cut body": (Reply(200, page().body, pieces=[page().body[:20]]), "cut short"),
    "a reset": (Reply(reset=True), ""),
    "500": (error(500, "InternalError"), "(HTTP 500, InternalError)"),
    "throttling": (error(503, "SlowDown"), "(HTTP 503, SlowDown)"),
    "a timeout": (error(400, "RequestTimeout"), "(HTTP 400, RequestTimeout)"),
}
LASTING = {
    "denial": (error(403, "AccessDenied"), "access denied"),
    "no end": (Reply(200, pieces=itertools.repeat(b" " * 65536), has_length=False), "16 MiB"),
    "a token loop": (page(token="again"), "listing does not end"),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_page_that_fails_once_is_asked_for_again(data, store, fault):
    stock(store, FLAT, 50)
    store.tamper = lambda request, reply: PASSING[fault][0] if len(store.requests) == 2 else None
    assert_lists(data, FLAT)
    assert len(store.requests) == 4 and store.requests[1].path == store.requests[2].path


@pytest.mark.parametrize("fault", [*PASSING, *LASTING])
def test_a_listing_that_fails_midway_leaves_the_last_dataset_whole(data, store, fault):
    bad, cause = {**PASSING, **LASTING}[fault]
    stock(store, ["old"], 50)
    data.fill()
    stock(store, FLAT, 50)
    store.tamper = lambda request, reply: bad if "continuation-token" in request.query else None

    (message,) = data.refusal("--retries", "0", "--force").splitlines()
    assert message.startswith("larder: cannot list 's3://bucket/p': ") and cause in message
    assert data.served() == described({"old": b""})


def test_a_failure_in_one_part_of_a_split_listing_publishes_nothing(data, store):
    stock(store, FLAT, 3)
    store.tamper = lambda request, reply: (
        error(500, "InternalError") if FLAT[-1].encode() in reply.body else None)
    assert data.refusal("--retries", "1").count("HTTP 500") == 1
    assert data.tree() == {}


def test_a_stalled_page_is_asked_for_again(data, store):
    def stall_the_second(request, reply):
        if len(store.requests) == 2:
            store.closing.wait()
    stock(store, FLAT, 100)
    store.tamper = stall_the_second
    assert_lists(data, FLAT, "--timeout", "1")
    assert store.requests[1].path == store.requests[2].path


@pytest.mark.parametrize("period", [2, 7, pytest.param(10**9, marks=pytest.mark.full)])
def test_tokens_that_lead_nowhere_end_the_fill(data, store, period):
    store.tamper = lambda request, reply: page(
        token=str((int(request.query.get("continuation-token", 0)) + 1) % period))
    assert "the server's listing does not end" in data.refusal()
    assert data.tree() == {}


@pytest.mark.parametrize("group", ["p/", "p/no-slash"])
def test_a_directory_that_was_not_asked_for_ends_the_fill(data, store, group):
    store.tamper = lambda request, reply: (
        page("p/b", "p/a", groups=[group]) if request.query["prefix"] == "p/" else page())
    assert "a directory that was not asked for" in data.refusal()
    assert data.tree() == {}


def test_a_first_request_that_stalls_is_made_again(larder, store, tmp_path):
    def stall_once(request, reply):
        if len(store.requests) == 1:
            store.closing.wait()

    store.objects, store.tamper = {"file": b"bytes"}, stall_once
    summary = larder.fill("s3://bucket", tmp_path / "data", "--endpoint-url", store.url,
                          "--timeout", "2.5")
    assert summary["fetched_files"] == 1 and summary["retries"] >= 1


def test_a_server_that_worked_before_gets_its_retries(larder, store, tmp_path):
    def stall_at_first(request, reply):
        if len(store.requests) <= 3:
            store.closing.wait()

    store.objects = {"file": b"bytes"}
    larder.fill("s3://bucket", tmp_path / "data", "--endpoint-url", store.url)
    store.requests, store.tamper = [], stall_at_first
    assert larder.fill(tmp_path / "data", "--timeout", "1.1")["retries"] >= 3

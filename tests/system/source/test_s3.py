"""What a fill takes from a real S3 server, and how it finds the server."""

import gzip
import json
import os
import stat

import pytest

from harness import trees
from harness.conda import RCLONE
from harness.minio import KEYS, Minio
from harness.nginx import Nginx
from harness.product import NOWHERE
from harness.proxy import Proxy
from harness.rclone_s3 import RcloneS3
from harness.s3_dataset import S3Dataset, described, named
from harness.website import certificate

MIB = 1 << 20
FEW = named("a", "b/c", "b/d e")
ODD = ["with space", " edges ", "a+b", "100%", "%2F", "%zz", "a&b=c", "<tag>'\"", "q?x#y", "~*:;,@",
       "caf\u00e9", "\U0001f96b", "new\nline", "tab\t", "\x01\x7f", "-dash", "...", "x" * 255]


@pytest.fixture
def front(minio, tmp_path):
    with Nginx.in_front_of(minio, tmp_path / "nginx") as server:
        yield server


@pytest.fixture
def bucket_of(larder, minio):
    def make(objects, below="", through=minio):
        bucket = minio.new_bucket(objects)
        data = S3Dataset(larder, f"s3://{bucket}/{below}",
                         {**KEYS, "AWS_ENDPOINT_URL": through.url})
        data.bucket = bucket
        return data
    return make


def take_fetches(front):
    return [row for row in front.take_log() if "?" not in row.uri]


def changes(summary):
    return tuple(summary[f"{kind}_files"] for kind in ("added", "changed", "removed", "fetched"))


def test_objects_are_served_as_the_users_files_with_their_times(bucket_of, minio):
    objects = {f"sizes/{size}": os.urandom(size) for size in [0, 1, 4096, 110_000, 4 * MIB + 1]}
    data = bucket_of(objects)

    summary = data.fill()
    assert (summary["files"], summary["engine"], summary["messages"]) == (5, "http", "")
    assert data.served() == described(objects)
    tree = data.tree()
    assert (tree["sizes"][0], tree["sizes/1"][0]) == (stat.S_IFDIR | 0o755, stat.S_IFREG | 0o644)
    written = minio.client.head_object(Bucket=data.bucket, Key="sizes/1")["LastModified"]
    assert tree["sizes/1"][1] // 10**9 == written.timestamp()


def test_keys_and_prefixes_may_have_any_characters(bucket_of):
    below = "a b+c%20\u00e9&/"
    objects = named(*(f"{name}/{name}" for name in ODD))
    data = bucket_of({below + key: content for key, content in objects.items()}, below)
    assert data.fill()["messages"] == ""
    assert data.served() == described(objects)


@pytest.mark.parametrize("below", ["set", "set/", "set//"])
def test_a_prefix_is_a_whole_directory_name(bucket_of, below):
    data = bucket_of(named("set/in", "set-2/out", "set0", "settle/out", "out"), below)
    assert data.fill()["source"] == f"s3://{data.bucket}/set"
    assert data.served() == described({"in": b"set/in"})


def test_folder_markers_become_directories(bucket_of):
    data = bucket_of({"p/": b"", "p/empty/": b"", "p/full/": b"", "p/full/x": b"x"}, "p")
    assert data.fill()["messages"] == ""
    assert set(data.tree()) == {".", "empty", "full", "full/x"}
    assert data.served() == described({"full/x": b"x"})


def test_many_objects_take_one_get_each_on_reused_connections(bucket_of, front):
    objects = named(*trees.numbered(1100, 0))
    data = bucket_of(objects, through=front)
    replaced = data.fill("--jobs", "4")["replaced_connections"]

    fetches = take_fetches(front)
    assert {(row.method, row.uri) for row in fetches if row.status == 200} == {
        ("GET", f"/{data.bucket}/{key}") for key in objects}
    assert len(fetches) <= len(objects) + replaced
    assert len({row.connection for row in fetches}) <= 16 + replaced
    assert data.served() == described(objects)


def test_a_refill_fetches_only_objects_with_a_new_etag(bucket_of, minio, front):
    objects = named("kept", "rewritten", "grown", "same size", "deleted")
    data = bucket_of(objects, through=front)
    data.fill()
    front.take_log()

    summary = data.refill()
    assert (changes(summary), summary["published"]) == ((0, 0, 0, 0), False)
    assert ["list-type=2" in row.uri for row in front.take_log()] == [True]

    news = {"rewritten": b"rewritten", "grown": b"grown up", "same size": b"SAME SIZE", "new": b"n"}
    for key, content in news.items():
        minio.client.put_object(Bucket=data.bucket, Key=key, Body=content)
    minio.client.delete_object(Bucket=data.bucket, Key="deleted")
    summary = data.refill()
    assert [summary[f"{kind}_files"] for kind in ("added", "removed", "fetched")] == [1, 1, 3]
    assert {row.uri.split("/")[2] for row in take_fetches(front)} == {"grown", "same%20size", "new"}
    assert data.served() == described({"kept": b"kept", **news})


def test_an_object_replaced_since_the_listing_is_never_served_under_the_old_one(bucket_of, minio):
    data = bucket_of(FEW)
    data.fill("--index-only")
    minio.client.put_object(Bucket=data.bucket, Key="a", Body=b"A")

    assert f"{data.bucket}/a'" in data.refusal("--no-list")
    assert data.served() == {**described(FEW), "a": trees.UNREADABLE}
    data.fill()
    assert data.served() == described({**FEW, "a": b"A"})


def test_a_large_object_comes_as_ranges_that_cover_it_once(bucket_of, front):
    objects = {"large": os.urandom(33 * MIB + 1)}
    data = bucket_of(objects, through=front)
    data.fill("--jobs", "8")

    fetches = take_fetches(front)
    assert len(fetches) >= 3 and {row.status for row in fetches} == {206}
    assert sum(row.bytes for row in fetches) == len(objects["large"])
    assert data.served() == described(objects)


def test_an_object_uploaded_in_parts_is_served_whole(bucket_of, minio):
    data, parts = bucket_of({}), [os.urandom(5 * MIB), b"end"]
    upload = {"Bucket": data.bucket, "Key": "parts"}
    upload["UploadId"] = minio.client.create_multipart_upload(**upload)["UploadId"]
    etags = {number: minio.client.upload_part(**upload, PartNumber=number, Body=part)["ETag"]
             for number, part in enumerate(parts, 1)}
    minio.client.complete_multipart_upload(**upload, MultipartUpload={
        "Parts": [{"PartNumber": number, "ETag": etag} for number, etag in etags.items()]})
    data.fill()
    assert data.served() == described({"parts": b"".join(parts)})


def test_an_object_stored_with_gzip_encoding_keeps_its_stored_bytes(bucket_of, minio):
    data, packed = bucket_of({}), gzip.compress(b"text " * 1000)
    minio.client.put_object(Bucket=data.bucket, Key="a", Body=packed, ContentEncoding="gzip")
    data.fill()
    assert data.served() == described({"a": packed})


def test_a_proxy_that_compresses_replies_leaves_the_bytes_as_stored(bucket_of, minio, tmp_path):
    site = """gzip on; gzip_types *;
              location / { proxy_pass http://behind; proxy_set_header Host $http_host; }"""
    objects = {"text": b"text " * 1000, "hex": os.urandom(3 * MIB).hex().encode()}
    with Nginx(tmp_path / "nginx", site, upstream=minio.port) as proxy:
        data = bucket_of(objects, through=proxy)
        assert data.fill("--retries", "1")["retries"] == 0
    assert data.served() == described(objects)


def test_filters_spare_the_requests_and_are_kept_for_a_refill(bucket_of, front):
    data = bucket_of(named("p/a.jpg", "p/a.txt", "p/d/b.jpg", "p/test/c.jpg"), "p", front)
    data.fill("--include", "*.jpg", "--exclude", "/test/")
    assert changes(data.refill()) == (0, 0, 0, 0)
    assert len(take_fetches(front)) == 2
    assert data.served() == described({"a.jpg": b"p/a.jpg", "d/b.jpg": b"p/d/b.jpg"})


@pytest.mark.parametrize("winner", range(6))
def test_the_first_endpoint_that_is_set_wins(bucket_of, minio, tmp_path, winner):
    data = bucket_of(FEW)
    urls = [""] * winner + [minio.url] + [NOWHERE] * (5 - winner)
    flag, s3, general, service, nested, plain = urls
    if service:
        nested = ""
    (tmp_path / "config").write_text(
        f"[default]\nservices = mine\nendpoint_url = {plain}\ns3 =\n  endpoint_url = {nested}\n"
        f"[services mine]\ns3 =\n  endpoint_url = {service}\n")
    data.env.update(AWS_ENDPOINT_URL_S3=s3, AWS_ENDPOINT_URL=general, https_proxy=NOWHERE,
                    AWS_CONFIG_FILE=str(tmp_path / "config"))
    assert data.fill(*(["--endpoint-url", flag + "/"] if flag else []))["fetched_files"] == 3


def test_a_refill_keeps_its_endpoint_until_a_flag_replaces_it(bucket_of, front):
    data = bucket_of(FEW)
    data.fill("--index-only")
    data.env.update(AWS_ENDPOINT_URL=NOWHERE, https_proxy=NOWHERE)
    assert data.refill()["fetched_files"] == 3

    assert data.refill("--endpoint-url", front.url)["fetched_files"] == 0
    data.refill()
    assert len(front.take_log()) == 2


def test_a_public_bucket_needs_no_credentials(bucket_of, minio):
    data = bucket_of(FEW)
    minio.client.put_bucket_policy(Bucket=data.bucket, Policy=json.dumps({
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": "*",
                       "Action": ["s3:GetObject", "s3:ListBucket"],
                       "Resource": [f"arn:aws:s3:::{data.bucket}{end}" for end in ("", "/*")]}]}))
    data.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    data.fill("--no-sign-request", "--index-only")
    assert data.refill()["fetched_files"] == 3
    assert "secret key" in data.refusal()

    data.env = {"AWS_ENDPOINT_URL": minio.url}
    assert data.fill()["files"] == 3
    assert data.served() == described(FEW)


def test_a_wrong_region_is_corrected_once(larder, minio, tmp_path):
    with Minio(tmp_path / "minio", "eu-west-3") as strict, \
            Nginx.in_front_of(strict, tmp_path / "nginx") as front:
        data = S3Dataset(larder, f"s3://{strict.new_bucket(FEW)}",
                         {**KEYS, "AWS_ENDPOINT_URL": front.url, "AWS_REGION": "ap-south-1"})
        assert data.fill("--retries", "0", "--requester-pays")["messages"] == ""
        assert [row.status for row in front.take_log()] == [400, 200, 200, 200, 200]
    assert data.served() == described(FEW)


def test_tls_needs_a_trusted_certificate(bucket_of, minio, tmp_path):
    tls = certificate(tmp_path / "tls", "IP:127.0.0.1")
    (tmp_path / "config").write_text(f"[default]\nca_bundle = {tls[0]}\n")
    with Nginx.in_front_of(minio, tmp_path / "nginx", tls=tls) as front:
        data = bucket_of(FEW, through=front)
        assert "certificate is not trusted" in data.refusal()
        data.env["AWS_CONFIG_FILE"] = str(tmp_path / "config")
        assert data.fill("--index-only")["files"] == 3
        data.env["AWS_CA_BUNDLE"] = str(tmp_path / "absent")
        assert "cannot read the trusted certificates" in data.refusal()
        data.env.update(AWS_CA_BUNDLE=str(tls[0]), AWS_CONFIG_FILE=os.devnull)
        data.fill()
    assert data.served() == described(FEW)


@pytest.mark.parametrize("bucket, region, host, path", [
    ("plain", "", "plain.s3.us-east-1.amazonaws.com", ""),
    ("plain", "cn-north-1", "plain.s3.cn-north-1.amazonaws.com.cn", ""),
    ("with.dots", "eu-west-1", "s3.eu-west-1.amazonaws.com", "/with.dots"),
])
def test_without_an_endpoint_the_bucket_is_in_the_host_name_if_it_fits(larder, tmp_path, bucket,
                                                                       region, host, path):
    tls = certificate(tmp_path / "tls", f"DNS:{host}")
    page = ("<ListBucketResult><IsTruncated>false</IsTruncated>"
            "<Contents><Key>p/a</Key><Size>1</Size></Contents></ListBucketResult>")
    site = f"""if ($http_host != {host}) {{ return 400; }}
               location = {path or "/"} {{ return 200 "{page}"; }}
               location = {path}/p/a {{ return 200 A; }}"""
    with Nginx(tmp_path / "nginx", site, tls=tls) as server, Proxy(server.port) as proxy:
        data = S3Dataset(larder, f"s3://{bucket}/p", {
            **KEYS, "AWS_ENDPOINT_URL": "", "https_proxy": proxy.url, "AWS_REGION": region,
            "AWS_CA_BUNDLE": str(tls[0])})
        data.fill()
    assert set(proxy.hosts) == {f"{host}:443"}
    assert data.served() == described({"a": b"A"})


def test_a_redirect_to_the_buckets_region_changes_the_host(larder, store, tmp_path):
    hosts = [f"s3.{region}.amazonaws.com" for region in ("us-east-1", "eu-west-1")]
    tls = certificate(tmp_path / "tls", ",".join(f"DNS:{host}" for host in hosts))
    site = f"""add_header x-amz-bucket-region eu-west-1 always;
               if ($http_host != {hosts[1]}) {{ return 301; }}
               location / {{ proxy_pass http://behind; }}"""
    store.objects = FEW
    with Nginx(tmp_path / "nginx", site, upstream=store.server_port, tls=tls) as server, \
            Proxy(server.port) as proxy:
        data = S3Dataset(larder, "s3://with.dots", {
            **KEYS, "AWS_ENDPOINT_URL": "", "https_proxy": proxy.url, "AWS_CA_BUNDLE": str(tls[0])})
        data.fill("--retries", "0")
    assert (proxy.hosts[0], set(proxy.hosts[1:])) == (f"{hosts[0]}:443", {f"{hosts[1]}:443"})
    assert all("/eu-west-1/s3/" in request.headers["Authorization"] for request in store.requests)
    assert data.served() == described(FEW)


@pytest.mark.parametrize("env, flags, cause", [
    ({"AWS_SECRET_ACCESS_KEY": "not-the-secret"}, [], "the secret key from AWS_ACCESS_KEY_ID and"),
    ({"AWS_ACCESS_KEY_ID": "stranger"}, [], "does not know the credentials from AWS_ACCESS_KEY_ID"),
    ({"AWS_SESSION_TOKEN": "not-a-token"}, [], "does not know the credentials"),
    (dict.fromkeys(KEYS, ""), [], "access denied (no credentials found; set AWS_PROFILE"),
    ({}, ["--no-sign-request"], "access denied (it is not public"),
])
def test_a_wrong_key_is_named_after_one_request(bucket_of, front, env, flags, cause):
    data = bucket_of({}, through=front)
    data.env.update(env)
    (message,) = data.refusal(*flags).splitlines()
    assert message.startswith(f"larder: cannot list 's3://{data.bucket}': ") and cause in message
    assert len(front.take_log()) == 1


def test_a_wrong_bucket_is_named_after_one_request(larder, front):
    data = S3Dataset(larder, "s3://absent/p", {**KEYS, "AWS_ENDPOINT_URL": front.url})
    assert f"there is no bucket 'absent' at {front.url}\n" in data.refusal()
    assert len(front.take_log()) == 1


def test_a_prefix_with_nothing_below_it_is_refused(bucket_of):
    data = bucket_of(FEW, "typo")
    assert f"nothing to cache in '{data.source}' (is the address right" in data.refusal()
    assert data.tree() == {}


def test_a_sloppy_server_with_many_pages_gives_the_right_dataset(larder, tmp_path):
    if not RCLONE.is_available():
        pytest.skip("rclone comes from conda-forge, which needs micromamba on PATH")
    root = tmp_path / "buckets"
    trees.write(root / "bucket/p", {**trees.numbered(1100, 10, "o"), "o-1": 1, "o0": 2, "a b+c%": 3,
                                    "empty": 0, "large": 17 * MIB})
    plain = trees.snapshot(root / "bucket/p")
    with RcloneS3(tmp_path / "rclone", root) as server:
        data = S3Dataset(larder, "s3://bucket/p", server.env)
        assert data.fill()["messages"] == ""
        assert changes(data.refill()) == (0, 0, 0, 0)
    assert data.served() == {name: plain[name][-1] for name in trees.files(plain)}


@pytest.mark.full
@pytest.mark.parametrize("server", ["minio", "rclone"])
def test_a_real_server_lists_enough_pages_to_be_split(larder, minio, tmp_path, server):
    keys = [f"{start}{n:04}" for start in ("o/", "o-", "o0", "p q/") for n in range(2500)]
    trees.write(tmp_path / "buckets/bucket", dict.fromkeys(keys, 0))
    with RcloneS3(tmp_path / "rclone", tmp_path / "buckets") as rclone:
        data = (S3Dataset(larder, "s3://bucket", rclone.env) if server == "rclone" else
                S3Dataset(larder, f"s3://{minio.new_bucket(dict.fromkeys(keys, b''))}", minio.env))
        assert data.fill("--index-only")["messages"] == ""
    assert sorted(data.served()) == sorted(keys)

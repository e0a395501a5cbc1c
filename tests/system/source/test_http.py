"""Fills from a real web server: manifests, redirects, tokens, proxies and certificates."""

import os
import random
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

from harness.nginx import Nginx
from harness.product import SANITIZER_RUNTIME, run
from harness.proxy import Proxy
from harness.website import Website, certificate, contents, random_files

MIB = 1 << 20
TOKEN = "t0ken-of-the-test"
WITH_TOKEN = {"LARDER_BEARER_TOKEN": TOKEN}
NEEDS_TOKEN = f'if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}'
REFUSES_TOKEN = 'if ($http_authorization != "") { return 400; }'

with_and_without_sizes = pytest.mark.parametrize("sizes", [True, False], ids=["sizes", "names"])


@pytest.fixture
def root(tmp_path):
    return tmp_path / "www" / "base"


@pytest.fixture
def site(larder, tmp_path):
    return Website(larder, tmp_path)


@pytest.fixture
def serve(site, root, tmp_path_factory):
    """Starts an nginx. The latest is the site's source."""
    with ExitStack() as servers:
        def start(rules="", tls=None):
            server = servers.enter_context(
                Nginx(tmp_path_factory.mktemp("nginx"), f"root {root.parent}; {rules}", tls=tls))
            site.url = f"{server.url}/base/"
            return server
        yield start


@pytest.fixture
def publish(site, root):
    """Writes files and their manifest. Returns what should be served."""
    def write(files, sizes=True):
        for name, data in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
            os.utime(root / name, (0, 1_700_000_000))
        site.name(files, sizes)
        return contents(files)
    return write


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls") / "pair", "IP:127.0.0.1")


def methods(server):
    return Counter(row.method for row in server.take_log())


def etag(path):
    return f"{int(path.stat().st_mtime):x}-{path.stat().st_size:x}"


def test_with_sizes_the_index_asks_only_about_empty_files(site, serve, publish):
    server, wanted = serve(), publish({**random_files(30), "empty": b""})
    assert site.fill("--index-only")["files"] == 31
    assert methods(server) == {"HEAD": 1}  # for the empty file
    assert site.fill()["engine"] == "http"
    assert methods(server) == {"GET": 30, "HEAD": 1}  # the last is for the empty file
    assert site.fill()["fetched_files"] == 0
    assert methods(server) == {"HEAD": 1}
    assert site.served() == wanted


def test_without_sizes_a_refill_asks_about_all_and_fetches_what_changed(site, serve, publish, root):
    files = random_files(20)
    server, _ = serve(), publish(files, sizes=False)
    site.fill()
    assert methods(server) == {"HEAD": 20, "GET": 20}
    assert site.snapshot()["data/0/0"][1] == 1_700_000_000 * 10**9
    files["data/0/0"] = os.urandom(1000)
    (root / "data/0/0").write_bytes(files["data/0/0"])
    del files["data/1/1"]
    site.name(files, sizes=False)
    summary = site.fill()
    assert (summary["changed_files"], summary["removed_files"]) == (1, 1)
    assert methods(server) == {"HEAD": 19, "GET": 1}
    assert site.served() == contents(files)


def test_without_etags_a_new_time_shows_a_change(site, serve, publish, root):
    serve("etag off;")
    publish({"a": b"old", "b": b"same"}, sizes=False)
    site.fill()
    (root / "a").write_bytes(b"new")
    assert site.fill()["fetched_files"] == 1
    assert site.served() == contents({"a": b"new", "b": b"same"})


def test_an_etag_in_the_manifest_is_checked_and_a_new_one_fetches_again(site, serve, publish, root):
    serve()
    publish({"a": b"old", "b": b"two"})
    site.write_manifest(["path", "size", "etag"], [("a", 3, etag(root / "a")), ("b", 3, "stale")])
    assert "/b': its ETag is not the one that was listed" in site.fill(status=1)["messages"]
    assert site.served() == contents({"a": b"old"})
    (root / "a").write_bytes(b"new")
    site.write_manifest(["path", "size", "etag"], [(n, 3, f'"{etag(root / n)}"') for n in "ab"])
    site.fill()
    assert site.served() == contents({"a": b"new", "b": b"two"})


@pytest.mark.parametrize("size", [4, 6, 20 * MIB])
def test_a_wrong_size_in_the_manifest_is_named(site, serve, publish, size):
    serve()
    publish({"wrong": b"12345", "right": b"1"})
    site.write_manifest(["path", "size"], [("wrong", size), ("right", 1)])
    assert "/base/wrong': it " in site.fill(status=1)["messages"]
    assert site.served() == contents({"right": b"1"})


@with_and_without_sizes
def test_a_file_that_is_not_there_is_named_and_the_rest_kept(site, serve, publish, sizes):
    serve()
    wanted = publish({"here": b"1"})
    site.name({"here": b"1", "gone": b"2"}, sizes)
    summary = site.fill(status=1)
    assert "/base/gone': there is no such file (HTTP 404)" in summary["messages"]
    assert summary["failed_files"] == 1
    assert site.served() == wanted


def test_odd_names_are_escaped(site, serve, publish):
    names = ["a b", "100%", "%41", "q?x=1", "#h", "a+b", "é/日本", "\udcff", 'q"uote', "x;y,z",
             "back\\slash", "[1]{2}", " edge ", "...", "n" * 255]
    serve()
    wanted = publish({name: os.fsencode(name) for name in names}, sizes=False)
    site.fill()
    assert site.served() == wanted


def test_a_directory_in_the_manifest_is_not_taken_for_its_index_page(site, serve, publish):
    serve("autoindex on;")
    wanted = publish({"folder/a": b"1"})
    site.write_manifest(["path"], [["folder"], ["folder/a"]])
    site.fill()
    assert site.served() == wanted


def test_connections_are_reused(site, serve, publish):
    server, _ = serve(), publish(random_files(300))
    summary = site.fill("--jobs", "2")
    log = server.take_log()
    # Each event loop has connections of its own.
    assert len({row.connection for row in log}) <= 8 + summary["replaced_connections"]
    assert len(log) >= 300


@pytest.mark.parametrize("rules", [
    "gzip on; gzip_types *; gzip_min_length 1;",
    "max_ranges 0;",
    "if ($request_method = HEAD) { return 405; }",
    "ssi on; ssi_types *;",
    "ssi on; ssi_types *; chunked_transfer_encoding off;",
], ids=["gzip", "no ranges", "no HEAD", "no lengths", "no lengths or chunks"])
def test_servers_of_every_habit_give_the_right_bytes(site, serve, publish, rules):
    serve(rules)
    wanted = publish({"empty": b"", "one": b"1", "text": b"abc" * 5000,
                      "large": os.urandom(9 * MIB).hex().encode()}, sizes=False)
    assert site.fill()["retries"] == 0
    assert site.served() == wanted


def test_a_large_file_comes_as_ranges(site, serve, publish):
    server, wanted = serve(), publish({"large": os.urandom(32 * MIB + 5)})
    site.fill()
    assert {row.range for row in server.take_log()} == {
        "bytes=0-16777215", "bytes=16777216-33554431", "bytes=33554432-33554436"}
    assert site.served() == wanted


@pytest.mark.parametrize("rules", ["", "max_ranges 0;"], ids=["ranges", "no ranges"])
def test_a_large_file_is_streamed_in_bounded_memory(site, serve, publish, root, rules):
    serve(rules)
    publish({"large": b""})
    os.truncate(root / "large", 128 * MIB)
    site.write_manifest(["path", "size"], [("large", 128 * MIB)])
    measure = ("import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]);"
               "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")
    output = run([sys.executable, "-c", measure, *site.command("--jobs", "6")],
                 env=site.larder.tool_env()).stdout
    assert "fetched 1 file, 128.0 MiB" in output
    assert int(output.split()[-1]) * 1024 < (100 if SANITIZER_RUNTIME else 48) * MIB


@with_and_without_sizes
def test_redirects_are_followed_with_their_ranges(site, serve, publish, sizes):
    server = serve("location /old/ { rewrite ^/old/(.*) /base/$1 redirect; }")
    site.url = f"{server.url}/old"
    wanted = publish({"small": b"1", "large": os.urandom(17 * MIB)}, sizes)
    site.fill()
    assert site.served() == wanted


def test_a_loop_of_redirects_ends_after_ten(site, serve, publish):
    server, _ = serve("location /base/ { return 302 $uri; }"), publish({"a": b"1"})
    assert "/a': it redirects more than 10 times" in site.fill(status=1)["messages"]
    assert methods(server) == {"GET": 11}


def test_a_redirect_to_a_local_file_is_refused(site, serve, publish, root):
    serve(f"return 302 file://{root}/a;")
    publish({"a": b"1"})
    assert "it redirects to a less safe protocol" in site.fill(status=1)["messages"]
    assert not site.served()


@pytest.mark.parametrize("starts_plain", [False, True], ids=["at once", "after an upgrade"])
def test_a_redirect_from_https_to_http_is_refused(site, serve, publish, tls, starts_plain):
    plain = serve()
    secure = serve(f"return 302 {plain.url}$uri;", tls)
    if starts_plain:
        serve(f"return 302 {secure.url}$uri;")
    publish({"a": b"1"})
    summary = site.fill(env={"SSL_CERT_FILE": str(tls[0])}, status=1)
    assert "it redirects to a less safe protocol" in summary["messages"]
    assert not methods(plain)


@pytest.mark.parametrize("token", [TOKEN, f"\n {TOKEN}\r\n"], ids=["bare", "among blanks"])
def test_the_token_is_sent_and_neither_stored_nor_shown(site, serve, publish, token):
    serve(NEEDS_TOKEN)
    wanted = publish(random_files(5), sizes=False)
    summary = site.fill(env={"LARDER_BEARER_TOKEN": token})
    assert site.served() == wanted
    assert TOKEN not in str(summary)
    assert not [path for path in site.larder.cache.rglob("*")
                if path.is_file() and TOKEN.encode() in path.read_bytes()]


@pytest.mark.parametrize("token, hint", [
    ("", "a token can go in LARDER_BEARER_TOKEN"), ("s3cret", "is LARDER_BEARER_TOKEN right?"),
    ("s3cret\r\nX: y", "it has a control character in it")], ids=["none", "wrong", "broken"])
def test_a_bad_token_stops_the_fill_with_one_message(site, serve, publish, token, hint):
    serve(NEEDS_TOKEN)
    publish(random_files(100), sizes=False)
    summary = site.fill(env={"LARDER_BEARER_TOKEN": token}, status=1)
    assert summary["messages"].count(hint) == 1
    assert "s3cret" not in str(summary)
    assert not site.snapshot()


def test_the_token_follows_a_redirect_only_within_its_server(site, serve, publish):
    other = serve(REFUSES_TOKEN)
    server = serve(f"""{NEEDS_TOKEN}
        location /first/ {{ rewrite ^/first/(.*) /base/$1 redirect; }}
        location /base/ {{ return 307 {other.url}$uri; }}""")
    site.url = f"{server.url}/first"
    wanted = publish(random_files(10), sizes=False)
    site.fill("--jobs", "1", env=WITH_TOKEN)
    assert site.served() == wanted


def test_the_address_that_a_redirect_gave_is_not_shown(site, serve, publish):
    serve("location /base/ { return 302 /nowhere?signature=s3cret; }")
    publish({"a": b"1"})
    summary = site.fill(status=1)
    assert "HTTP 404" in summary["messages"] and "s3cret" not in str(summary)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"])
def test_a_certificate_is_trusted_by_a_variable(site, serve, publish, tls, tmp_path, variable):
    serve(tls=tls)
    wanted = publish(random_files(3))
    subject = run(["openssl", "x509", "-noout", "-hash", "-in", tls[0]]).stdout.strip()
    (tmp_path / f"{subject}.0").symlink_to(tls[0])
    site.fill(env={variable: str(tmp_path if variable.endswith("DIR") else tls[0])})
    assert site.served() == wanted


@pytest.mark.parametrize("name, bundle, cause", [
    ("IP:127.0.0.1", "", "certificate is not trusted"),
    ("DNS:other.invalid", "certificate.pem", "is for another name"),
    ("IP:127.0.0.1", "absent.pem", "cannot read the trusted certificates")])
def test_a_bad_certificate_stops_the_fill(site, serve, publish, tmp_path, name, bundle, cause):
    server = serve(tls=certificate(tmp_path / "tls", name))
    publish(random_files(3), sizes=False)
    env = {"SSL_CERT_FILE": str(tmp_path / "tls" / bundle)} if bundle else {}
    assert site.fill(env=env, status=1)["messages"].count(cause) == 1
    assert not methods(server) and not site.snapshot()


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_requests_go_through_a_proxy_unless_no_proxy_says(site, serve, publish, variable):
    server, _ = serve(), publish({"a": b"1"})
    with Proxy(server.port) as proxy:
        site.fill(env={variable: proxy.url})
        wanted = publish({"a": b"1", "b": b"2"})
        site.fill(env={variable: proxy.url, "no_proxy": "127.0.0.1"})
    assert [head.split()[:2] for head in proxy.heads] == [["GET", f"{site.url}a"]]
    assert site.served() == wanted


def test_https_tunnels_through_a_proxy_that_does_not_see_the_token(site, serve, publish, tls):
    server, wanted = serve(NEEDS_TOKEN, tls), publish(random_files(5), sizes=False)
    with Proxy(server.port) as proxy:
        site.fill(env={"https_proxy": proxy.url, "SSL_CERT_FILE": str(tls[0]), **WITH_TOKEN})
    assert {tuple(head.split()[:2]) for head in proxy.heads} == {
        ("CONNECT", f"127.0.0.1:{server.port}")}
    assert TOKEN not in "".join(proxy.heads)
    assert site.served() == wanted


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_a_proxy_that_refuses_is_named_without_its_password(site, serve, publish, tls, secure):
    server, _ = serve(tls=tls if secure else None), publish({"a": b"1"})
    with Proxy(server.port, refusal=407) as proxy:
        env = {"all_proxy": proxy.url.replace("//", "//user:s3cret@")}
        messages = site.fill("--retries", "1", env=env, status=1)["messages"]
    assert "the proxy" in messages and "HTTP 407" in messages and "s3cret" not in messages


@pytest.mark.parametrize("kind", ["http", "directory"])
def test_a_file_that_is_written_past_the_page_cache_is_whole(larder, tmp_path, kind):
    content = random.Random(0).randbytes((64 << 20) + 123)
    (tmp_path / "source").mkdir()
    (tmp_path / "source/huge").write_bytes(content)
    (tmp_path / "list").write_text("huge\n")
    with Nginx(tmp_path / "nginx", f"root {tmp_path}/source;") as server:
        larder.fill(server.url if kind == "http" else tmp_path / "source", tmp_path / "data",
                    "--manifest", tmp_path / "list")
    (tmp_path / "source").rename(tmp_path / "moved")
    result = larder.shimmed("cmp", tmp_path / "data/huge", tmp_path / "moved/huge",
                            env={"LARDER_VERIFY": "1"})
    assert result.stdout + result.stderr == ""

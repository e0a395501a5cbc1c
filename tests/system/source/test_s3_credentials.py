"""Where a fill finds its keys, how it renews them, and that it keeps them to itself."""

import json
import time
from datetime import datetime, timezone
from urllib.parse import parse_qs

import pytest

from harness.minio import KEYS
from harness.mock_store import MockStore, Reply, error
from harness.product import NOWHERE
from harness.s3_dataset import S3Dataset, described, named

FEW = named("a", "b/c", "b/d")
ROLE = "arn:aws:iam::123456789012:role/reader"
ROLES = "/latest/meta-data/iam/security-credentials/"
PASS = "pass-for-the-issuer+/="
HOUR = 3600


def keys_named(name, lifetime=HOUR):
    expiry = datetime.fromtimestamp(time.time() + lifetime, timezone.utc)
    return {"AccessKeyId": name, "SecretAccessKey": f"secret/of+{name}",
            "SessionToken": f"tokenOf{name}", "Expiration": expiry.isoformat()}


def key_of(request):
    return request.headers["Authorization"].split("Credential=")[1].split("/")[0]


class Places:
    """Each method sets up a place to find keys in. `issue` is asked for them each time."""

    def __init__(self, env, directory, issuer):
        self.env, self.directory, self.issuer = env, directory, issuer
        self.routes, self.roles = {}, {}
        issuer.answer = lambda request: self.routes.get(
            (request.method, request.path), lambda request: Reply(404))(request)
        env.update(HOME=str(directory), AWS_CONFIG_FILE="", AWS_SHARED_CREDENTIALS_FILE="")
        (directory / ".aws").mkdir()

    def append(self, name, text):
        with open(self.directory / name, "a") as file:
            file.write(text)
        return str(self.directory / name)

    def variables(self, issue):
        keys = issue()
        self.env.update(AWS_ACCESS_KEY_ID=keys["AccessKeyId"],
                        AWS_SECRET_ACCESS_KEY=keys["SecretAccessKey"],
                        AWS_SESSION_TOKEN=keys["SessionToken"])

    def _sts(self, issue, role):
        def answer(request):
            form = parse_qs(request.body.decode())
            if form["Action"] + form["WebIdentityToken"] != ["AssumeRoleWithWebIdentity", PASS]:
                return error(400, "InvalidIdentityToken", f"<Message>{form}</Message>")
            keys = self.roles[form["RoleArn"][0]]()
            fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
            return Reply(200, f"<Response><Credentials>{fields}</Credentials></Response>".encode())
        self.roles[role] = issue
        self.routes["POST", "/"] = answer
        self.env["AWS_ENDPOINT_URL_STS"] = self.issuer.url
        (self.directory / "identity").write_text(PASS + "\n")
        return str(self.directory / "identity")

    def web_identity(self, issue):
        self.env.update(AWS_WEB_IDENTITY_TOKEN_FILE=self._sts(issue, ROLE), AWS_ROLE_ARN=ROLE)

    def profile_identity(self, issue):
        self.append(".aws/config", f"[default]\nrole_arn = {ROLE}-2\n"
                                   f"web_identity_token_file = {self._sts(issue, ROLE + '-2')}\n")

    def credentials_file(self, issue, name=".aws/credentials", section="default"):
        self.append(name, """[{}]\naws_access_key_id = {AccessKeyId}
            \naws_secret_access_key = {SecretAccessKey}
            \naws_session_token = {SessionToken}\n""".format(section, **issue()))

    def config_file(self, issue):
        self.credentials_file(issue, ".aws/config")

    def process(self, issue):
        path = self.append("keys.json", json.dumps({"Version": 1, **issue()}))
        self.append(".aws/config", f"[default]\ncredential_process = cat '{path}'\n")

    @staticmethod
    def _json_for(header, issue):
        def answer(request):
            if request.headers[header] != PASS:
                return Reply(401, str(request.headers).encode())
            return Reply(200, json.dumps(issue()).replace("SessionToken", "Token").encode())
        return answer

    def container(self, issue):
        self.routes["GET", "/keys?id=1"] = self._json_for("Authorization", issue)
        self.env.update(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{self.issuer.url}/keys?id=1",
                        AWS_CONTAINER_AUTHORIZATION_TOKEN=PASS)

    def instance(self, issue):
        self.routes["PUT", "/latest/api/token"] = lambda request: Reply(
            200 if request.headers["X-aws-ec2-metadata-token-ttl-seconds"] else 400, PASS.encode())
        self.routes["GET", ROLES] = lambda request: Reply(200, b"reader\n")
        self.routes["GET", ROLES + "reader"] = self._json_for("X-aws-ec2-metadata-token", issue)
        self.env.update(AWS_EC2_METADATA_SERVICE_ENDPOINT=self.issuer.url + "/",
                        AWS_EC2_METADATA_DISABLED="false")


IN_ORDER = [Places.variables, Places.web_identity, Places.profile_identity, Places.credentials_file,
            Places.config_file, Places.process, Places.container, Places.instance]
SERVICES = [Places.web_identity, Places.container, Places.instance]


@pytest.fixture
def data(larder, store):
    store.objects = dict(FEW)
    return S3Dataset(larder, "s3://bucket", {"AWS_ENDPOINT_URL": store.url})


@pytest.fixture
def places(data, tmp_path):
    with MockStore() as issuer:
        yield Places(data.env, tmp_path, issuer)


@pytest.fixture(scope="module")
def session(minio):
    keys = minio.client_for("sts").assume_role(RoleArn=ROLE, RoleSessionName="test")["Credentials"]
    return {**keys, "Expiration": keys["Expiration"].strftime("%Y-%m-%dT%H:%M:%SZ")}


@pytest.mark.parametrize("place", IN_ORDER)
def test_each_place_gives_a_session_that_minio_accepts(data, places, minio, session, place):
    data.source, data.env["AWS_ENDPOINT_URL"] = f"s3://{minio.new_bucket(FEW)}", minio.url
    place(places, lambda: session)
    assert data.fill()["messages"] == ""
    assert data.served() == described(FEW)
    assert not any(map(data.has_leaked, [PASS, *session.values()]))


@pytest.mark.parametrize("first", IN_ORDER)
def test_the_first_place_that_is_set_up_wins(data, places, store, first):
    for place in IN_ORDER[IN_ORDER.index(first):]:
        place(places, lambda name=place.__name__: keys_named(name))
    data.fill()
    assert {(key_of(request), request.headers["x-amz-security-token"])
            for request in store.requests} == {(first.__name__, f"tokenOf{first.__name__}")}
    assert len(places.issuer.requests) == {Places.web_identity: 1, Places.profile_identity: 1,
                                           Places.container: 1, Places.instance: 3}.get(first, 0)


def test_a_named_profile_is_read_from_named_files(data, places, store):
    for section in ["default", "work", "workshop"]:
        places.credentials_file(lambda: keys_named(section), "keys", section)
    places.append("settings", "[work]\nregion = no\n[profile work]\nregion = yes\n")
    data.env.update(AWS_PROFILE="work", AWS_SHARED_CREDENTIALS_FILE="~/keys",
                    AWS_CONFIG_FILE=str(places.directory / "settings"))
    data.fill()
    assert key_of(store.requests[0]) == "work"
    assert "/yes/s3/" in store.requests[0].headers["Authorization"]


def test_a_containers_token_file_wins_over_its_variable(data, places, store):
    places.container(lambda: keys_named("agent"))
    data.env.update(AWS_CONTAINER_AUTHORIZATION_TOKEN="stale",
                    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=places.append("token", PASS + "\n"))
    data.fill()
    assert key_of(store.requests[0]) == "agent"


@pytest.mark.parametrize("place", [Places.container, Places.instance])
def test_keys_from_this_machine_never_pass_through_a_proxy(data, places, store, place):
    place(places, lambda: keys_named("direct"))
    data.env["http_proxy"] = NOWHERE
    assert "cannot connect to the server or its proxy" in data.refusal("--retries", "0")
    assert places.issuer.requests and not store.requests


@pytest.mark.parametrize("why", ["disabled", "no role", "--no-sign-request"])
def test_requests_are_not_signed_where_the_instance_gives_no_keys(data, places, store, why):
    places.instance(lambda: keys_named("unused"))
    if why == "disabled":
        data.env["AWS_EC2_METADATA_DISABLED"] = "TRUE"
    if why == "no role":
        del places.routes["GET", ROLES]
    assert data.fill(*([why] if why.startswith("--") else []))["fetched_files"] == 3
    assert not any("Authorization" in request.headers for request in store.requests)
    assert len(places.issuer.requests) == (2 if why == "no role" else 0)


@pytest.mark.parametrize("place", SERVICES)
def test_keys_that_are_rejected_midway_are_renewed_once_each(data, places, store, place):
    store.objects = named(*map(str, range(60)))
    issued, served = [], []

    def issue():
        issued.append(keys_named(f"key{len(issued)}"))
        return issued[-1]

    def expire_after_every_ten(request, reply):
        with store.lock:
            if key_of(request) != f"key{len(served) // 10}":
                return error(400, "ExpiredToken")
            served.append(request)
    place(places, issue)
    store.tamper = expire_after_every_ten
    assert data.fill("--retries", "0", "--jobs", "2")["messages"] == ""
    assert len(issued) == 7
    assert data.served() == described(store.objects)


def test_keys_that_were_replaced_in_their_file_are_read_again(data, places, store):
    def rotate(request, reply):
        if request.key and key_of(request) == "old":
            places.credentials_file(lambda: keys_named("new"), "new")
            (places.directory / "new").rename(places.directory / ".aws/credentials")
            return error(403, "InvalidAccessKeyId")
    places.credentials_file(lambda: keys_named("old"))
    store.tamper = rotate
    data.fill("--jobs", "1")
    assert [key_of(request) for request in store.requests] == ["old"] * 2 + ["new"] * 3


@pytest.mark.parametrize("renewal_works", [True, False])
def test_keys_near_their_end_are_renewed_before_any_rejection(data, places, store, renewal_works):
    issued = iter([keys_named("brief", 1), *([keys_named("lasting")] if renewal_works else [])])
    places.container(lambda: next(issued, {}))
    store.tamper = lambda request, reply: None if request.key else time.sleep(1.1)
    assert data.fill()["messages"] == ""
    assert [key_of(request) for request in store.requests[1:]] == [
        "lasting" if renewal_works else "brief"] * 3


@pytest.mark.parametrize("place", [Places.variables, Places.process, Places.container])
def test_keys_that_expire_for_good_stop_the_fill_and_the_next_goes_on(data, places, store, place):
    store.objects = named(*map(str, range(100)))
    place(places, lambda: keys_named("only"))
    store.tamper = lambda request, reply: (
        error(400, "ExpiredToken") if len(store.requests) > 11 else None)
    (message,) = [line for line in data.refusal("--jobs", "1").splitlines() if "xpired" in line]
    assert "have expired (ExpiredToken; renew them)" in message
    assert len(store.requests) == 12

    store.tamper = lambda *_: None
    assert data.fill()["fetched_files"] == 90
    assert data.served() == described(store.objects)


def test_fresh_keys_that_are_all_rejected_end_the_fill(data, places, store):
    places.container(lambda: keys_named(f"key{len(store.requests)}"))
    store.tamper = lambda *_: error(403, "InvalidAccessKeyId")
    assert "does not know the credentials from the container's agent" in data.refusal()
    assert len(store.requests) == 4


@pytest.mark.parametrize("stage", ["listing", "fetch"])
@pytest.mark.parametrize("status, code", [(403, "SignatureDoesNotMatch"), (400, "InvalidToken"),
                                          (500, "InternalError"), (400, "tokenOfEchoed"),
                                          (400, "Bad token tokenOfEchoed")])
def test_a_secret_that_the_server_repeats_is_not_shown(data, places, store, stage, status, code):
    keys = keys_named("Echoed")
    places.variables(lambda: keys)
    store.tamper = lambda request, reply: (
        error(status, code, f"<Message>{request.headers}{keys}</Message>")
        if request.key or stage == "listing" else None)
    assert "'s3://bucket" in data.refusal("--retries", "0")
    assert not any(map(data.has_leaked, keys.values()))


@pytest.mark.parametrize("place, message", [
    (Places.web_identity, "from STS: HTTP 400, InvalidIdentityToken"),
    (Places.container, "from the container's agent: HTTP 401"),
])
def test_a_refusal_to_issue_keys_is_named_without_the_token(data, places, store, place, message):
    place(places, lambda: keys_named("unused"))
    (places.directory / "identity").write_text("hunter2")
    data.env["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = "hunter2"
    assert f"cannot get credentials {message}\n" in data.refusal()
    assert not store.requests and not data.has_leaked("hunter2")


def test_an_issuer_that_fails_once_is_asked_again(data, places, store):
    places.web_identity(lambda: keys_named("second"))
    places.issuer.tamper = lambda request, reply: (
        Reply(503) if len(places.issuer.requests) == 1 else None)
    data.fill()
    assert key_of(store.requests[0]) == "second"


def test_an_identity_token_too_long_to_send_is_not_sent_in_part(data, places):
    places.web_identity(lambda: keys_named("unused"))
    (places.directory / "identity").write_text("+" * 15000)
    assert "is too long" in data.refusal()
    assert not places.issuer.requests


def test_a_containers_address_must_be_one_that_is_known_to_be_safe(data, places):
    places.container(lambda: keys_named("unused"))
    data.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = places.issuer.url.replace(
        "127.0.0.1", "[::ffff:127.0.0.1]")
    assert "FULL_URI must use HTTPS, or name this machine" in data.refusal()
    assert not places.issuer.requests


@pytest.mark.parametrize("env, config, cause", [
    ({"AWS_SECRET_ACCESS_KEY": "hunter2"}, "", "lack the key's id or its secret"),
    ({**KEYS, "AWS_SESSION_TOKEN": "hunter2\nX: y"}, "", "have a control character"),
    ({**KEYS, "AWS_SECRET_ACCESS_KEY": "hunter2" * 100}, "", "are too long"),
    ({"AWS_PROFILE": "absent"}, "", "there is no profile 'absent'"),
    ({"AWS_CONFIG_FILE": "/"}, "", "cannot read '/': Is a directory"),
    ({"AWS_WEB_IDENTITY_TOKEN_FILE": "/dev/null"}, "", "needs a role (set AWS_ROLE_ARN)"),
    ({"AWS_WEB_IDENTITY_TOKEN_FILE": "/absent", "AWS_ROLE_ARN": ROLE}, "", "token in '/absent'"),
    ({}, "aws_secret_access_key hunter2", "line 2 of"),
    ({}, "sso_session = company", "aws configure export-credentials --profile default"),
    ({}, f"role_arn = {ROLE}\nsource_profile = other", "needs SSO or a role"),
    ({}, "credential_process = echo hunter2; false", "its exit status was not 0"),
    ({}, "credential_process = echo hunter2", "from credential_process are not JSON"),
    ({}, "credential_process = yes hunter2 2>/dev/null", "printed more than 64 KiB"),
    ({}, "credential_process = echo '[]'", "lack the key's id or its secret"),
    ({}, f"credential_process = echo '{json.dumps({**keys_named('a'), 'Expiration': 'hunter2'})}'",
     "not an ISO 8601 time"),
], ids=lambda value: value[:30] if isinstance(value, str) else "")
def test_a_mistake_in_setup_is_named_without_the_secret(data, places, store, env, config, cause):
    places.append(".aws/config", f"[default]\n{config}\n")
    data.env.update(env)
    (message,) = data.refusal().splitlines()
    assert message.startswith("larder: cannot open source 's3://bucket': ") and cause in message
    assert not store.requests and not data.has_leaked("hunter2")

"""Who may call a server: tokens, projects, sessions and TLS."""

import base64
import gzip
import json
import os
import re
import socket
import ssl
import time

import pytest

from harness import encode_batches, kernlight, wait_for
from recordings import batch, sample
from serving import bearer, create_token, make_certificate, page_files, participant_token, routes, serving

ROOT_TOKEN = "the-servers-own-admin"
SCOPES = "participant", "write", "read", "admin"
MARK = "only_in_vision"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(ROOT_TOKEN + "\n")
    return tmp_path / "token"


@pytest.fixture
def server(data, token_file):
    with serving("server", "--data-dir", data, "--token-file", token_file) as running:
        yield running


def call(server, route, headers, query=""):
    """With an empty message, which every call takes for its defaults."""
    path = route.path + "0" * route.path.endswith("/")
    kind = {"Content-Type": "application/proto"} if route.is_rpc else {}
    return server.request(route.method, f"{path}?{query}", None, {**kind, **headers})


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def status_with(server, token):
    return server.request("GET", "/api/v1/status", None, bearer(token)).status


def sign_in(server, token, query=""):
    response = server.request("POST", f"/api/v1/session?{query}", None, bearer(token))
    assert response.status == 200, response.body
    return {"Cookie": "other=1; " + response.getheader("Set-Cookie").partition(";")[0]}


def test_only_health_checks_and_the_sign_in_page_answer_without_a_token(server, data):
    revoked, expired = create_token(data, "admin"), create_token(data, "admin", "default", "--expires-in", "1ms")
    ended = sign_in(server, revoked["token"])
    kernlight("token", "revoke", revoked["id"], "--data-dir", data)
    strangers = [{}, bearer(""), bearer(ROOT_TOKEN[:-1]), basic("", ""), basic(ROOT_TOKEN, "x"), ended]
    strangers += [bearer(revoked["token"]), bearer(expired["token"]), {"Authorization": "Basic ?"}]
    parents = revoked["token"], expired["token"], create_token(data, "read")["token"], ROOT_TOKEN
    strangers += [bearer(participant_token(token)) for token in parents]
    answering = {
        (route.method, route.path) for route in routes() for who in strangers if call(server, route, who).status != 401
    }
    assert answering == {("GET", "/ready"), ("GET", "/healthy")}
    assert {server.request("GET", path).status for path in page_files()} == {200}
    for method, path in [("GET", "/absent"), ("PUT", "/api/v1/top"), ("GET", "//api/v1/top"), ("HEAD", "/metrics")]:
        assert server.request(method, path).status == 401


def test_each_route_takes_its_own_scope_and_no_other(server, data):
    tokens = {scope: create_token(data, scope)["token"] for scope in SCOPES}
    passes = {"write": {"write", "participant"}, "admin": set(SCOPES), "root": set(SCOPES)}
    for route in routes():
        callers = [(scope, bearer(token)) for scope, token in {**tokens, "root": ROOT_TOKEN}.items()]
        callers += [("participant", bearer(participant_token(tokens[scope]))) for scope in ("write", "admin")]
        # With only what another site can make a browser send, even an admin's session only reads.
        for scope, headers in [*callers, ("read", sign_in(server, ROOT_TOKEN))]:
            status = call(server, route, headers).status
            may = route.access in {"open", *passes.get(scope, [scope])}
            assert status != 401 and (status != 403) == may, (route, scope)


def test_guessing_short_tokens_is_slowed_and_locks_out_no_long_one(server, data):
    long, session = create_token(data, "read")["token"], sign_in(server, ROOT_TOKEN)
    assert {status_with(server, "stale") for _ in range(110)} == {401} and status_with(server, ROOT_TOKEN) == 200
    guesses = (f"guess-{number}" for number in range(2000))
    # The allowance grows back, so the right token may get through between two refusals.
    assert any(status_with(server, guess) == 429 == status_with(server, ROOT_TOKEN) for guess in guesses)
    assert int(next(guesses).partition("-")[2]) >= 99 and server.log().count("use a longer one") == 1
    assert (status_with(server, long), status_with(server, long + "x")) == (200, 401)
    assert server.request("GET", "/api/v1/status", None, session).status == 200
    wait_for(lambda: status_with(server, ROOT_TOKEN) == 200, "the next try")


def test_the_page_of_an_admin_may_start_and_end_captures_and_nothing_more(server, data):
    page = {"Kernlight-Page": "1"}
    admin = {**sign_in(server, create_token(data, "admin")["token"]), **page}
    reader = {**sign_in(server, create_token(data, "read")["token"]), **page}

    def gained(headers):
        others = [route for route in routes() if route.access not in {"open", "read"}]
        return {(route.method, route.path) for route in others if call(server, route, headers).status != 403}

    assert gained(admin) == {("POST", "/api/v1/captures"), ("POST", "/api/v1/captures/")}
    assert not gained(reader) and not gained({**admin, "Origin": "http://a.example"})
    sessions = [json.loads(server.request("GET", "/api/v1/session", None, who).body) for who in (admin, reader)]
    assert [session["may_capture"] for session in sessions] == [True, False]


def test_a_reader_has_nothing_to_send_but_questions():
    sendable = {route.path for route in routes() if route.access == "read" and route.method != "GET"}
    others = {path for path in sendable if not path.startswith("/querier.")}
    assert others == {"/api/v1/session", "/api/v1/files", "/mcp"}


def everything_seen(server, headers, query):
    """Each reading route's reply, without the times in it."""
    seen = {}
    for route in routes():
        if route.access == "read" or route.method == "GET":
            body = call(server, route, headers, query).body
            body = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
            seen[route.method, route.path] = re.sub(rb"\d{13,}", b"", body)
    return seen


def test_no_project_sees_anothers_data(server, data):
    now = int(time.time())
    query = f"from={now - 600}&to={now + 600}"
    other = bearer(create_token(data, "admin", "speech")["token"])
    outsiders = [other, {**bearer(ROOT_TOKEN), "Kernlight-Project": "speech"}]
    before = [everything_seen(server, who, query) for who in outsiders]
    server.token = create_token(data, "admin", MARK, "--name", MARK)["token"]
    samples = [sample(MARK, time_ms=now * 1000, type=type, process=MARK) for type in ("cpu", "gpu", MARK)]
    made = batch(*samples, start_ms=now * 1000, origin={"node": MARK}, losses=[{"what": MARK, "why": MARK}])
    encoded = encode_batches([made])
    server.post(encoded)
    assert server.request("POST", "/api/v1/agents/report", json.dumps({"id": MARK, "node": MARK})).status == 200
    assert sum(MARK.encode() in body for body in everything_seen(server, {}, query).values()) >= 8
    for who, earlier in zip(outsiders, before):
        for route, body in everything_seen(server, who, query).items():
            assert body == earlier[route] or not body.startswith(b"{"), route
            assert MARK.encode() not in body or (route[1] == "/metrics" and who is not other), route
    for route in routes():
        if route.access != "open":
            assert call(server, route, other, f"project={MARK}").status == 403, route
            assert call(server, route, {**other, "Kernlight-Project": MARK}).status == 403, route
    # Not even a batch's id is shared.
    assert json.loads(server.request("POST", "/api/v1/batches", encoded, other).body)["stored"]


def test_the_servers_admin_names_a_project(server):
    server.token = ROOT_TOKEN
    assert server.request("POST", "/api/v1/batches?project=a", encode_batches([batch(sample("main"))])).status == 200
    assert [server.get("status", project=name)["batches"] for name in ("a", "b", "")] == [1, 0, 0]
    assert "a project cannot be named" in server.get("status", status=400, project="../a")["error"]
    server.token = None
    session = sign_in(server, ROOT_TOKEN, "project=a")
    assert json.loads(server.request("GET", "/api/v1/status", None, session).body)["batches"] == 1
    assert server.request("GET", "/api/v1/status?project=b", None, session).status == 403


def test_an_admin_manages_only_its_own_projects_tokens(server, token_file, tmp_path):
    def token(file, *words, status=0):
        return kernlight("token", *words, "--server", server.address, "--token-file", file, status=status)

    def listed(file):
        return [line.split()[1:3] for line in token(file, "list").stdout.splitlines()[1:]]

    own = tmp_path / "own"
    own.write_text(token(token_file, "create", "--scope", "admin", "--project", "a").stdout)
    foreign = json.loads(token(token_file, "create", "--scope", "read", "--project", "b", "--json").stdout)
    made = json.loads(token(own, "create", "--scope", "read", "--name", "x\x1b[2J\ny", "--json").stdout)
    assert listed(own) == [["a", "admin"], ["a", "read"]] and len(listed(token_file)) == 3
    assert "\x1b" not in token(own, "list").stdout
    assert "is for the project 'a'" in token(own, "create", "--scope", "read", "--project", "b", status=1).stderr
    assert "no token has that id" in token(own, "revoke", foreign["id"], status=1).stderr
    assert made["token"] not in token(own, "revoke", made["token"], status=2).stderr
    assert status_with(server, made["token"]) == 200
    token(own, "revoke", made["id"])
    assert (status_with(server, made["token"]), status_with(server, foreign["token"])) == (401, 200)


@pytest.mark.parametrize(
    "wish, words",
    [
        (b"", "not a JSON object"),
        (b'{"scope": "root"}', "needs a scope"),
        (b'{"scope": "read", "expires": "1h"}', "cannot have this 'expires'"),
        (b'{"scope": "read", "expires_in": "soon"}', "cannot expire in"),
    ],
)
def test_a_bad_wish_makes_no_token(server, wish, words):
    server.token = ROOT_TOKEN
    response = server.request("POST", "/api/v1/tokens", wish)
    assert response.status == 400 and words in response.body.decode()
    assert server.get("tokens") == {"tokens": []}


def test_the_first_token_shuts_a_server_and_revoking_it_does_not_open_it(data):
    with serving("server", "--data-dir", data) as server:
        assert server.get("session") == {"project": "default", "signed_in": False, "may_capture": True}
        assert server.request("POST", "/api/v1/tokens", b'{"scope": "admin"}').status == 403
        made = create_token(data, "read")
        assert (server.request("GET", "/metrics").status, status_with(server, made["token"])) == (401, 200)
        assert all(made["token"][4:].encode() not in path.read_bytes() for path in data.rglob("*") if path.is_file())
        kernlight("token", "revoke", made["id"], "--data-dir", data)
        assert server.request("GET", "/metrics").status == status_with(server, made["token"]) == 401
    with serving("server", "--data-dir", data, "--no-auth") as server:
        assert server.request("GET", "/metrics").status == 401 and "despite --no-auth" in server.log()


def test_only_the_first_token_warns_that_it_shuts_the_server(data):
    first, second = (kernlight("token", "create", "--scope", "write", "--data-dir", data).stderr for _ in range(2))
    assert "asks every caller for a token" in first and "warning" not in second


def test_token_says_when_a_folder_is_not_a_servers(data):
    assert "holds no server's data" in kernlight("token", "list", "--data-dir", data, status=1).stderr
    assert "--scope" in kernlight("token", "create", "--data-dir", data, status=2).stderr
    assert not data.exists()


def test_the_token_file_is_read_again_as_people_save_it(server, token_file):
    forms = [("a", b"a\r\n"), ("b", b"\xef\xbb\xbfb\n\n"), ("c", "c\r\n".encode("utf-16")), ("d", b"d"), ("e", b"e")]
    old = ROOT_TOKEN
    for token, saved in forms:
        token_file.write_bytes(saved)
        assert (status_with(server, token), status_with(server, old)) == (200, 401)
        old = token
    token_file.write_bytes(b"")
    assert [status_with(server, token) for token in ("", "", old)] == [401, 401, 200]
    assert server.log().count("holds no token") == 1


def test_basic_authentication_takes_the_token_as_password_or_as_a_lone_user(server):
    for headers in (basic("anyone", ROOT_TOKEN), basic(ROOT_TOKEN, ""), {"authorization": f"bearer  {ROOT_TOKEN} "}):
        assert server.request("GET", "/api/v1/status", None, headers).status == 200


def test_a_session_ends_for_good_and_its_cookie_is_no_token(server):
    cookie = sign_in(server, ROOT_TOKEN)
    assert ROOT_TOKEN not in cookie["Cookie"] and status_with(server, cookie["Cookie"].rpartition("=")[2]) == 401
    assert server.request("POST", "/api/v1/session", None, cookie).status == 400
    assert server.request("GET", "/metrics", None, {**cookie, **basic("proxy", "password")}).status == 200
    assert server.request("DELETE", "/api/v1/session", None, {**cookie, "Origin": "http://a.example"}).status == 403
    assert server.request("DELETE", "/api/v1/session", None, cookie).status == 200
    assert server.request("GET", "/metrics", None, cookie).status == 401


def test_a_proxys_name_and_path_are_accepted_once_they_are_given(data, token_file):
    flags = "--allowed-hosts", "a.example, b.example", "--base-path", "prof/", "--token-file", token_file
    with serving("server", "--data-dir", data, *flags) as server:
        assert server.request("GET", "/prof/api/v1/status").status == 401
        server.token = ROOT_TOKEN
        paths = {"/prof/api/v1/status": 200, "/api/v1/status": 200, "/prof": 200, "/profapi/v1/status": 404}
        assert {path: server.request("GET", path).status for path in paths} == paths
        hosts = {"b.example": 200, "A.example:8443": 200, "a.example.org": 403, "xa.example": 403}
        assert {host: server.request("GET", "/", None, {"Host": host}).status for host in hosts} == hosts
        response = server.request("POST", "/prof/api/v1/session", None, {"Origin": "https://a.example"})
        assert response.getheader("Set-Cookie").endswith("; HttpOnly; SameSite=Strict; Secure")


def test_beyond_loopback_any_host_will_do_but_no_other_site_can_write(own_network, data):
    token = create_token(data, "admin")["token"]
    with serving("server", "--data-dir", data, listen="0.0.0.0:0") as server:
        assert "in plain text" in server.log()

        def post(headers):
            return server.request("POST", "/api/v1/session", None, {"Host": "a.example", **headers}).status

        foreign, own = {"Origin": "http://b.example"}, {"Origin": "http://a.example"}
        assert (post({}), post({**foreign, **bearer(token)})) == (401, 200)
        assert (post({**foreign, **basic("", token)}), post({**own, **basic("", token)})) == (403, 200)


def test_a_port_alone_takes_ipv4_and_ipv6(own_network, data):
    with serving("server", "--data-dir", data, "--no-auth", listen=":0") as server:
        assert server.address.startswith("127.0.0.1:") and server.request("GET", "/ready").status == 200
        assert "every address of this machine, and asking for no token" in server.log()
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("needs IPv6")
        socket.create_connection(("::1", int(server.address.split(":")[1]))).close()


def test_view_can_ask_for_a_token(tmp_path, token_file):
    (tmp_path / "a.klight").write_bytes(encode_batches([batch(sample("main"))]))
    with serving("view", tmp_path / "a.klight", "--token-file", token_file) as view:
        assert (status_with(view, "wrong"), status_with(view, ROOT_TOKEN)) == (401, 200)


@pytest.mark.bpf
def test_up_feeds_its_own_server_through_tokens_and_tls(data, token_file, tmp_path):
    cert, key = make_certificate(tmp_path)
    flags = "--token-file", token_file, "--tls-cert-file", cert, "--tls-key-file", key, "--pid", os.getpid()
    with serving("up", "--data-dir", data, *flags, "--batch-interval", "100ms") as server:
        server.token, server.ca_file = ROOT_TOKEN, cert
        wait_for(lambda: server.get("status")["batches"], "the first batch")
        assert status_with(server, "") == 401


def shake_hands(server, protocols=()):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(protocols)
    host, port = server.address.split(":")
    with context.wrap_socket(socket.create_connection((host, port), timeout=60)) as stream:
        return ssl.DER_cert_to_PEM_cert(stream.getpeercert(binary_form=True)), stream.selected_alpn_protocol()


def test_a_certificate_is_swapped_as_kubernetes_does_it_and_half_a_pair_is_not_used(data, tmp_path):
    def link(name, target):
        os.symlink(target, tmp_path / "new")
        os.replace(tmp_path / "new", tmp_path / name)

    first, second = make_certificate(tmp_path, "first"), make_certificate(tmp_path, "second")
    link("cert", first[0]), link("key", first[1])
    flags = "--tls-cert-file", tmp_path / "cert", "--tls-key-file", tmp_path / "key"
    with serving("server", "--data-dir", data, *flags) as server:
        server.ca_file = first[0]
        kept = server.connect()
        kept.connect()
        assert shake_hands(server, protocols=["http/1.1", "h2"]) == (first[0].read_text(), "h2")
        link("cert", second[0])
        wait_for(lambda: "the previous certificate stays" in server.log(), "the warning")
        assert server.metrics()["kernlight_server_tls_expiry_timestamp_seconds"] == pytest.approx(
            time.time() + 2 * 86400, abs=3600
        )
        link("key", second[1])
        wait_for(lambda: shake_hands(server)[0] == second[0].read_text(), "the new certificate")
        kept.request("GET", "/ready")
        assert kept.getresponse().status == 200
        assert server.log().count("the previous certificate stays") == server.log().count("the new TLS") == 1


def test_the_wrong_side_of_tls_is_told_so(server, tmp_path):
    with pytest.raises(ssl.SSLError, match="WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE"):
        shake_hands(server)
    cert, key = make_certificate(tmp_path)
    with serving("server", "--data-dir", tmp_path / "tls", "--tls-cert-file", cert, "--tls-key-file", key) as secure:
        secure.url = f"http://{secure.address}"
        assert "this server speaks TLS" in secure.post(encode_batches([batch()]), status=400)["error"]
        assert "it speaks TLS" in kernlight("query", "--server", secure.url, status=1).stderr
        assert "no data yet" in kernlight("query", "--server", f"https://{secure.address}", "--ca-file", cert).stderr


def test_flags_that_cannot_work_stop_the_start(data, token_file, tmp_path):
    (cert, key), (_, other_key) = make_certificate(tmp_path), make_certificate(tmp_path, "other")
    cases = [
        (["--tls-cert-file", cert], "add --tls-key-file"),
        (["--tls-cert-file", cert, "--tls-key-file", other_key], "that certificate's own key"),
        (["--tls-cert-file", tmp_path / "absent", "--tls-key-file", key], "No such file"),
        (["--token-file", token_file, "--no-auth"], "contradict"),
        (["--token-file", "/dev/null"], "holds no token"),
        (["--base-path", "https://a.example/prof"], "give only a path"),
    ]
    for flags, words in cases:
        assert words in kernlight("server", "--listen", "127.0.0.1:0", "--data-dir", data, *flags, status=2).stderr
    assert not data.exists()

"""What a replay sends and what it reports, against servers on loopback."""

import socket
import ssl
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlencode

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from capsift.codegen import runtime
from capsift.errors import PermissionDenied
from capsift.net import addresses
from tests.support.files import entry, write_har
from tests.support.proxies import mitmdump
from tests.support.servers import serving

RECEIVED = []
GRPC = {"Content-Type": "application/grpc", "TE": "trailers"}
GRPC_MESSAGE = b"\x00\x00\x00\x00\x02\x08\x01"
TRAILER_TOKEN = "tr-9fK2mQ7xW4"


async def app(scope, receive, send):
    """The query says what to answer: `to` redirects, `set` sets cookies, and `grpc` is the status in the trailers."""
    while (await receive()).get("more_body"):
        pass
    RECEIVED.append({"path": scope["raw_path"].decode(), "cookie": dict(scope["headers"]).get(b"cookie", b"").decode()})
    query = parse_qs(scope["query_string"])
    headers = [(b"set-cookie", value) for value in query.get(b"set", [])]
    headers += [(b"location", value) for value in query.get(b"to", [])]
    status = 302 if b"to" in query else 200
    is_grpc = b"grpc" in query
    if is_grpc:
        headers.append((b"content-type", b"application/grpc"))
    await send({"type": "http.response.start", "status": status, "headers": headers, "trailers": is_grpc})
    await send({"type": "http.response.body", "body": GRPC_MESSAGE if is_grpc else b"ok"})
    if is_grpc:
        trailers = [(b"grpc-status", query[b"grpc"][0]), (b"grpc-message", b"no%20order")]
        await send({"type": "http.response.trailers", "headers": trailers})


@pytest.fixture(scope="module")
def port():
    with serving(app) as port:
        yield port


@pytest.fixture(autouse=True)
def resolved(monkeypatch):
    """Names resolve to the addresses in this list. A connection to anything but loopback fails the test unmade."""
    RECEIVED.clear()
    answers = ["127.0.0.1"]
    connect = socket.create_connection

    def resolve(host, port, *_, **__):
        found = [host] if host == "127.0.0.1" else answers
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in found]

    def connect_to_loopback(address, *rest, **named):
        assert address[0] == "127.0.0.1"
        return connect(address, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket, "create_connection", connect_to_loopback)
    return answers


def redirect(path, to, *cookies):
    return f"{path}?{urlencode({'to': to, 'set': cookies}, doseq=True)}"


@pytest.mark.parametrize(
    ("captured", "cookies", "target", "expected"),
    [
        ("", ["a=1; Path=/admin", "b=2; Path=/shop"], "/shop/cart", "b=2"),
        ("", ["a=1; Path=/shop", "b=2; Path=/"], "/shopping", "b=2"),
        ("", ["a=1", "b=2; Path=/"], "/home", "b=2"),
        ("", ["a=1"], "/auth/next", "a=1"),
        ("", ["a=1; Path=/; Domain=other.test", "b=2; Path=/; Domain=.app.test"], "/", "b=2"),
        ("", ["a=1; Path=/; Secure", "b=2; Path=/"], "/", "b=2"),
        ("", ["a=1; Path=/; Expires=Thu, 01 Jan 1998 00:00:00 GMT", "b=2; Path=/; Max-Age=600"], "/", "b=2"),
        ("", ["a=wide; Path=/", "a=narrow; Path=/shop"], "/shop", "a=narrow; a=wide"),
        ("sid=old", ["sid=new; Path=/"], "/", "sid=new"),
        ("sid=old", ["sid=; Path=/admin; Max-Age=0"], "/", "sid=old"),
        ("sid=old", ["sid=new; Path=/; Domain=other.test"], "/", "sid=old"),
        ("a=1; a=2; bare", [], "/", "a=1; a=2; bare"),
    ],
)
def test_a_redirects_cookies_obey_their_attributes(capsift, tmp_path, port, captured, cookies, target, expected):
    url = f"http://www.app.test:{port}" + redirect("/auth/login", target, *cookies)
    path = write_har(tmp_path, entry(url, headers={"Cookie": captured}))
    capsift.replay_request(path, 0, confirm=True, follow_redirects=True)
    assert RECEIVED[1:] == [{"path": target, "cookie": expected}]


def test_a_cookie_waits_for_the_hop_that_its_path_covers(capsift, tmp_path, port):
    url = f"http://app.test:{port}" + redirect("/", redirect("/between", "/shop"), "a=1; Path=/shop")
    capsift.replay_request(write_har(tmp_path, entry(url)), 0, confirm=True, follow_redirects=True)
    assert [hop["cookie"] for hop in RECEIVED] == ["", "", "a=1"]


def test_a_captured_cookie_keeps_the_path_that_the_capture_shows(capsift, tmp_path, port):
    origin = f"http://app.test:{port}"
    path = write_har(
        tmp_path,
        entry(origin, reply_headers={"Set-Cookie": "step=1; Path=/auth"}, at=0),
        entry(origin + redirect("/auth/login", "/home"), headers={"Cookie": "step=1; theme=dark"}, at=1),
    )
    capsift.replay_request(path, 1, confirm=True, follow_redirects=True)
    assert [hop["cookie"] for hop in RECEIVED] == ["step=1; theme=dark", "theme=dark"]


def test_link_local_addresses_are_skipped(capsift, tmp_path, port, resolved):
    path = write_har(tmp_path, entry(f"http://printer.test:{port}/"))
    resolved[:] = ["fe80::1", "169.254.1.1", "127.0.0.1"]
    assert addresses.checked_addresses("printer.test", port, public_only=False) == ["127.0.0.1"]
    assert capsift.replay_request(path, 0, confirm=True)["status"] == 200
    with pytest.raises(PermissionDenied, match="without use_proxy"):
        addresses.checked_addresses("printer.test", port, public_only=False, by_proxy=True)
    with pytest.raises(PermissionDenied, match="loopback"):
        addresses.checked_addresses("printer.test", port, public_only=True)


def test_a_host_with_only_link_local_addresses_is_refused(resolved):
    resolved[:] = ["fe80::1", "169.254.1.1"]
    with pytest.raises(PermissionDenied, match="is at a link-local address"):
        addresses.checked_addresses("printer.test", 80, public_only=False)


@pytest.mark.parametrize("version", ["HTTP/1.1", "h2"])
@pytest.mark.parametrize(
    ("captured", "sent"),
    [("/a/../b/./c", "/a/../b/./c"), ("//a/%2e%2E/{x}|", "//a/%2e%2E/{x}|"), ("/é x", "/%C3%A9%20x")],
)
def test_the_path_is_sent_as_captured(capsift, tmp_path, port, version, captured, sent):
    made = entry(f"http://app.test:{port}{captured}")
    made["response"]["httpVersion"] = version
    capsift.replay_request(write_har(tmp_path, made), 0, confirm=True)
    assert RECEIVED[0]["path"] == sent


def test_a_redirects_location_is_resolved_as_a_browser_would(capsift, tmp_path, port):
    origin = f"http://app.test:{port}"
    path = write_har(tmp_path, entry(origin + redirect("/", f"{origin}/a/../b")))
    reply = capsift.replay_request(path, 0, confirm=True, follow_redirects=True)
    assert (RECEIVED[1]["path"], reply["url"]) == ("/b", f"{origin}/b")


def successful_grpc_call(tmp_path, url):
    made = entry(url, headers=GRPC, send=GRPC_MESSAGE, reply=GRPC_MESSAGE, reply_type="application/grpc")
    made["response"].update(httpVersion="h2", _trailers=[{"name": "grpc-status", "value": "0"}])
    return write_har(tmp_path, made)


def check_failed_grpc_call(reply):
    assert (reply["status"], reply["rpc_errors"]) == (200, ["grpc-status 5 NOT_FOUND no order"])
    assert ["grpc-status", "5"] in reply["response"]["trailers"]
    assert reply["compared"]["same_status"] is False
    assert {"where": "trailer:grpc-status", "captured": "0", "now": "5"} in reply["compared"]["differences"]


def test_a_failed_grpc_call_differs_from_a_successful_one(capsift, tmp_path, port):
    path = successful_grpc_call(tmp_path, f"http://app.test:{port}/shop.Orders/Get?grpc=0")
    same = capsift.replay_request(path, 0, confirm=True, allow_mutating=True)
    assert same["compared"]["same_status"] is True and "rpc_errors" not in same
    failed = capsift.replay_request(path, 0, confirm=True, allow_mutating=True, query_overrides={"grpc": 5})
    check_failed_grpc_call(failed)


def test_trailers_and_the_path_survive_tls_and_the_proxy(capsift, tmp_path, port):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    capsift = capsift.with_settings(
        upstream_ca=str(tmp_path / "ca.pem"), proxy="mitmproxy", proxy_port=0, mitmdump_path=mitmdump()
    )
    capsift.set_recording(True)
    try:
        with serving(app, tmp_path / "server.pem") as tls_port:
            path = successful_grpc_call(tmp_path, f"https://127.0.0.1:{tls_port}/a/../b?grpc=5")
            for use_proxy in (False, True):
                reply = capsift.replay_request(path, 0, confirm=True, allow_mutating=True, use_proxy=use_proxy)
                check_failed_grpc_call(reply)
        plain = write_har(tmp_path, entry(f"http://127.0.0.1:{port}/a/../b"))
        capsift.replay_request(plain, 0, confirm=True, use_proxy=True)
    finally:
        capsift.quit_proxy(confirm=True)
    assert [request["path"] for request in RECEIVED] == ["/a/../b"] * 3


class ChunkedWithTrailers(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n")
        self.wfile.write(f"X-Rows: 7\r\nX-Auth-Token: {TRAILER_TOKEN}\r\n\r\n".encode())


def test_http1_trailers_are_shown_and_masked(capsift, tmp_path):
    with HTTPServer(("127.0.0.1", 0), ChunkedWithTrailers) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        path = write_har(tmp_path, entry(f"http://127.0.0.1:{server.server_port}/"))
        reply = capsift.replay_request(path, 0, confirm=True)
    assert reply["response"]["trailers"][0] == ["X-Rows", "7"]
    assert reply["response"]["trailers"][1][1].startswith("<REDACTED")
    assert TRAILER_TOKEN not in str(reply)


def certificate(subject, key, issuer_key, extension):
    def name(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(
        name("Home CA"), name(subject), key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    signed = builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


@pytest.fixture
def home_made_tls(tmp_path):
    """The port of a server for app.test whose certificates have no key identifiers. Its authority is in ca.pem."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    (tmp_path / "ca.pem").write_bytes(certificate("Home CA", ca_key, ca_key, x509.BasicConstraints(True, None)))
    leaf = certificate("app.test", key, ca_key, x509.SubjectAlternativeName([x509.DNSName("app.test")]))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # The server sends its root too. Wine's verifier, unlike that of Windows, accepts a chain that has none.
    (tmp_path / "server.pem").write_bytes(private + leaf + (tmp_path / "ca.pem").read_bytes())
    with serving(app, tmp_path / "server.pem") as port:
        yield port


@pytest.fixture
def strict_by_default(monkeypatch):
    """Gives an older Python the default of 3.13."""
    create = ssl.create_default_context

    def create_strict(*arguments, **named):
        context = create(*arguments, **named)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    if sys.version_info < (3, 13):
        monkeypatch.setattr(ssl, "create_default_context", create_strict)


def test_replay_trusts_an_authority_without_key_identifiers(capsift, tmp_path, home_made_tls, strict_by_default):
    path = write_har(tmp_path, *(entry(f"https://{host}:{home_made_tls}/") for host in ("app.test", "other.test")))
    trusting = capsift.with_settings(upstream_ca=str(tmp_path / "ca.pem"))
    assert trusting.replay_request(path, 0, confirm=True)["status"] == 200
    assert "names this host" in trusting.error("replay_request", path, 1, confirm=True)
    assert "set --upstream-ca" in capsift.error("replay_request", path, 0, confirm=True)


def test_a_script_trusts_an_authority_without_key_identifiers(tmp_path, home_made_tls, strict_by_default, monkeypatch):
    monkeypatch.setattr(runtime, "HOSTS", {"*": f"https://127.0.0.1:{home_made_tls}"})
    with pytest.raises(ssl.SSLCertVerificationError):
        runtime.send("GET", "https://app.test/", 200)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert runtime.send("GET", "https://app.test/", 200).text == "ok"

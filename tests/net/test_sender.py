"""What is put on the wire, and which certificates are trusted."""

import socket
import ssl
import sys
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from capsift.codegen.helpers import client as script_helpers
from tests.net.echo_app import app, captured, echoed
from tests.net.scripted_app import RECEIVED, scripted_app
from tests.support.files import entry, write_har
from tests.support.servers import closed_port, serving


def test_certificates_are_checked_and_http2_is_negotiated(capsift, tmp_path):
    authority = trustme.CA()
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    # The server sends its root too. Wine's verifier, unlike that of Windows, accepts a chain that has none.
    authority.cert_pem.write_to_path(tmp_path / "server.pem", append=True)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trusting = capsift.with_settings(upstream_ca=str(tmp_path / "ca.pem"))
    with serving(app, tmp_path / "server.pem") as port:
        path = captured(tmp_path, f"https://localhost:{port}/", "h2")
        assert "To trust a private authority" in capsift.error("replay_request", path, 0, confirm=True)
        assert echoed(trusting.replay_request(path, 0, confirm=True))["version"] == "2"
        assert "certificate" in trusting.error(
            "replay_request", captured(tmp_path, f"https://127.0.0.1:{port}/"), 0, confirm=True
        )


def test_servers_that_misbehave_get_clear_errors(capsift, tmp_path, origin):
    def error(url, **settings):
        return capsift.with_settings(**settings).error("replay_request", captured(tmp_path, url), 0, confirm=True)

    assert error(f"http://127.0.0.1:{closed_port()}/").startswith("NetworkError: The request to 127.0.0.1")
    assert error(f"{origin}/endless", timeout_ms=120_000).startswith("LimitExceeded")
    assert "timed out" in error(f"{origin}/drip", timeout_ms=300)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timed out" in error(f"http://127.0.0.1:{silent.getsockname()[1]}/", timeout_ms=200)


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
def home_made_tls(tmp_path, resolved):
    """The port of a server for app.test whose certificates have no key identifiers. Its authority is in ca.pem."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    (tmp_path / "ca.pem").write_bytes(certificate("Home CA", ca_key, ca_key, x509.BasicConstraints(True, None)))
    leaf = certificate("app.test", key, ca_key, x509.SubjectAlternativeName([x509.DNSName("app.test")]))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # The server sends its root too. Wine's verifier, unlike that of Windows, accepts a chain that has none.
    (tmp_path / "server.pem").write_bytes(private + leaf + (tmp_path / "ca.pem").read_bytes())
    with serving(scripted_app, tmp_path / "server.pem") as port:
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
    def get():
        with httpx.Client(transport=script_helpers.Rerouting(verify=script_helpers.system_trust())) as client:
            return client.get("https://app.test/")

    monkeypatch.setenv("HOSTS", f"*=https://127.0.0.1:{home_made_tls}")
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        get()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert get().text == "ok"

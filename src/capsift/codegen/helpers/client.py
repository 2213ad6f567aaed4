"""What a Python script needs to send its requests with httpx.

capsift never imports this module. A script gets a copy of the definitions that it uses, so they are kept short. A
comment inside a definition is copied with it, and one above it is not.
"""

import gzip  # noqa: F401
import hashlib
import hmac
import os
import ssl
import sys
import zlib  # noqa: F401
from collections.abc import Callable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from urllib.parse import quote

import httpx


# Sends each request to the address that HOSTS gives for its host and port, its host, or `*`, as in
# HOSTS=shop.test=http://127.0.0.1:8000. The Host header and the name in TLS stay the recorded ones.
class Rerouting(httpx.HTTPTransport):
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        hosts = dict(pair.split("=", 1) for pair in os.environ.get("HOSTS", "").split(",") if pair)
        url, name = request.url, httpx.URL(f"//{request.headers['host']}").host
        to = httpx.URL(hosts.get(url.netloc.decode()) or hosts.get(url.host) or hosts.get("*") or url)
        moved = httpx.Request(request.method, to.copy_with(raw_path=url.raw_path), stream=request.stream)
        moved.headers, moved.extensions = request.headers, {**request.extensions, "sni_hostname": name}
        return super().handle_request(moved)


def system_trust() -> ssl.SSLContext:
    """Trust the system's certificate authorities, or those in SSL_CERT_FILE."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default rejects many private authorities
    return context


# A status of 0 accepts any. `location` is a pattern for the end of the redirect's URL. The body must have the text
# `shows`, and must not have the text `lacks`.
def check(reply: httpx.Response, status: int, location: str = "", shows: str = "", lacks: str = "") -> httpx.Response:
    """Return the reply, or raise if it is not like the recorded one."""
    print(reply.status_code, reply.request.method, reply.url.path, file=sys.stderr)
    target = reply.headers.get("location", "").partition("#")[0]
    is_on_course = status in (0, reply.status_code) and fnmatchcase(str(reply.url.join(target)), f"*{location}")
    if not is_on_course or shows not in reply.text or (lacks and lacks in reply.text):
        raise RuntimeError(f"Unlike the recording: {reply.status_code} {target} {reply.text[:300]!r}")
    return reply


# Unlike client.cookies[name], this does not fail if the jar has the name for several hosts or paths.
def cookie(client: httpx.Client, name: str) -> str:
    return {each.name: each.value or "" for each in client.cookies.jar}[name]


def allow_secure_cookies(client: httpx.Client) -> None:
    """Send Secure cookies over plain HTTP too, as a browser does on loopback."""
    for each in client.cookies.jar:
        each.secure = False


# The loop chains HMACs, each keyed with the one before: over the date, the region, the service and `aws4_request`,
# which gives the signing key, and last over AWS's "string to sign".
def aws_v4(key_id: str, secret: str, region: str, service: str) -> Callable[[httpx.Request], httpx.Request]:
    """Return a function that signs a request with AWS Signature Version 4."""

    def sign(request: httpx.Request) -> httpx.Request:
        now = request.headers["x-amz-date"] = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        names = sorted(name for name in request.headers if name == "host" or name.startswith("x-amz"))
        path = request.url.raw_path.decode().partition("?")[0]
        query = sorted((quote(key, safe=""), quote(value, safe="")) for key, value in request.url.params.multi_items())
        canonical_request = [
            request.method,
            path if service == "s3" else quote(path),  # all other services escape the path twice
            "&".join(f"{key}={value}" for key, value in query),
            "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names),
            ";".join(names),
            request.headers.get("x-amz-content-sha256") or hashlib.sha256(request.read()).hexdigest(),
        ]
        scope = f"{now[:8]}/{region}/{service}/aws4_request"
        request_hash = hashlib.sha256("\n".join(canonical_request).encode()).hexdigest()
        signature = f"AWS4{secret}".encode()
        for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request_hash}"]:
            signature = hmac.digest(signature, text.encode(), "sha256")
        proof = f"Credential={key_id}/{scope}, SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
        request.headers["authorization"] = f"AWS4-HMAC-SHA256 {proof}"
        return request

    return sign

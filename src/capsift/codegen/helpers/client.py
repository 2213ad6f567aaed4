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
        routes = dict(pair.split("=", 1) for pair in os.environ.get("HOSTS", "").split(",") if pair)
        route = routes.get(request.url.netloc.decode()) or routes.get(request.url.host) or routes.get("*")
        new_url = httpx.URL(route or request.url).copy_with(raw_path=request.url.raw_path)
        rerouted = httpx.Request(request.method, new_url, headers=request.headers, stream=request.stream)
        rerouted.extensions = {**request.extensions, "sni_hostname": httpx.URL(f"//{request.headers['host']}").host}
        return super().handle_request(rerouted)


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
    has_right_head = status in (0, reply.status_code) and fnmatchcase(str(reply.url.join(target)), f"*{location}")
    if has_right_head and shows in reply.text and not (lacks and lacks in reply.text):
        return reply
    raise RuntimeError(f"Unlike the recording: {reply.status_code} {target} {reply.text[:300]!r}")


# Unlike client.cookies[name], this does not fail if the jar has the name for several hosts or paths.
def cookie(client: httpx.Client, name: str) -> str:
    return {stored.name: stored.value or "" for stored in client.cookies.jar}[name]


def allow_secure_cookies(client: httpx.Client) -> None:
    """Send Secure cookies over plain HTTP too, as a browser does on loopback."""
    for stored in client.cookies.jar:
        stored.secure = False


# The steps and their names are those of AWS's specification.
def aws_v4(key_id: str, secret: str, region: str, service: str) -> Callable[[httpx.Request], httpx.Request]:
    """Return a function that signs a request with AWS Signature Version 4."""

    def sign(request: httpx.Request) -> httpx.Request:
        now = datetime.now(UTC)
        timestamp = now.strftime("%Y%m%dT%H%M%SZ")
        request.headers["x-amz-date"] = timestamp
        header_names = sorted(name for name in request.headers if name == "host" or name.startswith("x-amz"))
        signed_headers = ";".join(header_names)
        request_hash = hashlib.sha256(aws_canonical_request(request, header_names, service).encode()).hexdigest()
        scope = f"{now:%Y%m%d}/{region}/{service}/aws4_request"
        string_to_sign = f"AWS4-HMAC-SHA256\n{timestamp}\n{scope}\n{request_hash}"

        signing_key = f"AWS4{secret}".encode()
        for part in scope.split("/"):
            signing_key = hmac.digest(signing_key, part.encode(), "sha256")
        signature = hmac.digest(signing_key, string_to_sign.encode(), "sha256").hex()
        parameters = f"Credential={key_id}/{scope}, SignedHeaders={signed_headers}, Signature={signature}"
        request.headers["authorization"] = f"AWS4-HMAC-SHA256 {parameters}"
        return request

    return sign


def aws_canonical_request(request: httpx.Request, header_names: list[str], service: str) -> str:
    """Return the text that stands for the request in an AWS signature."""
    path = request.url.raw_path.decode().partition("?")[0]
    query = sorted((quote(key, safe=""), quote(value, safe="")) for key, value in request.url.params.multi_items())
    lines = [
        request.method,
        path if service == "s3" else quote(path),  # all other services escape the path twice
        "&".join(f"{key}={value}" for key, value in query),
        "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in header_names),
        ";".join(header_names),
        request.headers.get("x-amz-content-sha256") or hashlib.sha256(request.read()).hexdigest(),
    ]
    return "\n".join(lines)

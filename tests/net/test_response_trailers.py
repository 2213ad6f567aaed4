"""The trailers of a replayed response, over HTTP/1.1 and HTTP/2."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import trustme

from tests.net.scripted_app import GRPC_MESSAGE, RECEIVED, scripted_app
from tests.support.files import entry, write_har
from tests.support.proxies import mitmdump
from tests.support.servers import serving

GRPC = {"Content-Type": "application/grpc", "TE": "trailers"}
TRAILER_TOKEN = "tr-9fK2mQ7xW4"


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
        with serving(scripted_app, tmp_path / "server.pem") as tls_port:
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


def test_http1_trailers_are_shown_and_masked(capsift, tmp_path, resolved):
    with HTTPServer(("127.0.0.1", 0), ChunkedWithTrailers) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        path = write_har(tmp_path, entry(f"http://127.0.0.1:{server.server_port}/"))
        reply = capsift.replay_request(path, 0, confirm=True)
    assert reply["response"]["trailers"][0] == ["X-Rows", "7"]
    assert reply["response"]["trailers"][1][1].startswith("<REDACTED")
    assert TRAILER_TOKEN not in str(reply)

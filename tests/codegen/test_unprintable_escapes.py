"""A script's text holds no character that drives a terminal or hides, and it still sends the captured bytes."""

import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote_to_bytes

import pytest

import capsift as library
from tests.support.files import entry, write_har
from tests.support.scripts import run_script

UNSEEN = "\x01\x07\x08\x1b\x7f\x9b\xad\u034f\u061c\u200b\u202e\u2066\u3164\ufe00\ufeff\U0001d173\U000e0041\U000e0101"
TEXT = f"-a {UNSEEN}[31m 'café' 100% \\n $(b) \x1b7"
TARGET = "/a\x1b\u3164b?q=\x07\x9b\u202ec"


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        target = unquote_to_bytes(self.path.encode("latin-1"))
        self.server.received = (target, self.headers["X-Note"].encode("latin-1"), body)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("runner", ["sh", "bash", "python"])
@pytest.mark.parametrize("body", [TEXT, TEXT + "\t\0\r\n\n", "a \x1b[31m red \u202e b"], ids=["text", "nul", "short"])
def test_escapes_turn_back_into_the_captured_bytes(server, tmp_path, runner, body):
    if runner != "python" and not (shutil.which("curl") and shutil.which(runner)):
        pytest.skip("needs curl and this shell")
    port = server.server_port
    sent = entry(f"http://127.0.0.1:{port}{TARGET}", headers={"X-Note": TEXT}, send=body, send_type="text/plain")
    with library.open(write_har(tmp_path, sent)) as capture:
        text = capture.generate_script(0, "python" if runner == "python" else "curl").text
    assert set(text).isdisjoint(UNSEEN + "\t\0\r")
    assert "café" in text

    server.received = None
    script = tmp_path / "script"
    script.write_bytes(text.encode())
    if runner == "python":
        done = run_script(script, port)
    else:
        done = subprocess.run([runner, script], env={**os.environ, "no_proxy": "*"}, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    assert server.received == (TARGET.encode(), TEXT.encode(), body.encode())

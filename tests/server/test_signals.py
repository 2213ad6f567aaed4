"""The stdio server stops when it is told to, although its input stays open."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.client import COMMAND
from tests.support.proxies import eventually, mitmdump

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")


def ask(server, number, method, **params):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n")
    server.stdin.flush()
    while (message := json.loads(server.stdout.readline())).get("id") != number:
        pass
    return message["result"]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_ends_the_server_and_its_proxy(name):
    flags = ["--proxy", "mitmproxy", "--proxy-port", "0", "--mitmdump-path", mitmdump()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    number = getattr(signal, name)

    def heed_the_signal():  # a test run in the background inherits that it is ignored
        signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen([*COMMAND, *flags, "serve"], text=True, preexec_fn=heed_the_signal, **pipes) as server:
        client = {"name": "test", "version": "1"}
        ask(server, 1, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        result = ask(server, 2, "tools/call", name="set_recording", arguments={"enabled": True})
        proxy = psutil.Process(json.loads(result["content"][0]["text"])["data"]["pid"])
        server.send_signal(number)
        assert server.wait(60) == 0
        assert eventually(lambda: has_ended(proxy))
        assert server.stderr.read() == ""

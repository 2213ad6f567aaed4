"""What the embedded proxy does to traffic: python -m benchmarks.proxy [--rounds N]

It measures a large download, the rate of throttled streams, and the time that the proxy adds to a small request.
"""

import argparse
import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from statistics import median

import httpx2
import psutil

from benchmarks.measuring import started
from capsift.proxy.mitmproxy.throttling_presets import PRESETS

ROOT = Path(__file__).resolve().parent.parent
OWN_MITMPROXY = ROOT / ".tools" / "mitmproxy" / ("Scripts" if sys.platform == "win32" else "bin")
MB = 1 << 20
DOWNLOAD_MB = 200
BLOCK = Random(1).randbytes(MB)
THROTTLED_PRESETS = ("56 kbps Modem", "3G", "4G", "100 Mbps Fibre")
THROTTLED_SECONDS = 4
SMALL_REQUESTS = 300


class Origin(BaseHTTPRequestHandler):
    """Answers /N with N bytes."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        size = int(self.path[1:])
        self.send_response(200)
        self.send_header("Content-Type", "application/octet-stream")
        self.send_header("Content-Length", str(size))
        self.end_headers()
        for start in range(0, size, MB):
            self.wfile.write(BLOCK[: size - start])


@contextmanager
def origin():
    with ThreadingHTTPServer(("127.0.0.1", 0), Origin) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def download(url, proxy):
    """Return the seconds to the first byte of the body and to the last. An empty `proxy` is none."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["curl", "--silent", "--fail", "--noproxy", "", "--proxy", proxy, "--output", Path(folder, "body")]
        command += ["--write-out", "%{time_starttransfer} %{time_total} %{size_download}", url]
        first_byte_s, total_s, size = subprocess.run(command, capture_output=True, check=True).stdout.split()
    if int(size) != int(url.rpartition("/")[2]):
        raise RuntimeError(f"{url} gave {int(size)} bytes")
    return float(first_byte_s), float(total_s)


def small_request_ms(url, proxy):
    times = []
    with httpx2.Client(proxy=proxy or None, trust_env=False) as client:
        for _ in range(SMALL_REQUESTS):
            began = time.perf_counter()
            client.get(f"{url}/1000").raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
    return median(times)


async def call(server, tool, **arguments):
    result = await server.client.call_tool(tool, arguments, read_timeout_seconds=600)
    reply = json.loads(result.content[0].text)
    if not reply["success"]:
        raise RuntimeError(f"{tool} failed: {reply}")
    return reply["data"]


async def measure_download(server, url, proxy):
    address = f"{url}/{DOWNLOAD_MB * MB}"
    for label, route in (("directly", ""), ("through the proxy", proxy)):
        first_byte_s, total_s = await asyncio.to_thread(download, address, route)
        print(f"{DOWNLOAD_MB} MB {label}: first byte after {first_byte_s:.3f} s, last after {total_s:.2f} s")
    await asyncio.sleep(2)  # while the proxy writes its record
    print(f"Peak memory of the server and the proxy: {server.peak_mb} MB")
    seconds = await server.seconds(("list_requests", {"capture": "live"}), expect=str(DOWNLOAD_MB * MB))
    print(f"The first read of that session: {seconds:.1f} s, with a peak of {server.peak_mb} MB")
    await call(server, "clear_session", confirm=True)


async def measure_throttling(server, url, proxy):
    for preset in THROTTLED_PRESETS:
        await call(server, "set_throttling", enabled=True, preset=preset)
        link = PRESETS[preset]
        size = int(link.down_kbps * 1000 / 8 * THROTTLED_SECONDS)
        first_byte_s, total_s = await asyncio.to_thread(download, f"{url}/{size}", proxy)
        kbps = size * 8 / 1000 / (total_s - link.round_trip_ms / 1000)
        print(f"{preset}: first byte after {first_byte_s:.2f} s, {kbps:.0f} of {link.down_kbps} kbit/s")
    await call(server, "set_throttling", enabled=False)


async def measure(url, mitmdump):
    command = [sys.executable, "-m", "capsift", "--proxy", "mitmproxy", "--proxy-port", "0"]
    with tempfile.TemporaryDirectory() as home:
        async with started([*command, "--mitmdump-path", mitmdump], Path(home)) as server:
            status = await call(server, "set_recording", enabled=True)
            if psutil.Process() not in psutil.Process(status["pid"]).parents():
                raise RuntimeError("the proxy is not among the processes whose memory is watched")
            proxy = f"http://{status['address']}"
            await measure_download(server, url, proxy)
            await measure_throttling(server, url, proxy)
            direct_ms, proxied_ms = small_request_ms(url, ""), small_request_ms(url, proxy)
            print(f"A small request: {direct_ms:.1f} ms directly, {proxied_ms:.1f} ms through the proxy")
            await call(server, "quit_proxy", confirm=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--mitmdump", default=shutil.which("mitmdump", path=OWN_MITMPROXY) or "mitmdump")
    arguments = parser.parse_args()
    with origin() as url:
        for _ in range(arguments.rounds):
            asyncio.run(measure(url, arguments.mitmdump))


if __name__ == "__main__":
    main()

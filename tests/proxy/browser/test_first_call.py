"""From a fresh home to a request of a real browser, over MCP alone."""

import asyncio
import os
from pathlib import Path

import pytest
import trustme

from capsift.errors import DependencyMissing
from capsift.proxy.browser import discovery, supervisor
from capsift.settings import Settings
from tests.support import proxies
from tests.support.client import column, data_of, mcp_client
from tests.support.origin import site
from tests.support.proxies import eventually

PAGE = """<button onclick="fetch('/api/buy', {method: 'POST', body: JSON.stringify(['teapot'])})">Buy</button>
<script>document.querySelector('button').click()</script>"""


def test_three_calls_read_a_click_on_ones_own_https_server(monkeypatch):
    try:
        discovery.find(Settings())
    except DependencyMissing:
        pytest.skip("no browser")
    monkeypatch.setenv("PATH", f"{Path(proxies.mitmdump()).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SSH_CONNECTION", "no window on a developer's screen")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)

    async def talk(server):
        async with mcp_client("--proxy-port", "0") as client:

            async def call(tool, **arguments):
                return data_of(await client.call_tool(tool, arguments))

            started = await call("set_recording", enabled=True, browser=f"{server.url}/own.html")
            assert started["certificates_not_verified"] == [server.url.removeprefix("https://")]
            found = await call("list_requests", capture="live", only_new=True, wait_s=40, path_regex="buy")
            request = await call("get_request", capture="live", index=found["rows"][0][0])
            assert (request["status"], request["request"]["body"]["content"]) == (200, ["teapot"])

            everything = await call("list_requests", capture="live")
            assert all(url.startswith(server.url) for url in column(everything, "url"))
            return Path(started["browser"]["profile"])

    with site("own", trustme.CA()) as server:
        server.page = PAGE
        profile = asyncio.run(talk(server))
    eventually(lambda: not profile.exists())
    assert not supervisor.processes_with(f"--user-data-dir={profile}")

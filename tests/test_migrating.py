"""Every call in the migration tables, run in the order of its table."""

import ast
import asyncio
import json
import os
import re
import shutil

import pytest
from mcp import Client
from starlette.responses import FileResponse

from capsift.net import address_policy
from capsift.server.app import build
from capsift.server.background_calls import Jobs
from lab.make_pcap import make_pcap
from tests.support.charles import stand_in
from tests.support.client import rows
from tests.support.files import EXAMPLES, ROOT, SESSION_HAR
from tests.support.servers import closed_port, serving

SECTIONS = (ROOT / "docs" / "migrating.md").read_text(encoding="utf-8").split("\n## ")[1:]
TABLES = {section.split()[0]: dict(re.findall(r"(?m)^\| `(\w+)` \| `?(.*?)`? \|$", section)) for section in SECTIONS}


def run(capsift, table, **replaced):
    """The replies by the other server's tool. `replaced` swaps argument values for ones that work here."""
    replies = {}
    for old, text in table.items():
        if text.endswith(")"):
            call = ast.parse(text.replace("=true", "=True").replace("=false", "=False"), mode="eval").body
            arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
            replies[old] = getattr(capsift, call.func.id)(**{**arguments, **replaced.get(old, {})})
    return replies


@pytest.fixture
def origin(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with serving(FileResponse(SESSION_HAR)) as port:
        yield f"http://127.0.0.1:{port}"


def test_all_135_tools_have_a_row():
    assert {server: len(table) for server, table in TABLES.items()} == {
        "hartrace": 19,
        "charles-mcp": 19,
        "Wireshark-MCP": 97,
    }
    assert [old for table in TABLES.values() for old, text in table.items() if text[-1] != ")"] == [
        "get_capabilities",
        "nl_query",
    ]


def test_hartrace(capsift, origin, monkeypatch):
    monkeypatch.setattr(address_policy, "refusal", lambda address, public_only: "")
    replies = run(capsift, TABLES["hartrace"], load_har_url={"source": f"{origin}/session.har"})
    assert (replies["load_har_url"]["requests"], replies["trace_header"]["origin"]["index"]) == (52, 11)
    assert all(replies[old]["total"] for old in ("search_regex", "find_header", "find_urls", "list_requests"))


def test_charles_mcp(capsift, origin):
    capsift.export_session("session.har", "session.chlsj")
    with stand_in() as charles:
        charles.add(f"{origin}/token")
        replies = run(capsift.with_settings(proxy_port=charles.server_port), TABLES["charles-mcp"])
    assert (replies["search_traffic"]["total"], replies["replay_request"]["status"]) == (1, 200)


def test_wireshark_mcp(capsift, origin, tmp_path):
    answers = make_pcap(40, "office.pcap")
    (tmp_path / "bad-hosts.txt").write_text(answers["beacon"]["server"])
    (tmp_path / "dump.txt").write_text("0000 ff ff ff ff ff ff 02 00 00 00 00 01 08 06\n")
    table = dict(TABLES["Wireshark-MCP"])
    listed = json.loads(capsift.any_text("capture_packets")).get("data", {})
    loopback = next((row["name"] for row in rows(listed) if "Loopback" in row["description"]), None) if listed else None
    if not loopback or (hasattr(os, "geteuid") and os.geteuid()):  # capturing takes rights
        del table["capture"], table["list_interfaces"]
    replies = run(capsift, table, capture={"interface": loopback, "capture_filter": f"port {closed_port()}"})
    assert all(
        replies[old]["findings"]
        for old in ("detect_beaconing", "detect_dns_tunnel", "detect_port_scan", "check_threats")
    )
    assert answers["dns_tunnel"]["domain"] in replies["extract_iocs"]["report"]

    async def capabilities():
        async with Client(build(capsift.settings, Jobs(capsift.settings))) as client:
            return (await client.read_resource(table["get_capabilities"])).contents[0].text

    assert '"tshark": true' in asyncio.run(capabilities())

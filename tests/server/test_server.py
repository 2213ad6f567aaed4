"""The MCP server and the command line, as their clients see them."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
from mcp import Client, MCPError

from capsift import progress, settings, tools
from capsift.errors import ConfigurationError
from capsift.redaction.reply_types import Record
from capsift.server.app import build
from capsift.server.background_calls import Jobs
from capsift.tools.framework.definition import Tool
from scripts.reference import listed_tools
from tests.support.client import command, data_of, mcp_client
from tests.support.files import EXAMPLES, SESSION_HAR, entry, write_har

HEAVY = {
    "mcp",
    "pydantic",
    "duckdb",
    "rich",
    "httpx2",
    "google.protobuf",
    "javaobj",
    "distributed",
    "cryptography",
    "ruamel.yaml",
}


def test_all_forty_tools_fit_with_flat_schemas():
    text = json.dumps({"tools": listed_tools()}, separators=(",", ":"), ensure_ascii=False)
    assert len(listed_tools()) == 40
    assert len(text.encode()) <= 30_000
    assert not any(word in text for word in ("$ref", "anyOf", '"null"'))


def test_settings_narrow_the_list():
    read_only = tools.offered(settings.Settings(read_only=True))
    assert {"trace_value", "diagnose"} <= read_only.keys()
    assert (
        not {"replay_request", "export_session", "reset_store", "set_recording", "capture_packets"} & read_only.keys()
    )
    assert {tool.toolset for tool in tools.offered(settings.Settings(toolsets=("http",))).values()} == {"http"}
    assert command("--read-only", "reset-store", "--confirm").stderr.startswith("PermissionDenied")


def test_failures_set_is_error_and_replies_are_sent_once():
    async def session():
        async with mcp_client() as client:
            calls = [("list_requests", {"capture": str(SESSION_HAR), **extra}) for extra in ({}, {"hots": "a"})]
            return [await client.call_tool(*call) for call in (*calls, ("list_request", {}))]

    fine, misspelt, unknown = asyncio.run(session())
    assert (fine.is_error, len(fine.content), fine.structured_content) == (False, 1, None)
    assert (misspelt.is_error, json.loads(misspelt.content[0].text)["error"]["error_type"]) == (
        True,
        "InvalidParameter",
    )
    assert "Did you mean list_requests?" in unknown.content[0].text


def test_twenty_calls_at_once_on_two_captures():
    captures = {str(SESSION_HAR): 52, str(EXAMPLES / "plain.pcapng"): 56}

    async def session():
        async with mcp_client("--working-after-s", "200") as client:
            calls = [
                client.call_tool("list_requests", {"capture": path, "offset": n})
                for n in range(10)
                for path in captures
            ]
            return await asyncio.gather(*calls)

    assert [data_of(result)["total"] for result in asyncio.run(session())] == [*captures.values()] * 10


def test_resources_and_prompts(capsift):
    async def session():
        async with Client(build(capsift.settings, Jobs(capsift.settings))) as client:
            listed = (await client.list_resources()).resources
            texts = {resource.name: (await client.read_resource(resource.uri)).contents[0].text for resource in listed}
            for prompt in (await client.list_prompts()).prompts:
                filled = await client.get_prompt(
                    prompt.name, {argument.name: 'a "{b}"' for argument in prompt.arguments}
                )
                texts[prompt.name] = filled.messages[0].content.text
            with pytest.raises(MCPError, match="needs capture"):
                await client.get_prompt("overview")
            return texts

    texts = asyncio.run(session())
    assert len(texts) == 4 + 9
    assert json.loads(texts["capabilities"])["programs"]["tshark"] is bool(shutil.which("tshark"))
    assert 'open_capture(source="a \\"{b}\\"")' in texts["overview"]


class SlowWork:
    def __init__(self):
        self.runs, self.release, self.stopped = 0, threading.Event(), threading.Event()

        def slow(call):
            self.runs += 1
            progress.report("reading", 0.4)
            with progress.on_cancel(lambda: (self.stopped.set(), self.release.set())):
                self.release.wait(60)
            return Record(done=True)

        self.tool = Tool(slow, "http", False, False, False, False)


def test_long_work_answers_working_and_the_same_call_picks_it_up(capsift):
    work, jobs, reports = SlowWork(), Jobs(capsift.with_settings(working_after_s=0.6).settings), []

    async def report(job):
        reports.append(job.stage)

    async def session():
        first = await jobs.call(work.tool, {}, report)
        work.release.set()
        return first, await jobs.call(work.tool, {}, report)

    first, second = (outcome.envelope["data"] for outcome in asyncio.run(session()))
    assert (first["state"], first["progress"], second, work.runs) == ("working", 0.4, {"done": True}, 1)
    assert "reading" in reports


def test_cancelling_a_call_stops_its_work(capsift):
    work = SlowWork()

    async def session():
        started = asyncio.Event()

        async def report(job):
            started.set()

        call = asyncio.create_task(Jobs(capsift.settings).call(work.tool, {}, report))
        await started.wait()
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(session())
    assert work.stopped.is_set()


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "capsift", "--help"], capture_output=True, text=True, check=True
    )
    assert "trace-value" in done.stdout
    assert not HEAVY & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_tables_show_captured_text_as_text(tmp_path):
    path = write_har(tmp_path, entry("https://a.test/[bold]x\x1b[2J\u202e北京"))
    done = command(
        "list-requests",
        "--capture",
        path,
        env={**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    )
    assert done.stdout.split()[:3] == ["index", "method", "url"]
    assert "https://a.test/[bold]x\\x1b[2J\\u202e北京" in done.stdout


@pytest.mark.tshark
def test_a_packet_is_printed_as_a_tree():
    printed = command("get-packet", EXAMPLES / "plain.pcapng", 4).stdout.splitlines()
    assert "  Time to Live: 64  [ip.ttl]" in printed


def test_a_failure_exits_non_zero():
    done = command("get-request", SESSION_HAR, 99)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("NotFound: There is no request 99")


def test_a_flag_beats_the_environment_and_that_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "config.json").write_text(
        '{"proxy_port": 1, "timeout_ms": 1, "entropy_min_len": 1}', "utf-8-sig"
    )
    monkeypatch.setenv("CHARLES_PROXY_PORT", "2")
    monkeypatch.setenv("CHARLES_TIMEOUT_MS", "2")
    monkeypatch.setenv("WIRESHARK_MCP_ALLOWED_DIRS", "a, b")
    loaded = settings.load({"proxy_port": "3"}, str(file))
    assert (loaded.proxy_port, loaded.timeout_ms, loaded.entropy_min_len, loaded.allowed_dirs) == (3, 2, 1, ("a", "b"))
    file.write_text('{"allowed_dir": []}')
    with pytest.raises(ConfigurationError, match="Did you mean allowed_dirs"):
        settings.load({}, str(file))


def test_a_chart_replaces_no_file_and_the_refusal_names_its_flag(tmp_path):
    (image := tmp_path / "chart.png").write_bytes(b"mine")
    done = command("get-session-stats", SESSION_HAR, "--by", "sequence", "--chart", "--image", image, "--json")
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["error_type"], image.read_bytes()) == (1, "FileExists", b"mine")
    assert "--image" in error["message"]

import sys

import pytest

from capsift.cli.next_commands import NextCommands
from capsift.cli.reply_printing import render
from capsift.tools.framework.runner import success

URL = "https://a.test/[bold]" + "x" * 200
REPLY = success({"columns": ["index", "method", "url", "priority"], "rows": [[0, "GET", URL, 40]], "total": 1})


@pytest.fixture(autouse=True)
def narrow_and_plain(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


def test_a_pipe_gets_every_column_on_one_line(capsys):
    render(REPLY, "list_requests", NextCommands())
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [
        ["index", "method", "url", "priority"],
        ["0", "GET", URL, "40"],
        ["total:", "1"],
    ]


def test_a_terminal_gets_the_layout(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    render(REPLY, "list_requests", NextCommands())
    assert "No room for priority" in capsys.readouterr().out


def piped_lines(capsys, data):
    render(success(data), "get_request", NextCommands())
    return [line.strip() for line in capsys.readouterr().out.splitlines()]


def test_only_a_call_of_a_tool_becomes_a_command(capsys):
    data = {"query": {"next": "my_account", "call": "get_user"}, "next": ["token_map", "get_request(index=2)"]}
    assert piped_lines(capsys, data) == [
        "query:",
        "next: my_account",
        "call: get_user",
        "next: token-map, get-request --index 2",
    ]


@pytest.mark.parametrize("field", ["query", "content"])
def test_a_captured_value_that_names_a_tool_stays_as_it_is(capsys, field):
    assert piped_lines(capsys, {field: {"call": "get_request"}}) == [f"{field}:", "call: get_request"]


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ([], ["content: []"]),
        ({"data": [{"errors": []}]}, ["content:", "data:", "- errors: []"]),
        ({"lines": ["a", "b"]}, ["content:", "lines: a, b"]),
    ],
)
def test_a_pipe_gets_every_member_of_a_parsed_body(capsys, content, lines):
    assert piped_lines(capsys, {"body": {"content": content, "notes": []}}) == ["body:", *lines]

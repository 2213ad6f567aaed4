"""Shows what two sides sent each other: a request and its response, or the turns of a stream.

A layout pops from the reply's `data` the fields that it shows. `lay_out` shows whatever remains.
"""

from typing import Any

from capsift.wording import counted, size

from .fields import write_bulleted_fields, write_fields, write_remaining_fields, write_text
from .indented_json import write_json
from .line_breaking import glued
from .printable_values import duration, inline, moment, text_lines
from .screen import INDENT, Screen

_COOKIE_HEADERS = {"request": "cookie", "response": "set-cookie"}
# The arguments of get_request that decide how a body is shown. The command for the body's next page repeats them.
_BODY_VIEW_ARGUMENTS = ("json_path", "proto_file", "proto_type", "proto_root", "max_body_bytes", "reveal")


def get_request(screen: Screen, data: dict[str, Any]) -> None:
    index = data.pop("index")
    sides = {side: data.pop(side) for side in ("request", "response") if side in data}
    screen.line((f"{inline(data.pop('method'))} {inline(data.pop('url'))}", "bold"))
    _write_outcome(screen, index, data)
    if "started" in data:
        data["started"] = moment(data["started"])
    write_remaining_fields(screen, data)
    for side, message in sides.items():
        _write_message(screen, index, side, dict(message))


def _write_outcome(screen: Screen, index: int, data: dict[str, Any]) -> None:
    status = data.pop("status")
    outcome = f"status {status}" if status else "no response"
    sentence = f"Request {index} got {outcome}"
    if "duration_ms" in data:
        sentence += f" in {duration(data.pop('duration_ms'))}"
    phases = [glued(f"{phase} {duration(ms)}") for phase, ms in data.pop("timings_ms", {}).items() if ms]
    if phases:
        sentence += f" ({', '.join(phases)})"
    screen.paragraph(f"{sentence}.")


def _write_message(screen: Screen, index: int, side: str, message: dict[str, Any]) -> None:
    """Write each section of a request or a response, such as its headers, under a heading."""
    header_names = {name.lower() for name, _ in message.get("headers", [])}
    if _COOKIE_HEADERS[side] in header_names:
        message.pop("cookies", None)  # the header shows them
    for section, content in message.items():
        title = f"{side.capitalize()} {section}"
        if section == "body":
            _write_body(screen, title, dict(content), index, side)
        elif (side, section) == ("response", "cookies"):
            _write_cookies_with_attributes(screen, title, content)
        else:
            pairs = list(content.items()) if isinstance(content, dict) else content
            _write_names_and_values(screen, title, pairs)


def _write_cookies_with_attributes(screen: Screen, title: str, cookies: list[dict[str, Any]]) -> None:
    screen.heading(title)
    for cookie in cookies:
        write_bulleted_fields(screen, cookie, INDENT)


def _write_names_and_values(screen: Screen, title: str, pairs: list[Any]) -> None:
    screen.heading(title)
    for name, value in pairs:
        screen.paragraph((f"{inline(name)}: ", "cyan"), inline(value), indent=INDENT, hanging=INDENT * 3)


def _write_body(screen: Screen, title: str, body: dict[str, Any], index: int, side: str) -> None:
    screen.heading(title, (f" ({_pop_body_facts(body)})", "not bold"))
    if "answer" in body:
        _write_answer(screen, dict(body.pop("answer")))
    if "content" in body:
        write_json(screen, body.pop("content"), INDENT)
    if "text" in body:
        write_text(screen, body.pop("text"), INDENT)

    # `raw` and `more` tell an MCP client how to get the rest. Here, flags and a command say that instead.
    if body.pop("raw", None):
        screen.paragraph(("For the raw events, add --json-path '$[0:20]'.", "dim"), indent=INDENT)
    body.pop("more", None)
    total_chars = body.pop("total_chars", None)
    next_offset = body.pop("next_offset", None)
    write_fields(screen, body, INDENT)
    if next_offset:
        screen.blank_line()
        screen.paragraph(f"Shown up to character {next_offset} of {total_chars}. For the rest:")
        same_view = screen.commands.given(_BODY_VIEW_ARGUMENTS)
        screen.command(
            screen.commands.for_tool("get_request", index=index, part=f"{side}_body", offset=next_offset, **same_view)
        )


def _pop_body_facts(body: dict[str, Any]) -> str:
    """Return a body's description for its heading, such as "json, gzip, 2 kB"."""
    facts = [inline(body.pop(key)) for key in ("kind", "compression", "api") if key in body]
    if "events" in body:
        facts.append(counted(body.pop("events"), "[event|events]"))
    if "bytes" in body:
        facts.append(size(body.pop("bytes")))
    state = inline(body.pop("state"))
    if state != "whole" or not facts:  # "whole" goes without saying, unless there is nothing else to say
        facts.append(state)
    return ", ".join(facts)


def _write_answer(screen: Screen, answer: dict[str, Any]) -> None:
    """Write a language model's texts as paragraphs, then its tool calls and its usage."""
    for part in ("reasoning", "text", "refusal"):
        if isinstance(answer.get(part), str):
            screen.paragraph((f"{part}:", "cyan"), indent=INDENT)
            for line in text_lines(answer.pop(part)):
                screen.paragraph(line, indent=INDENT * 2)
    for call in answer.pop("tool_calls", []):
        label = " ".join(inline(call[key]) for key in ("name", "id") if key in call)
        screen.paragraph(("tool call: ", "cyan"), label, indent=INDENT)
        write_json(screen, call.get("arguments"), INDENT * 2)
    write_fields(screen, answer, INDENT)


def follow_stream(screen: Screen, data: dict[str, Any]) -> None:
    if data.get("columns") != ["frame", "sender", "bytes", "text"]:
        return  # With other columns, the reply is shown as a plain table.
    del data["columns"]
    turns = data.pop("rows")
    data.pop("total", None)
    write_remaining_fields(screen, data)
    for frame, sender, byte_count, text in turns:
        screen.heading(f"Frame {inline(frame)}, {inline(sender)}", (f" ({inline(byte_count)} bytes)", "not bold"))
        write_text(screen, text or "", INDENT)

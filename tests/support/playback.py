"""Runs a generated script against a server that gives the recorded replies, with other values in them."""

import json
from typing import NamedTuple

from .recorder import recording_server
from .scripts import run_script


class Playback(NamedTuple):
    made: dict
    """The reply of generate_script."""
    script: str
    received: list
    status: int
    errors: str


def renew(text, renewed):
    for old, new in renewed.items():
        text = text.replace(old, new)
    return text


def live_reply(response, renewed):
    headers = [(header["name"], renew(header["value"], renewed)) for header in response["headers"]]
    return response["status"], headers, renew(response["content"].get("text", ""), renewed).encode()


def play(capsift, folder, recording, index, renewed=None, replies=None, inputs=None, **options):
    """`renewed` maps texts of the recorded replies to live ones. `replies` replaces whole replies, by index."""
    path = folder / "script.py"
    made = capsift.generate_script(recording, index, path=path, overwrite=True, **options)
    entries = json.loads(recording.read_bytes())["log"]["entries"]
    recorded = {each: live_reply(entries[each]["response"], renewed or {}) for each in made["requests"]}
    in_order = iter((recorded | (replies or {})).values())
    with recording_server(lambda request: next(in_order)) as server:
        done = run_script(path, server.server_port, **inputs or {})
    return Playback(made, path.read_text(encoding="utf-8"), server.received, done.returncode, done.stderr)

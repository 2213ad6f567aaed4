"""Reads a capture through capsift's tools, as a client does, and looks for a secret in what comes back."""

import base64
import html
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote, unquote_plus

from capsift.settings import Settings
from capsift.tools import all_tools
from capsift.tools.framework.runner import run

START = datetime(2026, 1, 5, 9, tzinfo=UTC)
LARGEST_PAGE = 32_000
INDEXES_IN_A_FINDING = 20
SHORTEST_ENCODED_FORM = 8


def write_har(path, entries):
    """Entries without a time start a second apart."""
    timed = []
    for number, entry in enumerate(entries):
        timed.append({"startedDateTime": (START + timedelta(seconds=number)).isoformat(), **entry})
    log = {"version": "1.2", "creator": {"name": "lab", "version": "1"}, "entries": timed}
    path.write_text(json.dumps({"log": log}), encoding="utf-8")
    return path


class Reader:
    """Calls tools on one capture, with a store of its own in an empty folder. A call that fails raises."""

    def __init__(self, capture, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.capture, self.folder = str(capture), folder
        self.settings = Settings(db_path=str(folder / "store"))

    def call(self, tool, **arguments):
        definition = all_tools()[tool]
        if "capture" in definition.parameters:
            arguments["capture"] = self.capture
        reply = json.loads(run(definition, arguments, self.settings).text)
        if not reply["success"]:
            raise RuntimeError(f"{tool} {arguments} failed: {reply['error']}")
        return reply["data"]

    def pages(self, tool, **arguments):
        pages = [self.call(tool, limit=200, **arguments)]
        while pages[-1].get("next_offset"):
            pages.append(self.call(tool, limit=200, offset=pages[-1]["next_offset"], **arguments))
        return pages

    def request(self, index, last_chars=None, **arguments):
        """`get_request`, with each body that was cut read on to its end. `last_chars` skips the middle of one."""
        arguments |= {"index": index, "max_body_bytes": LARGEST_PAGE}
        reply = self.call("get_request", **arguments)
        for side in ("request", "response"):
            body = reply.get(side, {}).get("body", {})
            offset = body.get("next_offset")
            if offset and last_chars is not None:
                offset = max(offset, body["total_chars"] - last_chars)
            while offset and offset < body["total_chars"]:
                page = self.call("get_request", part=f"{side}_body", offset=offset, **arguments)[side]["body"]
                body["text"] += page["text"]
                offset = page.get("next_offset")
        return reply

    def script(self, index, language):
        return self._written(f"script.{language}", "generate_script", index=index, language=language)

    def report(self, indexes):
        """The replies of a case whose findings cite these requests, and its report in each format that has evidence."""
        replies = [self.call("investigate", playbook=name, case="masking") for name in ("triage", "login_failure")]
        for start in range(0, len(indexes), INDEXES_IN_A_FINDING):
            cited = indexes[start : start + INDEXES_IN_A_FINDING]
            replies.append(self.call("update_case", case="masking", finding=f"Look from {cited[0]} on", indexes=cited))
        for format in ("markdown", "html", "json"):
            replies.append(self._written(f"report.{format}", "generate_report", case="masking", format=format))
        return replies

    def sanitised_export(self):
        """The reply, and the entries of the file."""
        path = self.folder / "sanitised.har"
        reply = self.call("export_session", path=str(path), sanitize=True, overwrite=True)
        return reply, json.loads(path.read_bytes())["log"]["entries"]

    def _written(self, name, tool, **arguments):
        path = self.folder / name
        return [self.call(tool, path=str(path), overwrite=True, **arguments), path.read_text(encoding="utf-8")]


def _texts(data):
    if isinstance(data, dict):
        if data.get("encoding") == "base64" and isinstance(data.get("text"), str):
            yield base64.b64decode(data["text"]).decode(errors="replace")
        for name, item in data.items():
            yield name
            yield from _texts(item)
    elif isinstance(data, list):
        for item in data:
            yield from _texts(item)
    else:
        yield str(data)


def text_of(data):
    """Every key and value of a reply or a HAR entry, a line each."""
    return "\n".join(_texts(data))


def searchable(data):
    """The text of the data in lower case: as it is, and without its URL, HTML and backslash escapes."""
    text = text_of(data)
    spellings = {text, unquote(text), unquote_plus(text), html.unescape(text), text.replace("\\", "")}
    return "\n".join(spellings).lower()


def forms_of(secret):
    """What gives the secret away in a searchable text: itself, its hex, and its base64 at each alignment."""
    data = secret.encode()
    encoded = [data.hex()]
    for skipped in range(3):
        whole_groups = data[skipped : len(data) - (len(data) - skipped) % 3]
        encoded += [base64.b64encode(whole_groups).decode(), base64.urlsafe_b64encode(whole_groups).decode()]
    long_enough = [form for form in encoded if len(form) >= SHORTEST_ENCODED_FORM]
    return {form.lower() for form in (secret, unquote(secret), *long_enough)}

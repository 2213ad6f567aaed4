"""The score on recordings of real apps.

The values of a recording are its URLs' path segments and query values, its headers' values and its JSON leaves. One is
ordinary unless it is a cookie or credential header, or holds a secret: one of truth.json, a long cookie value, or the
value of a field that carries one of truth.json's secrets or is in UNLISTED_SECRETS.
"""

import base64
import gzip
import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from .reading import Reader, forms_of, searchable

SHARED = Path(__file__).resolve().parents[3] / "shared"
RECORDED = Path(os.environ.get("CAPSIFT_TEST_CORPUS", SHARED / "corpus")).parent / "apps" / "recorded"
RECORDINGS = ("session", "second", "failed")
CREDENTIAL_HEADERS = {"cookie", "set-cookie", "authorization", "proxy-authorization"}
SHORTEST_SECRET_COOKIE = 12
ASSET_TYPE = re.compile("javascript|css|image|font|wasm")
OVERVIEWS = ("list_requests", "list_endpoints", "diagnose", "detect_threats", "extract_credentials", "cookie_map")
# Fields whose values are secrets that truth.json does not list, with the reason. Model-labelled.
UNLISTED_SECRETS = {
    "digest": {"authentication-info": "its rspauth is a hash of the password"},
    "oidc": {"id_token": "it proves the login to the client", "state": "it guards the callback against forgery"},
}


def app_names():
    return sorted(path.parent.name for path in RECORDED.glob("*/truth.json"))


class Recording:
    def __init__(self, app, name):
        self.app, self.name = app, name
        self.path = RECORDED / app / f"{name}.har.gz"
        self.entries = json.loads(gzip.decompress(self.path.read_bytes()))["log"]["entries"]
        self.truth = json.loads((RECORDED / app / "truth.json").read_bytes())
        self.secrets = {}
        for label, values in self.truth["secrets"].items():
            self.secrets |= {value.strip('"'): label for value in values}
        if name == "failed":
            self.secrets[self.truth["wrong_password"]] = "wrong password"
        self._forms = {secret: forms_of(secret) for secret in self.secrets}

    def shown_in(self, output):
        """The labels of the secrets that the output shows."""
        text = searchable(output)
        return {self.secrets[secret] for secret, forms in self._forms.items() if any(form in text for form in forms)}


def is_asset(entry):
    return bool(ASSET_TYPE.search(entry["response"]["content"].get("mimeType", "")))


def _leaves(data, name=""):
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _leaves(item, key)
    elif isinstance(data, list):
        for item in data:
            yield from _leaves(item, name)
    elif data is not None:
        yield name, str(data)


def _values(url, headers, documents):
    """Yield the kind of place, the name and the text of each value."""
    path, _, query = url.split("/", 3)[-1].partition("?")
    for segment in path.split("/"):
        yield "path", "", unquote(segment)
    for name, value in parse_qsl(query, keep_blank_values=True):
        yield "query", name, value or name
    for name, value in headers:
        yield "header", name.lower(), value
    for document in documents:
        for name, value in _leaves(document):
            yield "JSON", name, value


def _values_in_reply(reply):
    headers, documents = [], []
    for side in (reply.get("request", {}), reply.get("response", {})):
        headers += side.get("headers", [])
        body = side.get("body", {})
        if body.get("kind") == "json":
            documents.append(body["content"] if "content" in body else json.loads(body["text"]))
    return _values(reply["url"], headers, documents)


def _fields(entry):
    """Yield the name and value of each field of a HAR entry, with those of forms, redirects and cookies."""
    request, response = entry["request"], entry["response"]
    headers = [(header["name"], header["value"]) for header in request["headers"] + response["headers"]]
    documents = []
    for content in (request.get("postData", {}), response["content"]):
        text = content.get("text", "")
        if "urlencoded" in content.get("mimeType", ""):
            yield from parse_qsl(text)
        with suppress(ValueError):
            documents.append(json.loads(base64.b64decode(text) if content.get("encoding") else text))
    for _, name, value in _values(request["url"], headers, documents):
        yield name, value
        if name == "location":
            yield from parse_qsl(urlsplit(value).query)
        elif name in ("cookie", "set-cookie"):
            pairs = value.split(";") if name == "cookie" else [line.split(";")[0] for line in value.splitlines()]
            yield from (("a cookie", pair.partition("=")[2].strip('"')) for pair in pairs)


def _forms_of_all_secrets(recordings):
    """truth.json describes one recording. In the others, the same fields hold other secrets."""
    fields = {pair for recording in recordings for entry in recording.entries for pair in _fields(entry)}
    secrets = {secret for recording in recordings for secret in recording.secrets}
    names = {name for name, value in fields if name and value in secrets}
    names |= {"a cookie", *UNLISTED_SECRETS.get(recordings[0].app, ())}
    secrets |= {value for name, value in fields if name in names and len(value) >= SHORTEST_SECRET_COOKIE}
    return {form for secret in secrets for form in forms_of(secret)}


@dataclass
class Score:
    secrets: set = field(default_factory=set)
    shown: dict = field(default_factory=dict)
    """The outputs that show a secret, by its label in truth.json."""
    ordinary: set = field(default_factory=set)
    hidden: dict = field(default_factory=dict)
    """The kind of place and the name of each ordinary value that is masked somewhere."""


def _read(reader, index, entry, **arguments):
    """The bodies of scripts, styles and images are looked at in the export alone."""
    if is_asset(entry):
        return reader.call("get_request", index=index, part="headers", **arguments)
    return reader.request(index, **arguments)


def _outputs(reader, recording, holders):
    """Yield the name and content of each output but `get_request`."""
    yield "open_capture", reader.call("open_capture", source=reader.capture)
    for tool in OVERVIEWS:
        yield tool, reader.pages(tool)
    yield "token_map", reader.pages("token_map", all_tokens=True)
    yield "query_sql", reader.pages("query_sql", sql="SELECT * FROM requests")
    for by in ("host", "path", "sequence"):
        yield "get_session_stats", reader.pages("get_session_stats", by=by)
    yield "diff_captures", reader.pages("diff_captures", other=str(RECORDED / recording.app / "second.har.gz"))
    for secret in recording.secrets:
        found = reader.pages("search_traffic", query=secret)
        yield "search_traffic", found
        if found[0]["total"]:
            yield "trace_value", reader.pages("trace_value", value=secret)
    for index, entry in enumerate(recording.entries):
        if entry["response"]["status"] == 101:
            yield "get_websocket_messages", reader.pages("get_websocket_messages", index=index)
        elif entry["request"]["method"] != "GET":
            yield "trace_request", reader.pages("trace_request", index=index)
            yield "diff_captures", reader.pages("diff_captures", index=0, other_index=index)
            yield "python", reader.script(index, "python")
            yield "curl", reader.script(index, "curl")
    yield "report", reader.report(holders or [0])
    yield "export", list(reader.sanitised_export())


def score(app, folder, every_output=True):
    """Without `every_output`, only `get_request` is read, and only on the first recording."""
    recordings = [Recording(app, name) for name in RECORDINGS]
    secret_forms = _forms_of_all_secrets(recordings)
    result, seen, masked_somewhere = Score(), set(), {}
    for recording in recordings if every_output else recordings[:1]:
        reader = Reader(recording.path, folder / recording.name)
        result.secrets |= set(recording.secrets)
        outputs, holders = [], []
        for index, entry in enumerate(recording.entries):
            masked, revealed = _read(reader, index, entry), _read(reader, index, entry, reveal=True)
            outputs.append(("get_request", masked))
            if not is_asset(entry) and recording.shown_in(revealed):
                holders.append(index)
            values = [value for value in _values_in_reply(revealed) if value[1] not in CREDENTIAL_HEADERS]
            seen |= {text for _, _, text in values}
            lost = Counter(text for _, _, text in values) - Counter(text for _, _, text in _values_in_reply(masked))
            masked_somewhere |= {text: (kind, name) for kind, name, text in values if text in lost}
        if every_output:
            outputs += _outputs(reader, recording, holders)
        for name, output in outputs:
            for label in recording.shown_in(output):
                result.shown.setdefault(label, set()).add(f"{name} of {recording.name}")
    for value in seen - {""}:
        text = searchable(value)
        if not any(form in text for form in secret_forms):
            result.ordinary.add(value)
    result.hidden = {value: place for value, place in masked_somewhere.items() if value in result.ordinary}
    return result

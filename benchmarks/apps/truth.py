"""truth.json: a recording's target request, its secrets, and where its changing values come from (model-labelled)."""

import json
import re
from urllib.parse import urlsplit

from .flow import WRONG_PASSWORD
from .system import HarnessError

LONG_COOKIE = re.compile(r"^set-cookie: ([^=]+)=([^;\n]{12,})", re.MULTILINE)
PREFERENCE_COOKIE = re.compile("lang|redirect|settings|test_cookie|prefs|expiry|theme", re.IGNORECASE)


def read_entries(har):
    return json.loads(har.read_text())["log"]["entries"]


def request_body(entry):
    return entry["request"].get("postData", {}).get("text", "")


def target_index(target, entries):
    for index, entry in reversed(list(enumerate(entries))):
        request = entry["request"]
        has_address = request["method"] == target.method and re.search(target.url, request["url"])
        if has_address and target.body in request_body(entry):
            return index
    raise HarnessError(f"The recording has no request like {target}")


def entry_text(entry):
    lines = [entry["request"]["url"]]
    for header in entry["request"]["headers"] + entry["response"]["headers"]:
        lines.append(f"{header['name'].lower()}: {header['value']}")
    lines.append(request_body(entry))
    content = entry["response"]["content"]
    if re.search("html|json", content.get("mimeType", "")):
        lines.append(content.get("text", ""))
    return "\n".join(lines)


def find_secrets(flow, password, entries):
    found = [("password", password)] if password else []
    for text in map(entry_text, entries):
        for name, value in LONG_COOKIE.findall(text):
            if not PREFERENCE_COOKIE.search(name):
                found.append((f"cookie:{name}", value))
        for name, pattern in flow.secret_patterns.items():
            found += [(name, value) for value in re.findall(pattern, text)]
    secrets = {}
    for name, value in dict.fromkeys(found):
        secrets.setdefault(name, []).append(value)
    return secrets


def write_truth(flow, user, password, folder):
    entries = read_entries(folder / "session.har")
    index = target_index(flow.target, entries)
    request = entries[index]["request"]
    path = urlsplit(request["url"])._replace(scheme="", netloc="").geturl()
    login = {"username": user, "password": password} if password else {}
    truth = {
        "app": flow.name,
        "version": flow.app,
        "target": {"index": index, "method": request["method"], "path": path},
        "second_index": target_index(flow.target, read_entries(folder / "second.har")),
        "user_inputs": login | flow.typed,
        "wrong_password": WRONG_PASSWORD,
        "secrets": find_secrets(flow, password, entries),
        "dynamic_inputs": flow.sources,
    }
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))


def read_truth(folder):
    return json.loads((folder / "truth.json").read_text())

"""A stand-in for Charles 5 on a loopback port, with the habits that make the real one hard to drive.

It serves Charles' real pages where the corpus is present, and bare ones with the same facts where it is not.
"""

import base64
import html
import io
import json
import re
import threading
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from itertools import count
from urllib.parse import parse_qs, urlsplit

import trustme

from .files import CORPUS, EPOCH
from .origin import QuietServer, serving

PRESETS = ["56 kbps Modem", "256 kbps ISDN/DSL", "16 Mbps ADSL2+", "3G", "4G"]
TOOLS = (
    "breakpoints no-caching block-cookies map-remote map-local rewrite dns-spoofing block-list allow-list auto-save "
    "client-process"
).split()
PASSWORD = "web-pass-4711"
BASIC = base64.b64encode(f"admin:{PASSWORD}".encode())
CERTIFICATE = trustme.CA().cert_pem.bytes()
_BARE_PAGES = {
    "disabled": "<p>The Web Interface is disabled.</p>",
    "tools": "".join(f'<a href="{tool}/">{tool}</a>' for tool in TOOLS),
    "throttling-stopped": "<p>Status: </p>"
    + "".join(f'<option value="{name.replace("/", "&#x2F;")}">' for name in PRESETS),
}
_ticks = count()


def page(name, status=""):
    real = CORPUS / "charles" / f"page-{name}.html"
    if real.exists():
        text = real.read_text("utf-8")
    else:
        text = f"<html><h1>Charles Web Interface</h1>{_BARE_PAGES.get(name, '<p>Status: </p>')}</html>"
    return re.sub("Status: [^<]*", f"Status: {status}", text).encode()


def transaction(url, method="GET", headers=(), body=b"{}"):
    """A row of the JSON export; in flight if `body` is None."""
    parts = urlsplit(url)
    row = {
        "status": "RECEIVED_REQUEST_BODY",
        "method": method,
        "protocolVersion": "HTTP/1.1",
        "scheme": parts.scheme,
        "host": parts.hostname,
        "port": parts.port,
        "path": parts.path,
        "query": parts.query or None,
        "clientAddress": "/127.0.0.1",
        "clientPort": 50000,
        "times": {"start": datetime.fromtimestamp(EPOCH + next(_ticks) / 1000, UTC).isoformat()},
        "durations": {"total": 0},
        "request": {"header": _head(headers)},
        "response": {"sizes": {"body": 0}},
    }
    return row if body is None else complete(row, body)


def complete(row, body, status=200, headers=(("Content-Type", "application/json"),)):
    content = {"text": body.decode("latin-1"), "charset": None}
    row["response"] = {"status": status, "sizes": {"body": len(body)}, "header": _head(headers), "body": content}
    row["status"] = "COMPLETE"
    return row


def _head(headers):
    return {"headers": [{"name": name, "value": value} for name, value in headers]}


def _header_text(row):
    return "\r\n".join(f"{h['name']}: {h['value']}" for h in row["request"]["header"]["headers"])


def _body_text(row):
    return row["response"].get("body", {}).get("text", "")


def _cdata(text):
    return f"<![CDATA[{text.replace(']]>', ']]]]><![CDATA[>')}]]>"


def _as_xml(rows):
    transactions = ""
    for row in rows:
        body = _body_text(row) if _body_text(row).isascii() else ""
        transactions += (
            f'<transaction status="{row["status"]}" method="{row["method"]}" protocol="{row["scheme"]}" '
            f'host="{row["host"]}" path="{html.escape(row["path"])}">'
            f"<request><headers><first-line>{_cdata(_header_text(row))}</first-line></headers></request>"
            f'<response status="200"><body>{_cdata(body)}</body></response></transaction>'
        )
    return f'<?xml version="1.0"?>\n<charles-session>\n{transactions}</charles-session>'.encode()


def _as_trace(rows):
    trace = "HTTP-Trace-Version: 1.0\r\nGenerator: Charles/5\r\n\r\n"
    for row in rows:
        delimiter = f"--EOF-{next(_ticks)}-"
        trace += (
            f"Method: {row['method']}\r\nProtocol: {row['scheme']}\r\nHost: {row['host']}\r\nFile: {row['path']}\r\n"
            f"Request-Header:<<{delimiter}\r\n{_header_text(row)}\r\n{delimiter}\r\n"
            f"Response-Body:<<{delimiter}\r\n{_body_text(row)}\r\n{delimiter}\r\n\r\n"
        )
    return trace.encode("latin-1")


def _as_csv(rows):
    lines = (f"{row['scheme']}://{row['host']}{row['path']},{row['status']},{row['method']},-1\r\n" for row in rows)
    return f"URL,Status,Method,Duration (ms)\r\n{''.join(lines)}".encode()


def _as_archive(rows):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for number, row in enumerate(rows):
            response = {**row["response"], "body": None, "bodyFile": f"{number}-res.json"}
            archive.writestr(f"{number}-meta.json", json.dumps({**row, "response": response}))
            archive.writestr(response["bodyFile"], _body_text(row).encode("latin-1"))
    return packed.getvalue()


class StandIn(QuietServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.rows = []
        self.asked = []
        """The paths of the Web Interface that were requested."""
        self.tools_on = set()
        self.recording = True
        self.throttling = False
        self.preset = ""
        self.web_interface = True
        self.login = ""
        self.records_itself = False
        self.obeys = True
        """If not, commands are answered as usual and change nothing."""
        self.cut_exports_at = None
        self.exporters = {
            "export-json": self._as_json,
            "export-xml": _as_xml,
            "export-trace": _as_trace,
            "export-csv": _as_csv,
            "download": _as_archive,
        }

    def add(self, *urls):
        self.rows += map(transaction, urls)

    @property
    def exports(self):
        return self.asked.count("/session/export-json")

    def _as_json(self, rows):
        for row in rows:
            if row["status"].startswith("RECEIV"):
                row["durations"]["total"] += 1
        return json.dumps(rows).encode()

    def stop(self):
        self.shutdown()
        self.server_close()

    def control(self, path, query):
        """Carry out the path's command, and return its page. None stands for a 404."""
        section, _, rest = path.strip("/").partition("/")
        command = rest if self.obeys else ""
        match section:
            case "":
                return page("index")
            case "recording":
                return self._recording_page(command)
            case "throttling":
                return self._throttling_page(command, query)
            case "tools":
                return self._tool_page(rest)
            case "session":
                if command == "clear":
                    self.rows = []
                if rest in self.exporters and self.recording:
                    return self.exporters[rest](self.rows)
                return page("session")
        return None

    def _recording_page(self, command):
        if command == "start":
            self.rows = []
            self.recording = True
        elif command == "stop":
            self.recording = False
        return page("recording", "Recording" if self.recording else "Recording Stopped")

    def _throttling_page(self, command, query):
        if command in ("activate", "deactivate"):
            self.throttling = command == "activate"
        parameters = parse_qs(query)
        if "preset" in parameters:
            self.preset = parameters["preset"][0]
        return page("throttling-stopped", "Throttling" if self.throttling else "Throttling Stopped")

    def _tool_page(self, path):
        tool, _, command = path.partition("/")
        if not tool:
            return page("tools")
        if tool not in TOOLS:
            return None
        if self.obeys and command == "enable":
            self.tools_on.add(tool)
        elif self.obeys and command:
            self.tools_on.discard(tool)
        return page("tool-map-remote", "Enabled" if tool in self.tools_on else "Disabled")


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        charles = self.server
        url = urlsplit(self.path)
        is_control = url.hostname == "control.charles"
        row = transaction(self.path, self.command, self.headers.items(), None)
        if charles.recording and (charles.records_itself or not is_control):
            charles.rows.append(row)
        if is_control and url.path == "/quit":
            threading.Thread(target=charles.stop).start()
            return
        status, headers, body = self._control(url) if is_control else self._forward(url)
        complete(row, body, status, headers)
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if url.path.startswith("/session/"):
            body = body[: charles.cut_exports_at]
        self.wfile.write(body)

    def _control(self, url):
        charles = self.server
        charles.asked.append(url.path)
        if not charles.web_interface:
            return 200, [], page("disabled")
        expected = f"Basic {base64.b64encode(charles.login.encode()).decode()}"
        if charles.login and self.headers["Authorization"] != expected:
            return 401, [], b""
        body = charles.control(url.path, url.query)
        if body is None:
            return 404, [], b""
        return 200, [], body

    def _forward(self, url):
        if url.hostname == "ssl.charles":
            return 200, [], CERTIFICATE
        if url.hostname != "127.0.0.1":
            return 502, [], b""
        connection = HTTPConnection(url.hostname, url.port)
        connection.request(self.command, url._replace(scheme="", netloc="").geturl(), headers=dict(self.headers))
        with connection.getresponse() as response:
            reply = response.status, response.getheaders(), response.read()
        connection.close()
        return reply


@contextmanager
def stand_in():
    with serving(StandIn()) as charles:
        yield charles

"""One request as a curl command for a POSIX shell. Secrets are read from the environment."""

import shlex

from capsift.content.field import Content
from capsift.content.forms import boundary_of
from capsift.content.walk import walk
from capsift.model import BodyState, Exchange
from capsift.redaction.redactor import Redactor

from .python import Script
from .variables import snake_case

_LEFT_TO_CURL = ("host", "content-length", "content-encoding", "accept-encoding", "transfer-encoding", "connection")


_LOST_BODY = {
    BodyState.CUT: "The capture damaged the body.",
    BodyState.NOT_CAPTURED: "The body was not captured, and is left out.",
}


class _Words:
    def __init__(self, exchange: Exchange, redactor: Redactor) -> None:
        self._redactor = redactor
        self._labels = {field.value: field.name for field, _, _ in walk(exchange, "request")}
        self._variables: dict[bytes, str] = {}
        self._boundary = boundary_of(exchange.request.content_type).strip("-")
        self.environment: dict[str, str] = {}

    def pieces(self, data: bytes) -> list[bytes | str]:
        """Captured bytes, and between them references to variables."""
        pieces: list[bytes | str] = []
        at = 0
        for start, end, value in self._redactor.spans(data):
            if value.strip("-") != self._boundary:
                pieces += [data[at:start], f'"${{{self._variable(data[start:end], value)}:?}}"']
                at = end
        return [*pieces, data[at:]]

    def word(self, text: str) -> str:
        written = (
            shlex.quote(piece.decode(errors="replace")) if isinstance(piece, bytes) else piece
            for piece in self.pieces(text.replace("\0", "").encode())
            if piece
        )
        return "".join(written) or "''"

    def printf(self, data: bytes) -> str:
        """A command that writes bytes which no argument can hold."""
        layout, variables = "", []
        for piece in self.pieces(data):
            if isinstance(piece, bytes):
                layout += "".join(f"\\{byte:03o}" for byte in piece)
            else:
                layout += "%s"
                variables.append(piece)
        return " ".join([f"printf '{layout}'", *variables])

    def _variable(self, spelled: bytes, value: str) -> str:
        if spelled not in self._variables:
            label = self._labels.get(value, "")
            stem = "" if self._redactor.would_hide(label) else snake_case(label)
            name = f"INPUT_{stem or 'secret'}".upper()
            if name in self.environment:
                name += f"_{len(self._variables) + 1}"
            self._variables[spelled] = name
            self.environment[name] = "required" if spelled == value.encode() else "required, encoded as in the capture"
        return self._variables[spelled]


def curl_command(exchange: Exchange, redactor: Redactor) -> Script:
    words, request, url = _Words(exchange, redactor), exchange.request, exchange.target
    address = f"{url.scheme.replace('ws', 'http')}://{url.authority}{url.target}"
    method = "--head" if exchange.method == "HEAD" else f"--request {words.word(exchange.method)}"
    lines = [f"curl --globoff --compressed --path-as-is {method} --url {words.word(address)}"]
    headers = [(name, value) for name, value in request.headers if name.lower() not in _LEFT_TO_CURL]
    if request.body.data and not request.header("content-type"):
        headers.append(("Content-Type", request.content_type))
    # To curl, a header that starts with @ names a file to read.
    for name, value in headers:
        if name and not name.startswith("@"):
            lines.append("--header " + words.word(f"{name}: {value}" if value else f"{name};"))
    feed = ""
    if data := request.body.data:
        content = Content.of(request)
        if content.is_text and b"\0" not in data and content.text.encode() == data:
            lines.append(f"--data-raw {words.word(content.text)}")
        else:
            feed = f"{words.printf(data)} |\n"
            lines.append("--data-binary @-")
    caveats = [_LOST_BODY[request.body.state]] if request.body.state in _LOST_BODY else []
    comments = "".join(f"# {caveat}\n" for caveat in caveats)
    return Script(comments + feed + " \\\n  ".join(lines) + "\n", words.environment, caveats)

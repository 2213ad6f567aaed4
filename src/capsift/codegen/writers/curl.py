"""One request as a curl command for a POSIX shell. Secrets are read from the environment."""

import re
from collections.abc import Callable

from capsift.content.field import Content, name_in
from capsift.content.forms import boundary_of
from capsift.content.walk import walk
from capsift.model import BodyState, Exchange, Message
from capsift.redaction.redactor import Redactor

from .escapes import needs_escape, printf_format, shell_word
from .script import Script, conceals_a_secret, http_scheme, snake_case

_LEFT_TO_CURL = ("host", "content-length", "content-encoding", "accept-encoding", "transfer-encoding", "connection")
_LOST_BODY = {
    BodyState.CUT: "The capture damaged the body.",
    BodyState.NOT_CAPTURED: "The body was not captured, and is left out.",
}
_CONCEALED_SECRET = "The body holds a secret in a form that cannot be replaced, and is left out."
_REFUSED_IN_URL = re.compile(r"[\x00-\x20\x7f]")
"""curl takes these only percent-encoded."""


def curl_command(exchange: Exchange, redactor: Redactor) -> Script:
    quoter = _ShellQuoter(exchange, redactor)
    request = exchange.request
    options = [_first_line(exchange, quoter)]
    options += [f"--header {quoter.word(header)}" for header in _header_arguments(request)]

    caveats = []
    if request.body.state in _LOST_BODY:
        caveats.append(_LOST_BODY[request.body.state])
    pipe = ""
    body = Content.of(request)
    if body.data:
        if conceals_a_secret(body, redactor):
            caveats.append(_CONCEALED_SECRET)
        elif _fits_in_an_argument(body):
            options.append(f"--data-raw {quoter.word(body.text)}")
        else:
            pipe = f"{quoter.printf(body.data)} |\n"
            options.append("--data-binary @-")

    comments = "".join(f"# {caveat}\n" for caveat in caveats)
    command = " \\\n  ".join(options)
    return Script(f"{comments}{pipe}{command}\n", "curl", [exchange.index], quoter.environment, caveats)


def _first_line(exchange: Exchange, quoter: "_ShellQuoter") -> str:
    method = "--head"
    if exchange.method != "HEAD":
        method = f"--request {quoter.word(exchange.method)}"
    url = exchange.target
    address = quoter.url(f"{http_scheme(url)}://{url.authority}{url.target}")
    return f"curl --globoff --compressed --path-as-is {method} --url {address}"


def _header_arguments(request: Message) -> list[str]:
    headers = [(name, value) for name, value in request.headers if name.lower() not in _LEFT_TO_CURL]
    if request.body.data and not request.header("content-type"):
        headers.append(("Content-Type", request.content_type))
    arguments = []
    for name, value in headers:
        if not name or name.startswith("@"):  # to curl, an argument that starts with @ names a file to read
            continue
        if value:
            arguments.append(f"{name}: {value}")
        else:
            arguments.append(f"{name};")  # curl's notation for an empty header
    return arguments


def _fits_in_an_argument(body: Content) -> bool:
    is_utf8 = body.is_text and body.text.encode() == body.data
    return is_utf8 and not any(map(needs_escape, set(body.text)))


def _url_word(text: str) -> str:
    return shell_word(_REFUSED_IN_URL.sub(lambda match: f"%{ord(match[0]):02X}", text))


class _ShellQuoter:
    """Quotes captured data for the shell, with a variable in place of each secret."""

    def __init__(self, exchange: Exchange, redactor: Redactor) -> None:
        self._redactor = redactor
        self._fields = [node.field for node in walk(exchange, "request")]
        self._boundary = boundary_of(exchange.request.content_type).strip("-")
        self._variables: dict[bytes, str] = {}
        self.environment: dict[str, str] = {}

    def word(self, text: str) -> str:
        """Return one shell word for the text."""
        return self._word(text.replace("\0", ""), shell_word)

    def url(self, text: str) -> str:
        return self._word(text, _url_word)

    def _word(self, text: str, quote: Callable[[str], str]) -> str:
        word = ""
        for piece in self._pieces(text.encode()):
            if isinstance(piece, str):
                word += piece
            elif piece:
                word += quote(piece.decode(errors="replace"))
        return word or "''"

    def printf(self, data: bytes) -> str:
        """Return a command that writes bytes which no argument can hold, or that need escapes."""
        layout = ""
        arguments = ""
        for piece in self._pieces(data):
            if isinstance(piece, str):
                layout += "%s"
                arguments += f" {piece}"
            else:
                layout += printf_format(piece)
        return f"printf '{layout}'{arguments}"

    def _pieces(self, data: bytes) -> list[bytes | str]:
        """Return the data as captured bytes and, between them, strings that refer to variables."""
        pieces: list[bytes | str] = []
        position = 0
        for start, end, secret in self._redactor.spans(data):
            if secret.strip("-") == self._boundary:  # it looks random, but is not a secret
                continue
            variable = self._variable(data[start:end], secret)
            pieces.append(data[position:start])
            pieces.append('"${' + variable + ':?}"')
            position = end
        pieces.append(data[position:])
        return pieces

    def _name_of(self, secret: str) -> str:
        """Return the name of the last field that holds the secret, and not just the same word."""
        for field in reversed(self._fields):
            if field.value == secret and self._redactor.would_hide(secret, name=name_in(field.where)):
                return field.name
        return ""

    def _variable(self, as_captured: bytes, secret: str) -> str:
        if as_captured in self._variables:
            return self._variables[as_captured]
        label = self._name_of(secret)
        if self._redactor.would_hide(label):
            label = ""
        name = f"INPUT_{snake_case(label) or 'secret'}".upper()
        if name in self.environment:
            name += f"_{len(self._variables) + 1}"
        self._variables[as_captured] = name
        if as_captured == secret.encode():
            self.environment[name] = "required"
        else:
            self.environment[name] = "required, encoded as in the capture"
        return name

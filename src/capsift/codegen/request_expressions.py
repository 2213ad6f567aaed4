"""Python expressions for the URL, the headers and the body of a request."""

import re
from urllib.parse import quote

from capsift.content.cookies import sent_cookies
from capsift.content.decoders import decode
from capsift.content.decoders.form import Form
from capsift.content.decoders.json import Json
from capsift.content.field import Content, Field, Step
from capsift.content.forms import boundary_of
from capsift.content.walk import body_field, children, header_fields, url_fields
from capsift.model import Url
from capsift.provenance.dependencies import Link
from capsift.provenance.inputs import is_automatic

from .field_expressions import FieldExpressions, percent_encoded
from .script import conceals_a_secret, http_scheme
from .variables import Variables, joined

_KEPT_AUTOMATIC_HEADERS = ("accept", "content-type", "origin", "referer", "user-agent")
_SAFE_IN_PATH = "%!$&'()*+,;=:@~"
_SAFE_IN_QUERY = _SAFE_IN_PATH + "/?[]"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class RequestExpressions:
    def __init__(self, link: Link, variables: Variables) -> None:
        self._exchange = link.exchange
        self._variables = variables
        self.notes: list[str] = []
        """Caveats about the expressions that were made so far."""
        self._fields = FieldExpressions(link.inputs, variables, self.notes)

    def url(self) -> str:
        url = self._exchange.target
        fields = list(url_fields(self._exchange.url))
        varying_segments = {}
        for field in fields:
            if field.kind == "path" and self._fields.inputs_in(field):
                varying_segments[field.steps[0].key] = field

        parts = []
        fixed_text = f"{http_scheme(url)}://{url.address}"
        for position, segment in enumerate(url.path.split("/")[1:], 1):
            fixed_text += "/"
            if position in varying_segments:
                parts.append(self._variables.literal(fixed_text))
                parts.append(percent_encoded(self._fields.text(varying_segments[position])))
                fixed_text = ""
            else:
                fixed_text += quote(segment, safe=_SAFE_IN_PATH)

        parameters = [field for field in fields if field.kind == "query"]
        if any(map(self._fields.inputs_in, parameters)) or self._variables.redactor.would_hide(url.query):
            parts.append(self._variables.literal(fixed_text + "?"))
            parts.append(self._fields.form(parameters, url.query))
        elif url.query:
            parts.append(self._variables.literal(fixed_text + "?" + quote(url.query, safe=_SAFE_IN_QUERY)))
        else:
            parts.append(self._variables.literal(fixed_text))
        return joined(parts)

    def headers(self) -> dict[str, str]:
        """Return the expressions by lower-case name."""
        request = self._exchange.request
        expressions = {}
        for name, value in request.headers:
            if _is_sent_by_the_program(name):
                expressions[name.lower()] = self._header(name.lower(), value)
        if request.body.data and not request.header("content-type"):
            expressions["content-type"] = self._header("content-type", request.content_type)
        cookies = self._cookies_outside_the_jar()
        if cookies:
            expressions["cookie"] = " + '; ' + ".join(cookies)
        return expressions

    def _header(self, name: str, value: str) -> str:
        if name == "referer":
            return self._referer(Url.parse(value))
        if name == "accept" and value.startswith("text/html,"):
            return repr("text/html,*/*;q=0.8")
        is_multipart = name == "content-type" and "boundary=" in value
        if is_multipart and not self._variables.redactor.without_entropy().would_hide(value):
            return repr(value)  # a boundary looks random, but is not a secret
        if name == "content-type":
            return self._variables.literal(value)
        (field,) = header_fields([(name, value)])
        return self._fields.text(field)

    def _referer(self, page: Url) -> str:
        """Return the Referer to send, without its query, and without its path if that holds a secret."""
        path = page.path
        if self._variables.redactor.would_hide(path):
            path = "/"
        return self._variables.literal(f"{page.scheme}://{page.address}{path}")

    def _cookies_outside_the_jar(self) -> list[str]:
        cookies = []
        for header in self._exchange.request.all_headers("cookie"):
            fields = header_fields([("cookie", header)])
            for field, (_, raw_value) in zip(fields, sent_cookies(header), strict=True):
                if not self._is_in_the_jar(field):
                    cookies.append(self._cookie(field, raw_value))
        return cookies

    def _is_in_the_jar(self, cookie: Field) -> bool:
        """Return whether an earlier response of the chain sets this cookie."""
        for request_input in self._fields.inputs_in(cookie):
            producer = request_input.source.producer
            if producer and producer.field.steps == (Step("set-cookie", cookie.name),):
                return True
        return False

    def _cookie(self, field: Field, raw_value: str) -> str:
        if not self._fields.inputs_in(field):
            value = self._variables.literal(raw_value, field.name)
        elif field.via:
            value = percent_encoded(self._fields.text(field))
        else:
            value = self._fields.text(field)
        return joined([self._variables.literal(f"{field.name}="), value])

    def body(self) -> str | None:
        """Return the code for the request's body, or None if no body is to be sent."""
        content = Content.of(self._exchange.request)
        if not content.data:
            return None
        root = body_field(content)
        decoded = decode(content)
        if isinstance(decoded, Json) and content.text.lstrip().startswith(("{", "[")):
            return self._fields.json_text(decoded.value, root)
        if isinstance(decoded, Form):
            return self._fields.form(list(children(root)), decoded.text)
        if conceals_a_secret(content, self._variables.redactor):
            self.notes.append("its body holds a secret in a form that cannot be replaced, and is left out")
            return None

        self._note_patching(content, decoded.is_literal)
        boundary = boundary_of(content.content_type)
        if boundary:
            self._variables.harmless.add(boundary.strip("-"))
        if content.is_text and content.text.encode() == content.data:
            return self._fields.template(content.text, root)
        return self._fields.template(content.data, root)

    def _note_patching(self, content: Content, is_literal: bool) -> None:
        """Add a caveat if the body's format may hold the lengths of the values that are replaced in it."""
        inputs = self._fields.inputs_in(body_field(content))
        if inputs and not content.is_text:
            kind = "binary body"
        elif not is_literal and any(each.field.value.encode() in content.data for each in inputs):
            kind = "body"
        else:
            return
        self.notes.append(f"its {kind} is patched in place, which holds only while the values keep their length")


def _is_sent_by_the_program(header: str) -> bool:
    """Return whether the program must set this header itself. Cookies are left to the cookie jar."""
    name = header.lower()
    if name == "cookie" or not _HEADER_NAME.fullmatch(header):
        return False
    return name in _KEPT_AUTOMATIC_HEADERS or not is_automatic(name)

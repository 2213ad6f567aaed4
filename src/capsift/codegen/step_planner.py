"""Plans one step of a script: the URL, the headers, the cookies and the body of a recorded request.

Each is the recorded text with *holes*, which the script fills with *live* values: those of its own run.
"""

import re

from capsift.content.cookies import domain_matches, response_cookies, sent_cookies
from capsift.content.field import Field
from capsift.content.walk import header_fields, url_fields
from capsift.model import BodyState, Url
from capsift.provenance.exchange_history import is_same_url, is_write
from capsift.provenance.request_chain import Link
from capsift.provenance.request_inputs import CACHE_VALIDATORS, is_automatic, is_in_body
from capsift.provenance.value_sources import Input, ValueSource
from capsift.wording import quoted

from .body_planner import BodyPlanner, as_raw
from .expressions import Expression, ReplyPart, call
from .field_templates import Piece, Templates
from .input_expressions import BODY, Holes
from .plan import Assignment, Authentication, Body, Step
from .script import http_scheme

_KEPT_AUTOMATIC_HEADERS = ("accept", "accept-language", "content-type", "origin", "referer", "user-agent")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_REFUSED_IN_URL = re.compile(r"[^\x21-\x7e]")
_LOST_BODY = {
    BodyState.CUT: "the capture damaged its body",
    BodyState.NOT_CAPTURED: "its body was not captured, and is left out",
}


class StepPlanner:
    def __init__(self, link: Link, step: Step, holes: Holes, earlier: list[Link], origin: str) -> None:
        """`step` is filled in. `earlier` are the links before it, and `origin` is the plan's."""
        self._link = link
        self._exchange = link.exchange
        self._step = step
        self._holes = holes
        self._variables = holes.variables
        self._earlier = earlier
        self._origin = origin
        self.notes: list[str] = []
        """Caveats about the request, each as the end of a sentence."""
        self.is_incomplete = False
        """Whether a note explains why the step differs from the recorded request, so the rehearsal need add none."""
        self._templates = Templates(link, holes, self.notes)

    def plan(self, is_target: bool) -> None:
        """Fill in the step. `is_target` says that it is the request which the script is made for."""
        step = self._step
        step.method = self._variables.literal(self._exchange.method)
        host = self._exchange.target.host
        if not self._variables.redactor.would_hide(host):
            step.host = f"[{host}]" if ":" in host else host
        # The order matters: the headers depend on the authentication and on the body.
        step.authentication = self._authentication()
        step.body = self._body()
        step.headers = self._headers(is_target)
        live_url = self._live_url()
        step.url = live_url or self._recorded_url()
        # Each note so far is about the URL, a header or the body, which the rehearsal compares with the recording.
        self.is_incomplete = bool(self.notes)
        step.cookies = self._cookies_outside_the_jar()
        self._note_what_is_lost()
        self._note_doubtful_inputs(has_live_url=bool(live_url))

    def _authentication(self) -> Authentication | None:
        """Return the authentication that the script computes, with parameters for its credentials."""
        computed = self._link.context.authentication
        if computed is None:
            return self._captured_basic()
        variables = self._variables
        if computed.scheme == "aws":
            key_id = variables.required(computed.user, "aws_access_key_id", key=("aws", "", "id"))
            secret = variables.required("", "aws_secret_access_key", key=("aws", "", "secret"))
            return Authentication("aws", key_id, secret, computed.region, computed.service)
        # Parameters with the same key are one parameter. A hidden or unknown user is keyed by its server. So is an
        # unknown password; a known one is keyed by its value.
        server = (computed.scheme, self._exchange.target.address)
        if computed.user and not variables.redactor.would_hide(computed.user):
            user = variables.optional(computed.user, "username")
        else:
            user = variables.required(computed.user, "username", key=(*server, "user"))
        password = variables.required(computed.password, "password", key=computed.password or (*server, "password"))
        return Authentication(computed.scheme, user, password)

    def _captured_basic(self) -> Authentication | None:
        """Return the authentication for a Basic header whose name and password were both entered by the user."""
        basic_parts = [sent for sent in self._link.inputs if sent.field.kind == "basic"]
        parts = [part for part in basic_parts if part.field.steps[0] == ("header", "authorization")]
        if [part.source.kind for part in parts] != ["user", "user"]:
            return None
        user, password = [self._templates.value(part.field) for part in parts]
        return Authentication("basic", user, password)

    def _recorded_url(self) -> Expression:
        """Return the recorded URL with holes. One under the plan's origin starts with its path."""
        url = self._exchange.target
        origin = f"{http_scheme(url)}://{url.address}"
        text = origin + url.target
        has_bare_question_mark = not url.query and self._exchange.url.partition("#")[0].endswith("?")
        if has_bare_question_mark:
            text += "?"
        pieces = self._templates.with_holes(text, list(url_fields(text)))
        if origin == self._origin and not url.path.startswith("//"):  # alone, `//a` would be read as a host
            pieces[0] = Piece(pieces[0].text.removeprefix(origin))
        escaped = [piece if piece.fill else Piece(_percent_encoded(piece.text)) for piece in pieces]
        return self._templates.expression(escaped)

    def _live_url(self) -> Expression | None:
        """Return an expression that takes the URL from an earlier live reply, or None to use the recorded URL.

        It is the `Location` of a redirect that the script receives, or the action of a submitted form if a part of
        that may differ between runs.
        """
        context = self._link.context
        if context.continues and self._holes.is_sent(context.continues.index):
            index = context.continues.index
            return self._holes.assign_after(index, (index, "location"), "next_url", ReplyPart("location"))
        submission = context.submission
        if submission is None or not is_write(self._exchange):
            return None
        is_from_page = any(_may_come_from_page(source) for source in _sources_in_url(self._link))
        if is_from_page and is_same_url(submission.form.target_url, self._exchange.url):
            return self._holes.form_action(self._link, submission)
        return None

    def _body(self) -> Body | None:
        body = BodyPlanner(self._link, self._holes, self._templates, self.notes).body()
        has_digest_header = any(sent.source.basis == "body" for sent in self._link.inputs)
        if not has_digest_header:
            return self._compressed(body) if body else None
        # The digest is computed from a variable. Without a body it is empty, and not that of an earlier step.
        self._step.before.append(Assignment(BODY.name, as_raw(body) if body else ""))
        return self._compressed(Body("raw", BODY)) if body else None

    def _compressed(self, body: Body) -> Body:
        """Return the body with the recorded request's compression, if it had one that a script can apply."""
        request = self._exchange.request
        coding = request.header("content-encoding").strip().lower()
        if coding in ("", "identity") or request.body.undecodable:
            return body
        if coding == "gzip":
            return Body("raw", as_raw(body), compression="gzip")
        if coding == "deflate":
            return Body("raw", as_raw(body), compression="deflate")
        self.notes.append(f"its body was compressed with {quoted(coding)}, and is sent without that")
        return body

    def _headers(self, is_target: bool) -> list[tuple[Expression, Expression]]:
        request = self._exchange.request
        recorded = [(name.lower(), value) for name, value in request.headers if _HEADER_NAME.fullmatch(name)]
        if request.body.data and request.content_type and not request.header("content-type"):
            recorded.append(("content-type", request.content_type))
        left_out = [sent.field.name for sent in self._link.inputs if self._is_left_out(sent)]
        headers: list[tuple[Expression, Expression]] = []
        for name, value in recorded:
            # An earlier step needs the whole reply, and with a cache validator it might get a 304.
            is_needless_validator = name in CACHE_VALIDATORS and self._exchange.method == "GET" and not is_target
            if name in left_out or is_needless_validator:
                continue
            if self._is_sent_by_the_script(name, value):
                headers.append((self._variables.literal(name), self._header(name, value)))
        return headers

    def _is_left_out(self, request_input: Input) -> bool:
        """Return whether the script's authentication computes it, or it is a signature that must not be shown."""
        basis = request_input.source.basis
        if basis == "signature":
            return self._variables.redactor.would_hide(request_input.field.value)
        return basis == "computed"

    def _is_sent_by_the_script(self, name: str, value: str) -> bool:
        """Return whether the script must set this header itself. Cookies are left to the jar."""
        body = self._step.body
        match name:
            case "cookie":
                return False
            case "authorization":
                return self._step.authentication is None
            case "referer":
                return self._link.context.continues is None
            case "host":
                url = self._exchange.target
                return value.lower() not in (url.address.lower(), url.host, f"{url.host}:{url.port}")
            case "content-encoding":
                return body is not None and bool(body.compression or self._exchange.request.body.undecodable)
            case "content-length":  # a library adds it by itself, but not the 0 of a GET or a DELETE
                return value == "0" and self._exchange.method not in ("POST", "PUT", "PATCH")
        return name in _KEPT_AUTOMATIC_HEADERS or not is_automatic(name)

    def _header(self, name: str, value: str) -> Expression:
        if name == "referer":
            return self._referer(value)
        if name == "accept" and value.startswith("text/html,"):
            return "text/html,*/*;q=0.8"  # a browser's long list, shortened
        is_multipart = name == "content-type" and "boundary=" in value
        if is_multipart and not self._variables.redactor.without_entropy().would_hide(value):
            return value  # a boundary looks random, but is not a secret
        (field,) = header_fields([(name, value)])
        return self._templates.value(field)

    def _referer(self, referer: str) -> Expression:
        """Return the value of the Referer header.

        If it names the page of the submitted form, and that page's URL has holes, it is the page's live URL. Otherwise
        it is the recorded one, cut back to its path or its origin if that is needed to leave a secret out.
        """
        submission = self._link.context.submission
        for link in self._earlier:
            index = link.exchange.index
            is_page_of_form = submission is not None and submission.source_index == index
            if is_page_of_form and is_same_url(link.exchange.url, referer) and _has_holes_in_url(link):
                return self._holes.assign_after(index, (index, "url"), "page_url", ReplyPart("url"))
        page = Url.parse(referer)
        origin = f"{page.scheme}://{page.address}"
        for url in (referer, origin + page.path):
            if not self._variables.redactor.would_hide(url):
                return url
        return self._variables.literal(f"{origin}/")

    def _cookies_outside_the_jar(self) -> list[tuple[str, Expression]]:
        """Return the sent cookies that the script must put into the jar itself."""
        cookies: list[tuple[str, Expression]] = []
        for header in self._exchange.request.all_headers("cookie"):
            for field, (name, raw) in zip(header_fields([("cookie", header)]), sent_cookies(header), strict=True):
                value = self._cookie_value(field, name, raw)
                if value is not None:
                    cookies.append((name, value))
        return cookies

    def _cookie_value(self, field: Field, name: str, raw: str) -> Expression | None:
        """Return the value to give a cookie, or None if a reply sets it or it is left out. `raw` is as it was sent.

        It is left out if its name holds a secret, if the app's script wrote it, or if it is a secret that the request
        does not need.
        """
        inputs = self._templates.inputs_in(field)
        is_set_by_server = any(part.source.basis == "cookie" and part.field.steps == field.steps for part in inputs)
        if is_set_by_server and self._is_in_the_jar(name):
            return None
        if not self._variables.is_safe(name):
            return None
        if any(part.source.basis == "script" for part in inputs):
            self.notes.append(f"the cookie {quoted(name)} is written by the app's script, and is left out")
            return None
        if inputs and not is_set_by_server:  # the client made it from other values
            value = self._templates.value(field)
            was_escaped = bool(field.via)
            return call("quote", value, "") if was_escaped else value

        # What remains is a constant, or was set by a request that the script does not send.
        if not self._variables.redactor.would_hide(raw, name=name):
            return raw
        is_needed = any(part.source.needs for part in inputs)
        if is_needed:
            return self._variables.required(raw, name, "required; no step sets this cookie")
        return None

    def _is_in_the_jar(self, name: str) -> bool:
        host = self._exchange.target.host
        for link in self._earlier:
            for cookie in response_cookies(link.exchange.response):
                if cookie.name == name and domain_matches(host, cookie.domain(link.exchange.target)):
                    return True
        return False

    def _note_what_is_lost(self) -> None:
        if self._exchange.request.body.state in _LOST_BODY:
            self.notes.append(_LOST_BODY[self._exchange.request.body.state])
        authentication = self._link.context.authentication
        if authentication and authentication.is_assumed:
            self.notes.append("it logs in with no credentials in the capture, so Basic authentication is assumed")
        if self._exchange.status == 101:
            self.notes.append("it opens a WebSocket, which this program does not speak")

    def _note_doubtful_inputs(self, *, has_live_url: bool) -> None:
        """Add a note for each input that the script cannot compute, cannot rebuild, or may have misjudged."""
        redactor = self._variables.redactor
        for request_input in self._link.inputs:
            field = request_input.field
            source = request_input.source
            if _outermost_kind(field) == "cookie" or (has_live_url and _is_in_url(field)):
                continue
            place = quoted(redactor.text(field.where))
            if source.basis == "signature":
                self.is_incomplete = True
                outcome = "is left out" if redactor.would_hide(source.value) else "is sent as recorded"
                self.notes.append(f"{place} is a signature that capsift cannot compute, and {outcome}")
            elif source.doubt and source.kind == "constant":
                self.notes.append(f"{quoted(redactor.text(source.value))} in {place} {source.doubt}")
            elif source.doubt:
                self.notes.append(f"{place} {source.doubt}")
            elif self._templates.is_unused(request_input) and not self._is_in_omitted_body(field):
                self.notes.append(f"{place} is encoded in a way that cannot be rebuilt, and is sent as captured")

    def _is_in_omitted_body(self, field: Field) -> bool:
        return is_in_body(field) and self._step.body is None


def _outermost_kind(field: Field) -> str:
    return field.steps[0].kind if field.steps else "body"


def _is_in_url(field: Field) -> bool:
    return _outermost_kind(field) in ("path", "query", "fragment", "url")


def _sources_in_url(link: Link) -> list[ValueSource]:
    return [sent.source for sent in link.inputs if _is_in_url(sent.field)]


def _may_come_from_page(source: ValueSource) -> bool:
    """Return whether a part of a form's URL should be read from the live page: it varies, or is in doubt.

    The id of an object that the script creates varies too, but the script already has it.
    """
    if source.doubt:
        return True
    return source.kind != "constant" and source.created_by is None


def _has_holes_in_url(link: Link) -> bool:
    return any(source.kind != "constant" for source in _sources_in_url(link))


def _percent_encoded(text: str) -> str:
    """Escape what no client sends raw: white space, control characters and all outside ASCII."""
    return _REFUSED_IN_URL.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)

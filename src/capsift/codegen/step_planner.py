"""Plans one step of a script: the URL, the headers, the cookies and the body of a recorded request.

Each is the recorded text with *holes*, which the script fills with *live* values: those of its own run.
"""

import re

from capsift.content.field import Field
from capsift.content.walk import url_fields
from capsift.model import BodyState
from capsift.provenance.field_places import is_in_body, is_in_url
from capsift.provenance.request_chain import Link
from capsift.provenance.request_kinds import is_write
from capsift.provenance.url_comparison import is_same_url
from capsift.provenance.value_sources import Input, ValueSource
from capsift.wording import quoted

from .body_planner import BodyPlanner, as_raw
from .cookie_planner import CookiePlanner
from .expressions import Expression, ReplyPart
from .field_templates import Piece, Templates
from .header_planner import HeaderPlanner
from .input_expressions import BODY, Holes
from .plan import Assignment, Authentication, Body, Step
from .url_schemes import http_scheme

_REFUSED_IN_URL = re.compile(r"[^\x21-\x7e]")
_LOST_BODY = {
    BodyState.CUT: "the capture damaged its body",
    BodyState.NOT_CAPTURED: "its body was not captured, and is left out",
}


class StepPlanner:
    def __init__(self, link: Link, step: Step, holes: Holes, earlier: list[Link], origin: str) -> None:
        """A link is a recorded request with the sources of its values. `plan` fills in `step` from `link`.

        `earlier` are the links of the steps before. `origin` is the script's base URL, such as `https://example.com`.
        """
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
        step.headers = HeaderPlanner(self._link, step, self._holes, self._templates, self._earlier).headers(is_target)
        live_url = self._live_url()
        step.url = live_url or self._recorded_url()
        # Each note so far is about the URL, a header or the body, which the rehearsal compares with the recording.
        self.is_incomplete = bool(self.notes)
        step.cookies = CookiePlanner(self._link, self._variables, self._templates, self._earlier, self.notes).cookies()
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
        """Return the recorded URL with holes. A URL under the script's base URL is given from its path on."""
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
        redirect = self._link.context.continues
        if redirect and self._holes.is_sent(redirect.index):
            key = (redirect.index, "location")
            return self._holes.assign_after(redirect.index, key, label="next_url", value=ReplyPart("location"))
        form = self._templates.form
        if form is None or not is_write(self._exchange):
            return None
        is_from_page = any(_may_come_from_page(source) for source in self._link.sources_in_url)
        if is_from_page and is_same_url(form.recorded_action, self._exchange.url):
            return form.action()
        return None

    def _body(self) -> Body | None:
        body = BodyPlanner(self._link, self._holes, self._templates, self.notes).body()
        has_digest_header = any(sent.source.basis == "body" for sent in self._link.inputs)
        # The script computes the digest from the variable `BODY`, which all steps share.
        if has_digest_header:
            # Without a body it is emptied, or the script would hash an earlier step's body.
            self._step.before.append(Assignment(BODY.name, as_raw(body) if body else ""))
        if body is None:
            return None
        return self._compressed(Body("raw", BODY) if has_digest_header else body)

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
        for request_input in self._link.inputs:
            field = request_input.field
            if _is_in_cookie(field) or (has_live_url and is_in_url(field)):
                continue
            if request_input.source.basis == "signature":
                self.is_incomplete = True
            note = self._note_on(request_input)
            if note:
                self.notes.append(note)

    def _note_on(self, request_input: Input) -> str:
        """Return what is doubtful about the input, or an empty string."""
        redactor = self._variables.redactor
        source = request_input.source
        place = quoted(redactor.text(request_input.field.where))
        if source.basis == "signature":
            outcome = "is left out" if redactor.would_hide(source.value) else "is sent as recorded"
            return f"{place} is a signature that capsift cannot compute, and {outcome}"
        if source.doubt and source.kind == "constant":
            return f"{quoted(redactor.text(source.value))} in {place} {source.doubt}"
        if source.doubt:
            return f"{place} {source.doubt}"
        if self._templates.is_unused(request_input) and not self._is_in_omitted_body(request_input.field):
            return f"{place} is encoded in a way that cannot be rebuilt, and is sent as captured"
        return ""

    def _is_in_omitted_body(self, field: Field) -> bool:
        return is_in_body(field) and self._step.body is None


def _is_in_cookie(field: Field) -> bool:
    return bool(field.steps) and field.steps[0].kind == "cookie"


def _may_come_from_page(source: ValueSource) -> bool:
    """Return whether a part of a form's URL should be read from the live page: it varies, or is in doubt.

    The id of an object that the script creates varies too, but the script already has it.
    """
    if source.doubt:
        return True
    return source.kind != "constant" and source.created_by is None


def _percent_encoded(text: str) -> str:
    """Escape what no client sends raw: white space, control characters and all outside ASCII."""
    return _REFUSED_IN_URL.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)

"""Plans the headers that a script sets itself for one request. Its client and its cookie jar add the others."""

import re

from capsift.content.walk import header_fields
from capsift.model import Message, Url
from capsift.provenance.request_chain import Link
from capsift.provenance.request_inputs import CACHE_VALIDATORS, is_automatic
from capsift.provenance.url_comparison import is_same_url
from capsift.provenance.value_sources import Input

from .expressions import Expression, ReplyPart
from .field_templates import Templates
from .input_expressions import Holes
from .plan import Step

_KEPT_AUTOMATIC_HEADERS = ("accept", "accept-language", "content-type", "origin", "referer", "user-agent")
# HTTP's token characters. A pseudo-header such as `:path` does not match.
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class HeaderPlanner:
    def __init__(self, link: Link, step: Step, holes: Holes, templates: Templates, earlier: list[Link]) -> None:
        """`step` must already have its authentication and its body. `earlier` are the links before this one."""
        self._link = link
        self._exchange = link.exchange
        self._step = step
        self._holes = holes
        self._variables = holes.variables
        self._templates = templates
        self._earlier = earlier

    def headers(self, is_target: bool) -> list[tuple[Expression, Expression]]:
        """Return the headers' names and values. `is_target` says whether the script is made for this very request."""
        left_out = {sent.field.name for sent in self._link.inputs if self._is_left_out(sent)}
        if self._exchange.method == "GET" and not is_target:
            left_out.update(CACHE_VALIDATORS)  # an earlier step needs the whole reply, and not a 304
        headers: list[tuple[Expression, Expression]] = []
        for name, value in _recorded_headers(self._exchange.request):
            if name not in left_out and self._is_sent_by_the_script(name, value):
                headers.append((self._variables.literal(name), self._header(name, value)))
        return headers

    def _is_left_out(self, request_input: Input) -> bool:
        """Return whether the input is computed by the script's authentication, or is a signature to be hidden."""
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
                follows_a_redirect = self._link.context.continues is not None
                return not follows_a_redirect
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
            return self._live_referer(value) or self._recorded_referer(value)
        if name == "accept" and value.startswith("text/html,"):
            return "text/html,*/*;q=0.8"  # a browser's long list, shortened
        is_multipart = name == "content-type" and "boundary=" in value
        if is_multipart and not self._variables.redactor.without_entropy().would_hide(value):
            return value  # a boundary looks random, but is not a secret
        (field,) = header_fields([(name, value)])
        return self._templates.value(field)

    def _live_referer(self, referer: str) -> Expression | None:
        """Return the live URL of the submitted form's page, if the Referer names that page and its URL has holes."""
        submission = self._link.context.submission
        if submission is None:
            return None
        page_index = submission.source_index
        page = next((link for link in self._earlier if link.exchange.index == page_index), None)
        if page and is_same_url(page.exchange.url, referer) and _has_holes_in_url(page):
            return self._holes.assign_after(
                page_index, key=(page_index, "url"), label="page_url", value=ReplyPart("url")
            )
        return None

    def _recorded_referer(self, referer: str) -> Expression:
        """Return the recorded Referer, cut back to its path or its origin if that is needed to leave a secret out."""
        page = Url.parse(referer)
        origin = f"{page.scheme}://{page.address}"
        for url in (referer, origin + page.path):
            if not self._variables.redactor.would_hide(url):
                return url
        return self._variables.literal(f"{origin}/")


def _recorded_headers(request: Message) -> list[tuple[str, str]]:
    """Return the headers with valid names, in lower case, and any Content-Type that the recorder noted elsewhere."""
    recorded = [(name.lower(), value) for name, value in request.headers if _HEADER_NAME.fullmatch(name)]
    if request.body.data and request.content_type and not request.header("content-type"):
        recorded.append(("content-type", request.content_type))
    return recorded


def _has_holes_in_url(link: Link) -> bool:
    return any(source.kind != "constant" for source in link.sources_in_url)

"""Plans the cookies that a script must put into its jar before a request, since no reply of its own run sets them."""

from capsift.content.cookies import domain_matches, response_cookies, sent_cookies
from capsift.content.field import Field
from capsift.content.walk import header_fields
from capsift.provenance.request_chain import Link
from capsift.provenance.value_sources import Input
from capsift.wording import quoted

from .expressions import Expression, call
from .field_templates import Templates
from .variables import Variables


class CookiePlanner:
    def __init__(
        self, link: Link, variables: Variables, templates: Templates, earlier: list[Link], notes: list[str]
    ) -> None:
        """`earlier` are the links before this one. Caveats about the request are appended to `notes`."""
        self._exchange = link.exchange
        self._variables = variables
        self._templates = templates
        self._earlier = earlier
        self._notes = notes

    def cookies(self) -> list[tuple[str, Expression]]:
        """Return the sent cookies that the script must put into the jar itself."""
        cookies: list[tuple[str, Expression]] = []
        for header in self._exchange.request.all_headers("cookie"):
            for field, (name, raw) in zip(header_fields([("cookie", header)]), sent_cookies(header), strict=True):
                value = self._cookie_value(field, name, raw)
                if value is not None:
                    cookies.append((name, value))
        return cookies

    def _cookie_value(self, field: Field, name: str, raw: str) -> Expression | None:
        """Return the cookie's value, or None if a reply sets the cookie or the script leaves it out.

        `raw` is the value as it was sent, with any percent escapes.
        """
        # The parts of the value that are not constant, each with its source. The source's `basis` is "cookie" if a
        # response set the cookie, and "script" if the page's JavaScript wrote it.
        inputs = self._templates.inputs_in(field)
        is_set_by_server = any(part.source.basis == "cookie" and part.field.steps == field.steps for part in inputs)
        if is_set_by_server and self._is_in_the_jar(name):
            return None
        if not self._variables.is_safe(name):  # its name holds a secret
            return None
        if any(part.source.basis == "script" for part in inputs):
            self._notes.append(f"the cookie {quoted(name)} is written by the app's script, and is left out")
            return None
        is_constant = not inputs
        if is_constant or is_set_by_server:
            return self._recorded_value(name, raw, inputs)
        made_by_client = self._templates.value(field)
        was_escaped = bool(field.via)
        return call("quote", made_by_client, "") if was_escaped else made_by_client

    def _recorded_value(self, name: str, raw: str, inputs: list[Input]) -> Expression | None:
        """Return the value of a cookie that is a constant, or was set by a request that the script does not send.

        A secret becomes a parameter if its source names a request that must be sent first, and is otherwise left out.
        """
        if not self._variables.redactor.would_hide(raw, name=name):
            return raw
        needs_earlier_request = any(part.source.needs for part in inputs)
        if needs_earlier_request:
            return self._variables.required(raw, name, "required; no step sets this cookie")
        return None

    def _is_in_the_jar(self, name: str) -> bool:
        """Return whether the response to an earlier link sets this cookie for the request's host."""
        host = self._exchange.target.host
        for link in self._earlier:
            for cookie in response_cookies(link.exchange.response):
                if cookie.name == name and domain_matches(host, cookie.domain(link.exchange.target)):
                    return True
        return False

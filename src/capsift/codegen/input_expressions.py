"""Gives each input of a request the expression that a script computes it by, such as a lookup in an earlier reply.

A *hole* is the input's place in the recorded request. A *live* value is one of the script's own run.
`submitted_form_expressions` gives the inputs that a script reads from a form.
"""

import re

from capsift.content.cookies import response_cookies
from capsift.provenance.request_chain import Chain, Link
from capsift.provenance.value_sources import ValueSource
from capsift.wording import quoted

from .expressions import Cookie, Expression, Variable, call, joined
from .plan import Assignment, Step
from .reply_lookups import CannotDerive, Extractor
from .variables import Variables

BODY = Variable("request_body")
"""Holds the body of the step's request, if a header is computed from that."""

_CHARACTER_CLASSES = ("0-9a-f", "0-9A-F", "0-9a-z", "0-9A-Z", "0-9A-Za-z")
# The fixed start of a random id: `req_` in `req_8f3a91c2`.
_PREFIX = re.compile(r"[a-z]{1,10}[_-](?=.{8})")


class Holes:
    """Finds the expression that fills each hole, and adds the assignments that it needs to the steps."""

    def __init__(self, chain: Chain, variables: Variables, steps: dict[int, Step], caveats: list[str]) -> None:
        """`steps` are those planned so far, by index. Caveats are appended to `caveats`."""
        self.history = chain.history
        self.variables = variables
        self._steps = steps
        self._caveats = caveats
        self.taken_as_recorded: set[str] = set()
        """The variables that the rehearsal cannot compute, and takes as they were recorded."""

    def is_sent(self, index: int) -> bool:
        """Return whether that request is one of the steps so far."""
        return index in self._steps

    def expression(self, source: ValueSource, link: Link) -> Expression:
        """Return an expression that gives, as text, a value which the link's request sends."""
        if source.kind == "constant":
            return self.variables.literal(source.value)
        if source.kind == "response":
            return with_line_breaks_of(source.value, self._from_response(source))
        if source.kind == "user" or source.kind == "unknown":
            return self._from_user(source)
        is_digest = source.hashed is not None or source.basis == "body"
        if is_digest:
            algorithm, encoding = source.recipe.split("-")
            hashed = self.expression(source.hashed, link) if source.hashed else BODY
            return call("digest", hashed, algorithm, encoding)
        return self._generated(source, self._steps[link.exchange.index])

    def _from_user(self, source: ValueSource) -> Expression:
        """Return the parameter for a value that the user gives. It is required if the value is secret or unknown."""
        variables = self.variables
        if source.kind == "unknown":
            return variables.required(
                source.value, source.name, "required; the capture does not show where it came from"
            )
        if not variables.redactor.would_hide(source.value):
            variable = variables.optional(source.value, source.name)
            if source.basis == "typed":
                variables.typed[source.value] = variable
            return variable
        if variables.redactor.would_hide(source.value, name=source.name):
            return variables.required(source.value, source.name)
        # Under its own name the value is no secret: it only equals one, as the user `admin` equals the password
        # `admin`. The key keeps the two from sharing a parameter.
        return variables.required(source.value, source.name, key=(source.name, source.value))

    def _generated(self, source: ValueSource, step: Step) -> Variable:
        """Return the variable for a random value or a time, which is made before the first step that sends it."""
        is_time = source.recipe not in ("uuid", "random")  # the other recipes are epoch, http-date and date layouts
        # A time that has no field of its own, such as one inside a value, is also named "time".
        is_named_time = source.name == "time"
        is_unnamed_time = is_time and not source.name.strip("_")  # as in `?_=1767225600`
        label = "now" if is_named_time or is_unnamed_time else source.name
        is_read_in_each_step = is_time and is_named_time
        return self._assign_fresh(step, source, label, is_reused=not is_read_in_each_step)

    def _assign_fresh(self, step: Step, source: ValueSource, label: str, *, is_reused: bool) -> Variable:
        """Return a variable with a new value of the source's form. With `is_reused`, later steps share it."""
        key = (source.value, None if is_reused else step.index)
        variable = self.variables.get(key)
        if variable is None:
            variable = self.variables.declare(key, label, source.value)
            step.before.append(Assignment(variable.name, _fresh_value(source)))
            self.taken_as_recorded.add(variable.name)
        return variable

    def _from_response(self, source: ValueSource) -> Expression:
        """Return the cookie or the variable that holds a value from a reply, or a parameter if none can."""
        assert source.producer
        place = source.producer.field
        if source.basis == "cookie" and all(index in self._steps for index in source.needs):
            return self._from_jar(place.name, source.value, source.producer.index)

        index = source.producer.index
        key = (source.value, index)
        # The value may already be a parameter of the script. The key of a parameter is the value alone.
        known = self.variables.get(key) or self.variables.get(source.value)
        if known:
            return known
        where = f"{quoted(self.variables.redactor.text(source.producer.where))} of response {index}"
        if index not in self._steps:
            return self._underived(source, index, f"from {where}: that request is not sent")
        try:
            lookup = Extractor(self.history, self.variables, self.history.whole(index), source).lookup(place)
        except CannotDerive as reason:
            return self._underived(source, index, f"from {where}: {reason}")
        variable = self.assign_after(index, key, source.name, lookup.expression, source.value)
        if lookup.is_by_position:
            self._caveats.append(f"{variable.name} is taken from {where} by its position, which may change.")
        return variable

    def _from_jar(self, name: str, value: str, setter_index: int) -> Expression:
        """Return the cookie's live value, unescaped if the recorded one had escapes or a live one may have some."""
        headers = self.history.whole(setter_index).response.all_headers("set-cookie")
        is_escaped = not any(f"={value}" in header for header in headers)  # `value` itself is already unescaped
        # If the recorded value is base64, a live one may have a `+`, `/` or `=` that the server escapes.
        # `eyJ` is how JSON starts in base64.
        is_base64 = value.endswith("=") or value.startswith("eyJ")
        cookie = Cookie(name, is_ambiguous=self._is_set_in_several_scopes(name))
        if is_escaped or is_base64:
            return call("unquote", cookie)
        return cookie

    def _is_set_in_several_scopes(self, cookie_name: str) -> bool:
        scopes = set()
        for index in self._steps:
            exchange = self.history.whole(index)
            cookies = [cookie for cookie in response_cookies(exchange.response) if cookie.name == cookie_name]
            scopes |= {cookie.scope(exchange.target) for cookie in cookies}
        return len(scopes) > 1

    def _underived(self, source: ValueSource, index: int, explanation: str) -> Variable:
        """Return a parameter for a value that a script cannot take from its response, and add a caveat."""
        if self.variables.redactor.would_hide(source.value) or index in self._steps:
            variable = self.variables.required(source.value, source.name, f"required; see response {index}")
        else:
            variable = self.variables.optional(source.value, source.name)
        self._caveats.append(f"Could not derive {variable.name} {explanation}.")
        return variable

    def assign_after(self, index: int, key: object, label: str, value: Expression, recorded: object = None) -> Variable:
        """Return a variable that is assigned `value` when the reply to that request has arrived.

        Calls with the same `key` share the variable. It is named after `label`. `recorded` is its value in the capture.
        """
        variable = self.variables.get(key)
        if variable is None:
            variable = self.variables.declare(key, label, recorded)
            self._steps[index].after.append(Assignment(variable.name, value))
        return variable


def _fresh_value(source: ValueSource) -> Expression:
    """Return an expression for a new value of the recorded one's form."""
    value = source.value
    match source.recipe:
        case "uuid":
            return call("new_uuid")
        case "epoch":
            return call("epoch", len(value))
        case "http-date":
            return call("http_date")
        case "random":
            prefix = _PREFIX.match(value)
            kept = prefix[0] if prefix else ""
            rest = value.removeprefix(kept)
            return joined([kept, call("random_text", len(rest), _character_class_of(rest))])
    return call("utc_time", source.recipe)


def _character_class_of(text: str) -> str:
    """Return the narrowest class that has all of the text's characters, or else the widest."""
    for letters in _CHARACTER_CLASSES:
        if re.fullmatch(f"[{letters}]+", text):
            return letters
    return _CHARACTER_CLASSES[-1]


def with_line_breaks_of(recorded: str, value: Expression) -> Expression:
    """Return the value with CRLF for its line breaks, if the recorded one has those."""
    if "\r\n" in recorded:
        return call("with_crlf", value)
    return value

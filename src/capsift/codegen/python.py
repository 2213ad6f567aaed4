"""Writes a chain of requests as a Python program that needs only the standard library."""

import textwrap

from capsift.content.field import Step
from capsift.model import BodyState, Exchange
from capsift.provenance.dependencies import Chain, Link
from capsift.provenance.value_sources import ValueSource
from capsift.redaction.redactor import Redactor
from capsift.wording import quoted, visible

from .escapes import with_python_escapes
from .extractors import CannotDerive, extractor_for
from .request_expressions import RequestExpressions
from .runtime_parts import runtime_parts_for
from .script import Script
from .variables import Variables

_INDENT = "    "
_LONGEST_CALL = 109
_LONGEST_DICT = 89
_LOST_BODY = {
    BodyState.CUT: "the capture damaged its body",
    BodyState.NOT_CAPTURED: "its body was not captured, and is left out",
}
_USAGE = """\
Sends the requests that lead to request {index} of a capture, taking fresh values from each response.

To send elsewhere and keep the Host header:  HOSTS=api.example.com=http://127.0.0.1:8080,*=http://127.0.0.1:9090
To trust another certificate authority:      SSL_CERT_FILE=ca.pem"""
_ENTRY_POINT = 'if __name__ == "__main__":\n    main()\n'


def python_script(chain: Chain, redactor: Redactor) -> Script:
    return _PythonWriter(chain, redactor).script()


class _PythonWriter:
    def __init__(self, chain: Chain, redactor: Redactor) -> None:
        self._chain = chain
        self._redactor = redactor
        self._variables = Variables(redactor)
        self._caveats = list(chain.notes)
        self._shared_headers = {"accept": repr("*/*")}
        user_agent = chain.last.exchange.request.header("user-agent")
        if user_agent:
            self._shared_headers["user-agent"] = self._variables.literal(user_agent)

    def script(self) -> Script:
        # Writing `main` is what collects the variables and the caveats, which the header lists.
        main = self._main()
        runtime = runtime_parts_for(main)
        top = self._header() + "\n\n" + "\n".join(runtime.imports)
        text = "\n\n\n".join([top, main, *runtime.definitions, _ENTRY_POINT])
        requests = [link.exchange.index for link in self._chain.links]
        caveats = [visible(caveat) for caveat in self._caveats]
        # Outside the comments, which are ASCII, captured text stands only in string literals.
        return Script(with_python_escapes(text), "python", requests, self._variables.environment, caveats)

    def _header(self) -> str:
        usage = _USAGE.format(index=self._chain.last.exchange.index)
        if self._variables.environment:
            usage += "\n\nEnvironment:"
            for name, purpose in self._variables.environment.items():
                usage += f"\n  {name}: {purpose}"
        lines = ["#!/usr/bin/env python3", f'"""{usage}', '"""']
        for caveat in self._caveats:
            on_one_line = ascii(caveat)[1:-1]  # a captured line break must not end the comment
            lines.append(f"# Caveat: {on_one_line}")
        return "\n".join(lines)

    def _main(self) -> str:
        steps = [f"HEADERS.update({_dict_on_lines(self._dict_items(self._shared_headers))})"]
        for link in self._chain.links:
            steps += ["", f"# Request {link.exchange.index}", self._send_statement(link)]
            steps += self._extraction_statements(link)
        body = "\n".join([*self._variables.setup, *steps, "print_utf8(reply.text)"])
        return "def main() -> None:\n" + textwrap.indent(body, _INDENT)

    def _dict_items(self, headers: dict[str, str]) -> list[str]:
        """Return the source code of a dictionary's items. Names are checked for secrets as well as values."""
        return [f"{self._variables.literal(name)}: {value}" for name, value in headers.items()]

    def _send_statement(self, link: Link) -> str:
        exchange = link.exchange
        expressions = RequestExpressions(link, self._variables)
        # Variables are defined in the order in which these three first use them.
        all_headers = expressions.headers()
        body = expressions.body()
        url = expressions.url()
        self._add_caveats(exchange, expressions.notes)

        method = self._variables.literal(exchange.method)
        arguments = [f"{method}, {url}, {_expected_status(exchange)}"]
        headers = {name: value for name, value in all_headers.items() if self._shared_headers.get(name) != value}
        if headers:
            arguments.append(f"headers={_dict_display(self._dict_items(headers))}")
        if body:
            arguments.append(f"body={body}")

        on_one_line = f"reply = send({', '.join(arguments)})"
        if len(on_one_line) <= _LONGEST_CALL and "\n" not in on_one_line:
            return on_one_line
        lines = [textwrap.indent(f"{argument},", _INDENT) for argument in arguments]
        return "\n".join(["reply = send(", *lines, ")"])

    def _add_caveats(self, exchange: Exchange, notes: list[str]) -> None:
        notes = list(dict.fromkeys(notes))
        if exchange.request.body.state in _LOST_BODY:
            notes.append(_LOST_BODY[exchange.request.body.state])
        if exchange.status == 101:
            notes.append("it opens a WebSocket, which this program does not speak")
        self._caveats += [f"Request {exchange.index}: {note}." for note in notes]

    def _extraction_statements(self, link: Link) -> list[str]:
        """Return the statements that take from this response what later requests need."""
        index = link.exchange.index
        statements = []
        for source in self._sources_in(link):
            if self._variables.name_for(source.value) or not source.producer:
                continue
            try:
                extractor = extractor_for(link.exchange, source.producer.field, source.value, self._redactor)
            except CannotDerive as reason:
                name = self._variables.from_user(source.value, source.name, f"required; see response {index}")
                place = quoted(self._redactor.text(source.producer.where))
                self._caveats.append(f"Could not derive {name} from {place} of response {index}: {reason}.")
            else:
                name = self._variables.declare(source.value, source.name, is_number=extractor.gives_number)
                statements.append(f"{name} = {extractor.expression}")
        return statements

    def _sources_in(self, producing_link: Link) -> list[ValueSource]:
        """Return the sources in this response, apart from the cookies that the program's jar carries."""
        sources = []
        for link in self._chain.links:
            for request_input in link.inputs:
                source = request_input.source.root
                if not source.producer or source.producer.index != producing_link.exchange.index:
                    continue
                field = request_input.field
                is_in_jar = field.kind == "cookie" and source.producer.where == str(Step("set-cookie", field.name))
                if not is_in_jar:
                    sources.append(source)
        return sources


def _expected_status(exchange: Exchange) -> int:
    """Return the status that the program insists on, or 0 for any.

    A conditional request may fairly get either answer, and a failure is what the user wants to change.
    """
    if not exchange.status or exchange.status >= 400 or exchange.status == 304:
        return 0
    return exchange.status


def _dict_display(items: list[str]) -> str:
    on_one_line = "{" + ", ".join(items) + "}"
    if len(on_one_line) <= _LONGEST_DICT:
        return on_one_line
    return _dict_on_lines(items)


def _dict_on_lines(items: list[str]) -> str:
    lines = [f"{_INDENT}{item}," for item in items]
    return "\n".join(["{", *lines, "}"])

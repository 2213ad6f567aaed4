"""From one request back to all that it needs, and on to a script."""

from typing import Literal

from capsift import outputs, paths
from capsift.codegen.curl import curl_command
from capsift.codegen.python import python_script
from capsift.errors import InvalidParameter
from capsift.exports import mermaid
from capsift.provenance.dependencies import Chain, Input
from capsift.redaction.data import redact_data
from capsift.redaction.marks import OwnText, non_empty
from capsift.redaction.redactor import Redactor
from capsift.replies.context import MAX_REPLY_CHARS
from capsift.replies.envelope import to_json
from capsift.replies.paging import page
from capsift.replies.text import request_line

from .framework.call import Call
from .framework.definition import Reply, tool

_NOTES = {
    "user": "the user supplies this",
    "unknown": "an earlier response that was not captured may have set this",
}


@tool("provenance")
def trace_request(call: Call, capture: str, index: int, limit: int | None = None, offset: int = 0) -> Reply:
    """Say what a request needs: where each input came from, and the shortest chain of requests that leads to it,
    also as a Mermaid graph."""
    chain = Chain(call.open_source(capture), index)
    call.workspace.notes += chain.notes
    inputs = [given for given in chain.last.inputs if given.source.kind != "constant" or given.field.kind != "path"]
    inputs.sort(key=lambda given: given.source.kind == "constant")
    first_uses: dict[str, Reply] = {}
    for link in chain.links:
        for given in link.inputs:
            if given.source.kind in _NOTES:
                first_uses.setdefault(given.source.value, {"index": link.exchange.index, "where": given.field.where})
    return {
        "request": redact_data(request_line(chain.last.exchange), call.redactor),
        "inputs": page(inputs, limit, offset, lambda given: _input(given, call.redactor)),
        "chain": [
            non_empty(
                index=link.exchange.index,
                request=redact_data(request_line(link.exchange), call.redactor),
                needs=link.needs,
            )
            for link in chain.links
        ],
        "user_supplies": list(first_uses.values()),
        "mermaid": OwnText(
            mermaid.graph(
                chain.links, lambda exchange: redact_data(request_line(exchange), call.redactor), call.redactor
            )
        ),
    }


def _input(given: Input, redactor: Redactor) -> Reply:
    source, made = given.source, given.source.produced_by
    via = [*(made.via if made else ()), *([source.recipe.lower()] if source.of else ())]
    return non_empty(
        where=given.field.where,
        value=redact_data(source.value, redactor, 100),
        source="response" if made else (source.of or source).kind,
        **{"from": made and {"index": made.index, "where": made.field.where}},
        via=via,
        note=_NOTES.get((source.of or source).kind),
    )


@tool("provenance", writes=True, shows_traffic=False)
def generate_script(
    call: Call,
    capture: str,
    index: int,
    language: Literal["python", "curl"] = "python",
    path: str = "",
    overwrite: bool = False,
) -> Reply:
    """Turn a request and its chain into a Python program that fetches fresh values, or the one request into a curl
    command. It holds no secret and is not run.

    path: Write it here instead of in the reply
    """
    target = paths.writable(call.settings, path, overwrite) if path else None
    opened = call.open_source(capture)
    exchange = opened.store.get(index)
    if exchange.method in ("", "CONNECT") or not exchange.target.host:
        raise InvalidParameter(f"Request {index} is a tunnel or has no HTTP address. Choose another.")
    chain = Chain(opened, index) if language == "python" else None
    script = python_script(chain, call.redactor) if chain else curl_command(exchange, call.redactor)
    reply = {
        "requests": [link.exchange.index for link in chain.links] if chain else [index],
        "environment": script.environment,
        "caveats": script.caveats,
        **non_empty(to_send_elsewhere=chain and "set HOSTS=*=http://127.0.0.1:8080, or HOST=URL pairs with commas"),
    }
    if target:
        with outputs.writing(call.settings, target, overwrite) as draft:
            draft.write_bytes(script.text.encode())
        return {"path": target, **reply}
    if len(to_json(script.text)) > MAX_REPLY_CHARS - 4000:
        raise InvalidParameter("The script is too long for a reply. Give a path to write it to.")
    return {**reply, "script": OwnText(script.text)}

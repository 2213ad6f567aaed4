"""From one request back to all that it needs, and on to a script."""

from typing import Literal

from capsift import outputs, paths
from capsift.errors import InvalidParameter
from capsift.exports import mermaid
from capsift.exports.script.curl import curl_command
from capsift.exports.script.python import python_script
from capsift.masking.masker import Masker, Verbatim
from capsift.provenance.dependencies import Chain, Input

from .kit.call import MAX_REPLY_CHARS, Call
from .kit.definition import Reply, tool
from .kit.replies import masked, page, present, request_line, to_json

_NOTES = {
    "user": "the user supplies this",
    "unknown": "an earlier response that was not captured may have set this",
}


@tool("provenance")
def trace_request(call: Call, capture: str, index: int, limit: int | None = None, offset: int = 0) -> Reply:
    """Say what a request needs: where each input came from, and the shortest chain of requests that leads to it,
    also as a Mermaid graph."""
    chain = Chain(call.open(capture), index)
    call.coverage += chain.notes
    inputs = [given for given in chain.last.inputs if given.source.kind != "constant" or given.field.kind != "path"]
    inputs.sort(key=lambda given: given.source.kind == "constant")
    first_uses: dict[str, Reply] = {}
    for link in chain.links:
        for given in link.inputs:
            if given.source.kind in _NOTES:
                first_uses.setdefault(given.source.value, {"index": link.exchange.index, "where": given.field.where})
    return {
        "request": request_line(chain.last.exchange, call.masker),
        "inputs": page(inputs, limit, offset, lambda given: _input(given, call.masker)),
        "chain": [
            present(index=link.exchange.index, request=request_line(link.exchange, call.masker), needs=link.needs)
            for link in chain.links
        ],
        "user_supplies": list(first_uses.values()),
        "mermaid": Verbatim(
            mermaid.graph(chain.links, lambda exchange: request_line(exchange, call.masker), call.masker)
        ),
    }


def _input(given: Input, masker: Masker) -> Reply:
    source, made = given.source, given.source.produced_by
    via = [*(made.via if made else ()), *([source.recipe.lower()] if source.of else ())]
    return present(
        where=given.field.where,
        value=masked(source.value, masker, 100),
        source="response" if made else (source.of or source).kind,
        **{"from": made and {"index": made.exchange, "where": made.field.where}},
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
    opened = call.open(capture)
    exchange = opened.store.get(index)
    if exchange.method in ("", "CONNECT") or not exchange.target.host:
        raise InvalidParameter(f"Request {index} is a tunnel or has no HTTP address. Choose another.")
    chain = Chain(opened, index) if language == "python" else None
    script = python_script(chain, call.masker) if chain else curl_command(exchange, call.masker)
    reply = {
        "requests": [link.exchange.index for link in chain.links] if chain else [index],
        "environment": script.environment,
        "caveats": script.caveats,
        **present(to_send_elsewhere=chain and "set HOSTS=*=http://127.0.0.1:8080, or HOST=URL pairs with commas"),
    }
    if target:
        with outputs.writing(call.settings, target, overwrite) as draft:
            draft.write_bytes(script.text.encode())
        return {"path": target, **reply}
    if len(to_json(script.text)) > MAX_REPLY_CHARS - 4000:
        raise InvalidParameter("The script is too long for a reply. Give a path to write it to.")
    return {**reply, "script": Verbatim(script.text)}

"""From one request back to all that it needs, and on to a script."""

from typing import Literal

from capsift.redaction.marks import Record
from capsift.replies import chains

from .framework.call import Call
from .framework.definition import tool


@tool("provenance")
def trace_request(call: Call, capture: str, index: int, limit: int | None = None, offset: int = 0) -> Record:
    """Say what a request needs: where each input came from, and the shortest chain of requests that leads to it,
    also as a Mermaid graph."""
    chain = call.open(capture).trace_request(index)
    return chains.trace_request(call, chain, limit=limit, offset=offset)


@tool("provenance", writes=True, shows_traffic=False)
def generate_script(
    call: Call,
    capture: str,
    index: int,
    language: Literal["python", "curl"] = "python",
    path: str = "",
    overwrite: bool = False,
) -> Record:
    """Turn a request and its chain into a Python program that fetches fresh values, or the one request into a curl
    command. It holds no secret and is not run.

    path: Write it here instead of in the reply
    """
    script = call.open(capture).generate_script(index, language, path, overwrite)
    return chains.generate_script(call, script)

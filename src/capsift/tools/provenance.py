"""Where values, cookies and a request's inputs come from, and scripts that follow them."""

from capsift import replies
from capsift.codegen.script import Language
from capsift.redaction.reply_types import Record

from .framework.call_context import Call
from .framework.definition import tool


@tool("provenance")
def trace_request(
    call: Call,
    capture: str,
    index: int,
    limit: int | None = None,
    offset: int = 0,
    other: str = "",
    include: list[int] | None = None,
    exclude: list[int] | None = None,
) -> Record:
    """Say what a request needs: where each input came from, and the chain of requests to it, also in Mermaid.

    other: A second recording, to settle what changes
    include: Requests to add to the chain, as from left_out
    """
    chain = call.open(capture).trace_request(index, other, include or (), exclude or ())
    return replies.trace_request(call, chain, limit=limit, offset=offset)


@tool("provenance", writes=True, shows_traffic=False)
def generate_script(
    call: Call,
    capture: str,
    index: int,
    language: Language = "python",
    path: str = "",
    overwrite: bool = False,
    other: str = "",
    include: list[int] | None = None,
    exclude: list[int] | None = None,
) -> Record:
    """Turn a request and its chain into a script that fetches fresh values, or the one request into a curl command.
    It holds no secret and is not run. Tell the user its caveats.

    path: Write it here instead
    other: With include and exclude, as in trace_request
    """
    script = call.open(capture).generate_script(index, language, path, overwrite, other, include or (), exclude or ())
    return replies.generate_script(call, script)


@tool("provenance")
def trace_value(
    call: Call,
    capture: str,
    value: str = "",
    header: str = "",
    index: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Say where a token or any value came from and went, through escapes, base64, JWT claims and hashes.
    Tells server-issued from client-made. Give value (or its masked id) or header.

    header: Trace this header's value; or cookie:NAME
    index: Take the header from this request
    """
    traced = call.open(capture).trace_value(value, header, index)
    return replies.trace_value(call, traced, limit=limit, offset=offset)


@tool("provenance")
def cookie_map(
    call: Call, capture: str, name: str = "", host: str = "", limit: int | None = None, offset: int = 0
) -> Record:
    """The life of each cookie: who set, rotated, expired or deleted it, its attributes, and where it was sent."""
    cookies = call.open(capture).cookie_map(name, host)
    return replies.cookie_map(call, cookies, name=name, limit=limit, offset=offset)


@tool("provenance")
def token_map(call: Call, capture: str, all_tokens: bool = False, limit: int | None = None, offset: int = 0) -> Record:
    """List the secrets that requests carry, each with its origin and uses, and a JWT's claims and expiry.

    all_tokens: Also those issued and never sent
    """
    tokens = call.open(capture).token_map(all_tokens)
    return replies.token_map(call, tokens, limit=limit, offset=offset)

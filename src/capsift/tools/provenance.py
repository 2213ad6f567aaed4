"""Where values, cookies and tokens come from."""

from capsift.redaction.marks import Record
from capsift.replies import provenance

from .framework.call import Call
from .framework.definition import tool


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
    """Say where a token or any value came from and where it went, through escapes, base64, JWT claims and hashes.
    Tells server-issued from client-made. Give value (or its masked id) or header.

    header: Trace this header's value; or cookie:NAME
    index: Take the header from this request
    """
    traced = call.open(capture).trace_value(value, header, index)
    return provenance.trace_value(call, traced, limit=limit, offset=offset)


@tool("provenance")
def cookie_map(
    call: Call, capture: str, name: str = "", host: str = "", limit: int | None = None, offset: int = 0
) -> Record:
    """The life of each cookie: who set, rotated, expired or deleted it, its attributes, and where it was sent."""
    cookies = call.open(capture).cookie_map(name, host)
    return provenance.cookie_map(call, cookies, name=name, limit=limit, offset=offset)


@tool("provenance")
def token_map(call: Call, capture: str, all_tokens: bool = False, limit: int | None = None, offset: int = 0) -> Record:
    """List the secrets that requests carry, each with its origin and uses, and a JWT's claims and expiry.

    all_tokens: Also those issued and never sent
    """
    tokens = call.open(capture).token_map(all_tokens)
    return provenance.token_map(call, tokens, limit=limit, offset=offset)

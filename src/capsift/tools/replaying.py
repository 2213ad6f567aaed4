"""Sending a captured request again."""

from typing import Any

from capsift.library.replay import replayable_exchange
from capsift.redaction.marks import Record
from capsift.replies import replay as replay_replies

from .framework.call import Call
from .framework.definition import tool


@tool("live", destroys=True, sends=True)
def replay_request(
    call: Call,
    capture: str,
    index: int,
    confirm: bool = False,
    allow_mutating: bool = False,
    query_overrides: dict[str, Any] | None = None,
    header_overrides: dict[str, Any] | None = None,
    json_overrides: dict[str, Any] | None = None,
    body_text: str | None = None,
    use_proxy: bool = False,
    follow_redirects: bool = False,
    max_body_bytes: int | None = None,
) -> Record:
    """Send a captured request again, to its own host only, and compare the response. Each override is a JSON object
    of names and values or masked ids; null removes.

    allow_mutating: Needed beyond GET, HEAD, OPTIONS
    json_overrides: Keys like items[0].id
    """
    opened = call.open(capture)
    server = replayable_exchange(opened, index).target
    call.require(confirm, f"This sends request {index}, with its credentials, to the real {server.address}.")
    result = opened.replay_request(
        index,
        allow_mutating=allow_mutating,
        query_overrides=query_overrides,
        header_overrides=header_overrides,
        json_overrides=json_overrides,
        body_text=body_text,
        use_proxy=use_proxy,
        follow_redirects=follow_redirects,
    )
    return replay_replies.replay_request(call, result, max_body_bytes=max_body_bytes)

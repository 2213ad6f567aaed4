"""Sending a captured request again."""

from functools import partial
from typing import Any

from capsift.checks.diff.fields import differences
from capsift.content import rpc
from capsift.content.field import Content
from capsift.content.walk import roots
from capsift.errors import ConfirmationRequired, InvalidParameter, PermissionDenied
from capsift.model import SIDES, Exchange, Url
from capsift.net.replay import replay
from capsift.net.replay_overrides import Overrides, changed_request
from capsift.net.sender import Sender
from capsift.provenance import tokens
from capsift.provenance.cookies import scopes_of_sent_cookies
from capsift.proxy.backends import proxy_for
from capsift.redaction.collector import secret_fields
from capsift.redaction.data import redact_data
from capsift.redaction.marks import Document, non_empty
from capsift.redaction.redactor import HANDLE
from capsift.replies.bodies import body_view
from capsift.sources.source import Source
from capsift.store.resources import SAFE_METHODS

from .framework.call import Call
from .framework.definition import Reply, tool

_SHOWN_DIFFERENCES = 12
_SHOWN_ERRORS = 5
_OUTSIDE_THE_BODY = ("status", "header:", "set-cookie:", "trailer:")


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
) -> Reply:
    """Send a captured request again, to its own host only, and compare the response. Each override is a JSON object
    of names and values or masked ids; null removes.

    allow_mutating: Needed beyond GET, HEAD, OPTIONS
    json_overrides: Keys like items[0].id
    """
    opened = call.open_source(capture)
    captured = opened.store.get(index)
    url = captured.target
    has_address = url.scheme in ("http", "https") and url.host
    if not has_address or captured.method in ("", "CONNECT") or captured.status == 101:
        raise InvalidParameter(f"Request {index} is a tunnel or a WebSocket, or has no HTTP address. Choose another.")
    call.require(confirm, f"This sends request {index}, with its credentials, to the real {url.address}.")
    resolved = partial(_with_secrets, call=call, capture=opened, url=url)
    overrides = Overrides(
        query=resolved(query_overrides or {}),
        headers=resolved(header_overrides or {}),
        json=resolved(json_overrides or {}),
        body=resolved(body_text),
    )
    request = changed_request(captured, overrides)
    methods = {request.method, *request.request.all_headers("x-http-method-override")}
    if not methods <= set(SAFE_METHODS) and not allow_mutating:
        raise ConfirmationRequired(
            "This request may change data on the server. Call again with allow_mutating=true too."
        )
    if overrides.names_a_host:
        call.note("The Host override was ignored: a replay goes to the captured host.")
    sender = Sender(call.settings, public_only=opened.entry.is_download)
    if use_proxy:
        sender.proxy_url, sender.proxy_ca = proxy_for(call.settings).route()
    cookie_scopes = scopes_of_sent_cookies(opened.store, captured) if follow_redirects else {}
    hops = replay(request, sender, follow_redirects, cookie_scopes)
    for hop in hops:
        call.redactor.know(f.value for side in SIDES for f in secret_fields(roots(hop, side), side, call.settings))
    if follow_redirects and hops[-1].response.header("location") and (hops[-1].status or 0) // 100 == 3:
        call.note("The last redirect leads to another server and was not followed.")
    return _reply(call, captured, hops, min(max_body_bytes or call.room // 2, call.room // 2))


def _with_secrets(value: Any, call: Call, capture: Source, url: Url) -> Any:
    """With masked ids resolved, each only if the capture shows this server receiving or issuing that secret."""
    if isinstance(value, dict):
        return {key: _with_secrets(item, call, capture, url) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_secrets(item, call, capture, url) for item in value]
    if not isinstance(value, str):
        return value
    for handle in HANDLE.finditer(value):
        if not tokens.is_known_to(capture, call.workspace.resolve(handle[0]), url):
            raise PermissionDenied(
                f"The capture never shows {url.address} receiving or issuing the secret {handle[1] or handle[2]}, "
                "so it is not sent there."
            )
    return call.workspace.resolve(value)


def _grpc_status(exchange: Exchange) -> str:
    """The code of a failed gRPC call, whose HTTP status is 200 all the same. Otherwise 0, the code of success."""
    for error in rpc.errors(exchange):
        if error.startswith("grpc-status "):
            return error.split(" ")[1]
    return "0"


def _reply(call: Call, captured: Exchange, hops: list[Exchange], room: int) -> Reply:
    last, old_body = hops[-1], captured.response.body
    found, _ = differences(captured, hops[0], ["response"])
    if not old_body.complete:
        found = [difference for difference in found if difference.where.startswith(_OUTSIDE_THE_BODY)]
    trailers = {}
    if last.response.trailers:
        trailers["trailers"] = redact_data(Document(last.response.trailers[:60]), call.redactor, 300)
    return {
        "url": last.url,
        "status": last.status,
        **non_empty(rpc_errors=redact_data(rpc.errors(last)[:_SHOWN_ERRORS], call.redactor, 300)),
        "http_version": last.http_version,
        "duration_ms": round(sum(hop.duration_ms or 0 for hop in hops), 1),
        **non_empty(
            redirects=[{"status": hop.status, "location": hop.response.header("location")} for hop in hops[:-1]]
        ),
        "response": {
            "headers": redact_data(Document(last.response.headers[:60]), call.redactor, 300),
            "body": body_view(call, last.response, Content.of(last.response), room),
            **trailers,
        },
        "compared": {
            "captured_status": captured.status,
            "same_status": hops[0].status == captured.status and _grpc_status(hops[0]) == _grpc_status(captured),
            "same_body": hops[0].response.body.data == old_body.data if old_body.complete else None,
            "differences": [
                redact_data({"where": where, "captured": before, "now": after}, call.redactor, 120)
                for _, where, before, after in found[:_SHOWN_DIFFERENCES]
            ],
            **non_empty(more_differences=max(len(found) - _SHOWN_DIFFERENCES, 0) or None),
        },
    }

"""Driving the proxy, and sending a captured request again."""

from typing import Any

from capsift import replies
from capsift.errors import ConfirmationRequired
from capsift.library.capture import Capture
from capsift.library.live import LiveProxy
from capsift.library.replay import may_change_data, replayable_exchange, request_to_send
from capsift.net.replay_overrides import Overrides
from capsift.proxy.rule_parser import RuleGroups
from capsift.redaction.reply_types import Record

from .framework.call_context import Call
from .framework.definition import tool
from .framework.parameters import SwitchOrText
from .framework.rule_schemas import MapLocalInput, MapRemoteInput, MockInput, RewriteSetInput


@tool("live", shows_traffic=False)
def proxy_status(call: Call, offset: int = 0) -> Record:
    """The proxy's (Charles or embedded) address, CA, switches, rules and a phone's steps, or why it is down."""
    return replies.proxy_status(call, LiveProxy(call.workspace).proxy_status(), offset=offset)


@tool("live", writes=True, sends=True, shows_traffic=False)
def set_recording(
    call: Call, enabled: bool = True, browser: SwitchOrText = False, trust_hosts: list[str] | None = None
) -> Record:
    """Start or stop recording; read the traffic with capture="live". Starts the embedded proxy. Stopping keeps what
    was recorded.

    browser: true, or a URL: open a throw-away browser that uses the proxy
    trust_hosts: Own local HOST[:PORT]s with self-signed TLS
    """
    change = LiveProxy(call.workspace).set_recording(enabled, browser=browser, trust_hosts=trust_hosts or ())
    return replies.set_recording(call, change)


@tool("live", writes=True, shows_traffic=False)
def set_throttling(call: Call, enabled: bool, preset: str = "") -> Record:
    """Slow the proxy's traffic down.

    preset: e.g. 3G, 4G, 56 kbps Modem
    """
    return replies.set_throttling(call, LiveProxy(call.workspace).set_throttling(enabled, preset))


@tool("live", writes=True, shows_traffic=False)
def set_tool(call: Call, tool: str, enabled: bool, confirm: bool = False) -> Record:
    """Switch a proxy tool on or off.

    tool: map-local, map-remote, rewrite, block-list, no-caching, block-cookies; more in proxy_status
    confirm: Needed to enable breakpoints
    """
    proxy = LiveProxy(call.workspace)
    if enabled and proxy.holds_requests(tool):
        call.require(confirm, "Breakpoints hold requests until a person releases them in Charles.")
    return replies.set_tool(call, proxy.set_tool(tool, enabled))


@tool("live", writes=True, shows_traffic=False)
def write_interception_rules(
    call: Call,
    path: str = "",
    map_local: list[MapLocalInput] | None = None,
    map_remote: list[MapRemoteInput] | None = None,
    rewrite_sets: list[RewriteSetInput] | None = None,
    block_list: list[str] | None = None,
    ignore_hosts: list[str] | None = None,
    remove: list[str] | None = None,
    enable_tools: bool = False,
    save_to_charles_config: bool = False,
    config_path: str = "",
    confirm: bool = False,
    overwrite: bool = False,
    mocks: list[MockInput] | None = None,
    passthrough_hosts: list[str] | None = None,
) -> Record:
    """Mock, redirect, rewrite or block traffic. mitmproxy applies rules at once; Charles gets XML to import. A location
    is a URL, or part of one, with * wildcards. Rewrite kinds: request-header, response-header (set
    one), add/modify/remove-header, add/modify/remove-query, host, path, url, body, json, status; match_request or
    match_response picks the side.

    path: XML file to write
    ignore_hosts: Not recorded
    mocks: Never reach the server. capture serves a recording; times: the first N; headers: a JSON object
    passthrough_hosts: TLS left alone
    remove: Rule names or ids, or all
    save_to_charles_config: Needs confirm, and Charles closed
    """
    proxy = LiveProxy(call.workspace)
    groups = RuleGroups(
        map_local=map_local,
        map_remote=map_remote,
        rewrite_sets=rewrite_sets,
        block_list=block_list,
        ignore_hosts=ignore_hosts,
        mocks=mocks,
        passthrough_hosts=passthrough_hosts,
    )
    if save_to_charles_config:
        # Nobody should be asked to confirm rules that will be refused.
        proxy.check_rules(groups, remove, for_charles=True)
        call.require(confirm, "This edits Charles' own config file, after a backup.")
    result = proxy.write_interception_rules(
        path,
        **groups,
        remove=remove,
        enable_tools=enable_tools,
        save_to_charles_config=save_to_charles_config,
        config_path=config_path,
        overwrite=overwrite,
    )
    return replies.write_interception_rules(call, result)


@tool("live", destroys=True, shows_traffic=False)
def clear_session(call: Call, confirm: bool = False) -> Record:
    """Delete all live traffic, in the proxy and the store."""
    call.require(confirm, "This deletes the proxy's session and the stored copy; export_session can save it first.")
    return replies.clear_session(call, LiveProxy(call.workspace).clear_session())


@tool("live", destroys=True, shows_traffic=False)
def quit_proxy(call: Call, confirm: bool = False) -> Record:
    """Shut the proxy down. Its session stays readable as capture="live"."""
    call.require(confirm, "This shuts the proxy down, and clients that use it lose their connection.")
    return replies.quit_proxy(call, LiveProxy(call.workspace).quit_proxy())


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
    method: str = "",
    path: str = "",
) -> Record:
    """Send a captured request again, to its own host only, and compare the response. Overrides are JSON objects of
    values or masked ids; null removes.

    allow_mutating: Needed beyond GET, HEAD, OPTIONS
    json_overrides: Keys like items[0].id
    path: Another on that host, e.g. /api/items?page=2
    """
    opened = call.open(capture)
    if not confirm:
        overrides = Overrides(
            query_overrides or {}, header_overrides or {}, json_overrides or {}, body_text, method, path
        )
        raise ConfirmationRequired(_replay_warning(opened, index, overrides, allow_mutating))
    result = opened.replay_request(
        index,
        allow_mutating=allow_mutating,
        method=method,
        path=path,
        query_overrides=query_overrides,
        header_overrides=header_overrides,
        json_overrides=json_overrides,
        body_text=body_text,
        use_proxy=use_proxy,
        follow_redirects=follow_redirects,
    )
    return replies.replay_request(call, result, max_body_bytes=max_body_bytes)


def _replay_warning(capture: Capture, index: int, overrides: Overrides, allow_mutating: bool) -> str:
    """Say what replaying the request would do, and which arguments the caller must add to consent to it."""
    captured = replayable_exchange(capture, index)
    request = request_to_send(capture, captured, overrides)
    consequence = f"This sends request {index}, with its credentials, to the real {captured.target.address}."
    consents = "confirm=true"
    if may_change_data(request) and not allow_mutating:
        consequence += " It may change data there."
        consents += " and allow_mutating=true"
    return f"{consequence} Call again with {consents} to go ahead."

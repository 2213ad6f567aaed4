"""Driving the proxy."""

from typing import Any

import msgspec

from capsift.errors import InvalidParameter
from capsift.proxy import rule_input
from capsift.proxy.backends import proxy_for
from capsift.proxy.interface import Delivery, ListedRule, plain_name
from capsift.redaction.marks import OwnText
from capsift.replies.paging import page
from capsift.sources.live import source

from .framework.call import Call
from .framework.definition import Reply, tool
from .framework.rule_schemas import MapLocalInput, MapRemoteInput, RewriteSetInput


def _fields(facts: msgspec.Struct) -> Reply:
    """A switch that is off says something, so False stays."""
    return {name: value for name, value in msgspec.structs.asdict(facts).items() if value not in (None, "", [], {})}


def _shown_rule(rule: ListedRule) -> Reply:
    return {"id": OwnText(rule.id), "tool": rule.tool, "rule": rule.summary}


@tool("live", shows_traffic=False)
def proxy_status(call: Call, offset: int = 0) -> Reply:
    """Is the proxy (Charles, or the embedded mitmproxy) reachable, and if not, why? Gives its address, recording,
    throttling and tool switches; for mitmproxy also its CA certificate and rules."""
    proxy = proxy_for(call.settings)
    rules = proxy.rules()
    return {**_fields(proxy.status()), **({} if rules is None else {"rules": page(rules, None, offset, _shown_rule)})}


@tool("live", writes=True, shows_traffic=False)
def set_recording(call: Call, enabled: bool) -> Reply:
    """Start or stop recording; read the traffic with capture="live". Starts the embedded proxy. Stopping keeps what
    was recorded."""
    if not enabled:
        return {"recording": False, "stored_requests": source.stop_recording(call.settings)}
    proxy = proxy_for(call.settings)
    proxy.set_recording(True)
    return {"recording": True, **_fields(proxy.status())}


@tool("live", writes=True, shows_traffic=False)
def set_throttling(call: Call, enabled: bool, preset: str = "") -> Reply:
    """Slow the proxy's traffic down.

    preset: e.g. 3G, 4G, 56 kbps Modem
    """
    preset = proxy_for(call.settings).set_throttling(enabled, preset)
    return {"throttling": enabled, **({"preset": preset} if preset else {})}


@tool("live", writes=True, shows_traffic=False)
def set_tool(call: Call, tool: str, enabled: bool, confirm: bool = False) -> Reply:
    """Switch a proxy tool on or off.

    tool: map-local, map-remote, rewrite, block-list, no-caching, block-cookies; more in proxy_status
    confirm: Needed to enable breakpoints
    """
    if enabled and plain_name(tool) == "breakpoints" and call.settings.proxy == "charles":
        call.require(confirm, "Breakpoints hold requests until a person releases them in Charles.")
    return {"tool": proxy_for(call.settings).set_tool(tool, enabled), "enabled": enabled}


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
) -> Reply:
    """Mock, redirect, rewrite or block traffic. mitmproxy applies rules at once; Charles gets XML to import. A location
    is a URL, or part of one, with * wildcards. Rewrite kinds: request-header, response-header (set
    one), add/modify/remove-header, add/modify/remove-query, host, path, url, body, status; match_request or
    match_response picks the side.

    path: XML file to write
    map_local: {from:location,local_path}
    map_remote: {from:location,to:location}
    rewrite_sets: {name,locations,rules:[{kind,match_header,match_value,new_header,new_value}]}
    ignore_hosts: Not recorded
    remove: Rule ids, or all (mitmproxy)
    save_to_charles_config: Needs confirm, and Charles closed
    """
    groups: dict[str, list[Any] | None] = {
        "map_local": map_local,
        "map_remote": map_remote,
        "rewrite_sets": rewrite_sets,
        "block_list": block_list,
        "ignore_hosts": ignore_hosts,
    }
    rules = rule_input.parse(groups, call.settings, call.workspace.resolve)
    if not rules and not remove:
        raise InvalidParameter(f"No rule was given. Give one of {', '.join(groups)}, or remove.")
    if save_to_charles_config:
        call.require(confirm, "This edits Charles' own config file, after a backup.")
    proxy = proxy_for(call.settings)
    delivery = Delivery(path, overwrite, enable_tools, save_to_charles_config, config_path, tuple(remove or ()))
    reply = _fields(proxy.write_rules(rules, delivery))
    return reply if (listed := proxy.rules()) is None else {**reply, "rules": list(map(_shown_rule, listed))}


@tool("live", destroys=True, shows_traffic=False)
def clear_session(call: Call, confirm: bool = False) -> Reply:
    """Delete all recorded live traffic, in the proxy and in the store."""
    call.require(confirm, "This deletes the proxy's session and the stored copy; export_session can save it first.")
    return {"cleared": True, "stored_requests": source.clear_session(call.settings)}


@tool("live", destroys=True, shows_traffic=False)
def quit_proxy(call: Call, confirm: bool = False) -> Reply:
    """Shut the proxy down. Its session stays readable as capture="live"."""
    call.require(confirm, "This shuts the proxy down, and clients that use it lose their connection.")
    return {"quit": True, "stored_requests": source.quit_proxy(call.settings)}

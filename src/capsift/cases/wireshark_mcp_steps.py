"""Translates the playbook steps of Wireshark-MCP, another MCP server, into calls of capsift's tools.

Its steps name a tool and give no arguments, so each of its tools maps to one fixed call.
"""

from typing import Any

from capsift.errors import InvalidParameter, suggestion

PREFIX = "wireshark_"
_ON_FINDING = ("continue", "stop")


def _call(tool: str, **arguments: Any) -> dict[str, Any]:
    return {"tool": tool, "arguments": arguments}


def _threats(*checks: str) -> dict[str, Any]:
    return _call("detect_threats", checks=list(checks))


def _stats(by: str) -> dict[str, Any]:
    return _call("get_session_stats", by=by)


def _protocol(name: str) -> dict[str, Any]:
    return _call("analyze_protocol", protocol=name)


def _for_each_finding(tool: str, **arguments: Any) -> dict[str, Any]:
    """Return a step that runs for each finding, since Wireshark-MCP's playbooks cannot name a frame or a stream."""
    return {**_call(tool, **arguments), "for_each": ["any"]}


_SERVERS_BY_VOLUME = (
    "SELECT server, any_value(server_name) AS name, count(*) AS connections, sum(bytes) AS bytes FROM connections "
    "GROUP BY 1 ORDER BY bytes DESC"
)
# Each connection (c) with its client's last earlier look-up of the server (d), and with its TLS names (t).
# A connection without such a look-up is left out.
_LOOK_UP_TO_CERTIFICATE = (
    "SELECT strftime(make_timestamp((started * 1e6)::BIGINT), '%Y-%m-%d %H:%M:%S') AS time, first_frame AS frame, "
    "c.client, d.name AS looked_up, c.server, c.server_port, sni, cert_subject FROM connections c "
    "ASOF JOIN (SELECT client, name, time, unnest(answers) AS answer FROM dns) d "
    "ON d.client = c.client AND d.answer = c.server AND d.time <= c.started "
    "LEFT JOIN tls t ON t.transport = c.transport AND t.stream = c.stream ORDER BY started"
)
CALLS = {
    "open_file": _stats("protocol"),
    "get_file_info": _stats("protocol"),
    "quick_analysis": _stats("protocol"),
    "stats_protocol_hierarchy": _stats("protocol"),
    "plot_protocols": _stats("protocol"),
    "list_ips": _stats("endpoint"),
    "stats_endpoints": _stats("endpoint"),
    "geoip_enrich": _stats("endpoint"),
    "geoip_lookup": _stats("endpoint"),
    "stats_conversations": _stats("conversation"),
    "stats_io_graph": _stats("time"),
    "io_stat_filters": _stats("time"),
    "plot_traffic": _stats("time"),
    "stats_expert_info": _stats("expert"),
    "stats_service_response_time": _stats("response_time"),
    "flow_graph": _stats("sequence"),
    "get_packet_list": _call("list_packets"),
    "read_packets": _call("list_packets"),
    "extract_fields": _call("list_packets"),
    "get_packet_details": _for_each_finding("get_packet", frame="$frame"),
    "get_packet_bytes": _for_each_finding("get_packet", frame="$frame", bytes=True),
    "get_packet_context": _for_each_finding("list_packets", around="$frame"),
    "follow_stream": _for_each_finding("follow_stream", protocol="$transport", stream="$stream"),
    "extract_http_requests": _call("list_requests", sort="index"),
    "extract_fingerprints": _call("analyze_protocol", protocol="tls", view="fingerprints"),
    "extract_credentials": _call("extract_credentials"),
    "export_objects": _call("extract_files"),
    "carve_files": _call("extract_files"),
    "scan_file_signatures": _call("extract_files"),
    "yara_scan": _call("extract_files", yara=True),
    "analyze_tcp_health": _call("diagnose"),
    "detect_beaconing": _threats("beacon"),
    "detect_port_scan": _threats("port_scan", "host_sweep"),
    "detect_dns_tunnel": _threats("dns_tunnel"),
    "detect_icmp_tunnel": _threats("icmp_tunnel"),
    "detect_dos_attack": _threats("flood"),
    "detect_arp_spoofing": _threats("arp_spoofing"),
    "detect_exfiltration": _threats("large_upload", "dns_tunnel"),
    "detect_protocol_anomalies": _threats("odd_port"),
    "detect_anomalies": _threats("beacon", "large_upload", "dns_tunnel", "odd_port"),
    "analyze_suspicious_traffic": _threats("cleartext_login", "odd_port"),
    "security_audit": _call("detect_threats"),
    "check_threats": _threats("threat_list"),
    "enrich_metadata": _call("query_sql", sql=_SERVERS_BY_VOLUME),
    "build_evidence_chain": _call("query_sql", sql=_LOOK_UP_TO_CERTIFICATE),
    "analyze_quic": _protocol("quic"),
    "analyze_websocket": _protocol("websocket"),
    "analyze_grpc": _protocol("grpc"),
    "analyze_mqtt": _protocol("mqtt"),
    "analyze_coap": _protocol("coap"),
    "analyze_modbus": _protocol("modbus"),
    "analyze_s7comm": _protocol("s7comm"),
    "analyze_dnp3": _protocol("dnp3"),
    "analyze_zigbee": _protocol("zigbee"),
    "analyze_ble": _protocol("ble"),
    "analyze_wifi": _protocol("wifi"),
    "analyze_wireguard": _protocol("wireguard"),
    "analyze_mqtt_deep": _protocol("mqtt"),
    "extract_dns_queries": _protocol("dns"),
    "extract_tls_handshakes": _protocol("tls"),
    "decrypt_tls": _protocol("tls"),
    "verify_ssl_decryption": _protocol("tls"),
    "extract_smtp_emails": _protocol("smtp"),
    "extract_dhcp_info": _protocol("dhcp"),
    "http_stats": _protocol("http"),
    "rtp_streams": _protocol("rtp"),
    "smb_analysis": _protocol("smb"),
    "kerberos_analysis": _protocol("kerberos"),
    "detect_doh": _protocol("doh"),
}
"""The capsift tool and arguments for each Wireshark-MCP tool, keyed by that tool's name without `PREFIX`."""


def translate_step(step: dict[str, Any]) -> dict[str, Any]:
    """Return the step with its Wireshark-MCP tool replaced by the equivalent capsift call.

    Any other step is returned unchanged. Raises InvalidParameter if the tool has no equivalent.
    """
    tool = step.get("tool")
    if not isinstance(tool, str) or not tool.startswith(PREFIX):
        return step
    call = CALLS.get(tool.removeprefix(PREFIX))
    if not call:
        known = [PREFIX + name for name in CALLS]
        raise InvalidParameter(
            f"{tool[:80]} has no read-only counterpart that needs no argument.{suggestion(tool, known)}"
        )
    translated = call | step  # The step's own keys win, except for its tool.
    translated["tool"] = call["tool"]
    if isinstance(step.get("arguments"), dict):
        translated["arguments"] = call["arguments"] | step["arguments"]
    if step.get("on_finding") not in _ON_FINDING:
        # Wireshark-MCP never read this key, so its files may say anything there.
        translated["on_finding"] = "continue"
    return translated

"""Turns the library's results into replies.

Each tool has a function of the same name here, called its presenter. `envelope` masks what a presenter returns.
"""

from .captures import close_capture, list_capture_files, list_captures, open_capture, reset_store
from .checks import detect_threats, diagnose, diff_captures
from .decoded_values import decode_value
from .exports import export_session
from .extraction import extract_credentials, extract_files
from .live import (
    clear_session,
    proxy_status,
    quit_proxy,
    set_recording,
    set_throttling,
    set_tool,
    write_interception_rules,
)
from .packet_editing import edit_capture
from .packet_recording import capture_packets, list_interfaces
from .packets import follow_stream, get_packet, list_packets
from .protocol_summaries import analyze_protocol
from .provenance import cookie_map, token_map, trace_value
from .replay import replay_request
from .request_chains import generate_script, trace_request
from .request_details import get_request
from .requests import list_endpoints, list_requests
from .search_hits import search_traffic
from .session_stats import get_session_stats
from .sql_queries import query_sql
from .websocket_messages import get_websocket_messages

__all__ = [
    "analyze_protocol",
    "capture_packets",
    "clear_session",
    "close_capture",
    "cookie_map",
    "decode_value",
    "detect_threats",
    "diagnose",
    "diff_captures",
    "edit_capture",
    "export_session",
    "extract_credentials",
    "extract_files",
    "follow_stream",
    "generate_script",
    "get_packet",
    "get_request",
    "get_session_stats",
    "get_websocket_messages",
    "list_capture_files",
    "list_captures",
    "list_endpoints",
    "list_interfaces",
    "list_packets",
    "list_requests",
    "open_capture",
    "proxy_status",
    "query_sql",
    "quit_proxy",
    "replay_request",
    "reset_store",
    "search_traffic",
    "set_recording",
    "set_throttling",
    "set_tool",
    "token_map",
    "trace_request",
    "trace_value",
    "write_interception_rules",
]

"""Summaries of one protocol."""

from typing import Any, Literal

from capsift.errors import InvalidParameter, suggestion
from capsift.packets.index.query_runner import QueryPage
from capsift.packets.protocols import PROTOCOLS
from capsift.packets.protocols.protocol import Traffic
from capsift.redaction.marks import OwnText
from capsift.replies.paging import page_size, query_table

from .framework.call import Call
from .framework.definition import Reply, tool

# fmt: off
Name = Literal[
    "dns", "doh", "dhcp", "arp", "icmp", "tcp", "tls", "quic", "wireguard", "http", "websocket", "grpc", "smtp", "ftp",
    "smb", "kerberos", "sip", "rtp", "mqtt", "coap", "modbus", "s7comm", "dnp3", "wifi", "zigbee", "ble",
]
# fmt: on
_PREVIEW_ROWS = 5
_HASHES = frozenset({"ja3", "ja3s", "ja4", "sha256", "connection_id", "cipher", "ciphers"})


@tool("packets")
def analyze_protocol(
    call: Call, capture: str, protocol: Name, view: str = "", limit: int | None = None, offset: int = 0
) -> Reply:
    """Summarise one protocol of a packet capture: who, what, failures and timing.

    view: One of the reply's views, to page through it
    """
    opened, wanted = call.open_source(capture), PROTOCOLS[protocol]
    if view and view not in wanted.views:
        raise InvalidParameter(
            f"{protocol} has no view {view[:80]}.{suggestion(view, wanted.views)} It has: {', '.join(wanted.views)}."
        )
    asker = wanted.prepared(Traffic(opened.require_packets(), lambda: opened.store))
    main = view or next(iter(wanted.views))
    previews = {name: asker.page(sql, _PREVIEW_ROWS) for name, sql in wanted.views.items() if not view and name != main}
    answer = asker.page(wanted.views[main], page_size(limit), offset)
    packets = wanted.packets(opened.require_packets().index)
    if not answer.total and not packets:
        call.note(
            f"Wireshark found no {protocol} here. If it runs on an unusual port, open the capture with decode_as."
        )
    return {
        "protocol": protocol,
        **({"packets": packets, "filter": wanted.display_filter} if wanted.layers else {}),
        **(asker.facts(wanted.facts) if wanted.facts else {}),
        "view": main,
        **query_table(answer.columns, _rows(answer), answer.total, offset),
        "views": {
            name: {"columns": preview.columns, "rows": _rows(preview), "total": preview.total}
            for name, preview in previews.items()
            if preview.total
        },
    }


def _rows(answer: QueryPage) -> list[list[Any]]:
    def shown(column: str, cell: Any) -> Any:
        if isinstance(cell, list):
            return [shown(column, item) for item in cell]
        return OwnText(cell) if cell and column in _HASHES and isinstance(cell, str) else cell

    return [list(map(shown, answer.columns, row)) for row in answer.rows]

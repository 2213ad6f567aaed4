"""Extra tshark arguments: those that save time on any capture, and those chosen from a scan of its files."""

from collections import defaultdict
from collections.abc import Sequence

from capsift.packets.tshark import capabilities
from capsift.packets.tshark.options import TsharkOptions
from capsift.settings import Settings

from .file_layout import Layout

SPEED_OPTIONS = (
    "--disable-protocol=json",
    "--disable-protocol=xml",
    "--disable-protocol=data-text-lines",
    "--disable-protocol=media",
    "--disable-protocol=png",
    "--disable-protocol=image-jfif",
    "--disable-protocol=image-gif",
    "--disable-protocol=protobuf",
    "-oip.summary_in_tree:FALSE",
    "-otcp.summary_in_tree:FALSE",
    "-oudp.summary_in_tree:FALSE",
    "-ohttp.decompress_body:FALSE",
    "-otcp.calculate_timestamps:FALSE",
    "-otcp.track_bytes_in_flight:FALSE",  # without the acknowledgements, this would take quadratic time
    "-oip.use_geoip:FALSE",
)
"""Switches off what no column needs. The dissectors of bodies alone would double the time.

Some of these exist only in some versions of Wireshark; `capabilities.accepted` leaves out the others.
"""

# tshark takes quadratic time to reassemble an HTTP/1 body: minutes for 200 MB.
_NO_BODY_REASSEMBLY = "-ohttp.desegment_body:FALSE"
_MAX_PORTS = 500
_USUAL_DATABASE_PORTS = {"pgsql": 5432, "mysql": 3306, "resp": 6379}


def traffic_rules(settings: Settings, layouts: Sequence[Layout], options: TsharkOptions) -> tuple[str, ...]:
    """Return the arguments that decode cleartext HTTP/2 and databases, and avoid reassembling very long bodies."""
    rules = _http2_rules(layouts) + _database_rules(layouts)
    if _may_hold_long_body(layouts, options):
        rules += capabilities.accepted(settings, [_NO_BODY_REASSEMBLY])
    return tuple(rules)


def _may_hold_long_body(layouts: Sequence[Layout], options: TsharkOptions) -> bool:
    has_embedded_keys = any(layout.embedded_keylog for layout in layouts)
    if options.keylog or options.keys_span_hosts or has_embedded_keys:
        # Any flow could turn out to be HTTP once it is decrypted.
        return any(layout.facts.has_long_flow for layout in layouts)
    return any(layout.facts.has_long_http_flow for layout in layouts)


def _http2_rules(layouts: Sequence[Layout]) -> list[str]:
    """Return decode-as rules for the ports with cleartext HTTP/2, which tshark does not detect by itself."""
    ports_by_protocol: defaultdict[str, set[int]] = defaultdict(set, http={80}, tls={443})
    for layout in layouts:
        for opening in layout.facts.openings:
            ports_by_protocol[opening.protocol].add(opening.port)
    rules = []
    for port in sorted(ports_by_protocol["http2"] - ports_by_protocol["tls"])[:_MAX_PORTS]:
        # Where HTTP/1 shares the port, its dissector hands over when it meets the preface.
        dissector = "http" if port in ports_by_protocol["http"] else "http2"
        rules.append(f"-dtcp.port=={port},{dissector}")
    return rules


def _database_rules(layouts: Sequence[Layout]) -> list[str]:
    """Return decode-as rules for the databases that are not on their usual port."""
    dissectors: dict[int, str] = {}
    web_ports = {80, 443}  # a proxy's tunnel may carry a database, and the port is still the proxy's
    for layout in layouts:
        dissectors.update(layout.facts.database_ports)
        web_ports.update(opening.port for opening in layout.facts.openings if opening.protocol == "http")
    rules = []
    for port, dissector in sorted(dissectors.items())[:_MAX_PORTS]:
        if port != _USUAL_DATABASE_PORTS[dissector] and port not in web_ports:
            rules.append(f"-dtcp.port=={port},{dissector}")
    return rules

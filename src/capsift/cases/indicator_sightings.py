"""Finds where and when the traffic shows an address, a domain, a URL or a hash."""

import re
from ipaddress import ip_address

from capsift.checks.private_addresses import Address
from capsift.model import Exchange, Url

from .capture_contents import CaptureContents, first_or_none
from .model import Indicator, IndicatorType

_SHA256 = re.compile(r"[0-9a-f]{64}")
# A name with a dot, such as `cdn.example.com`. Its last label starts with a letter, unlike that of an address.
_DOMAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{1,62}")
# A TLS client's fingerprint, such as t13d1516h2_8daaf6152771_b186095e22b6.
_JA4 = re.compile(r"[tqd]\w{9}_[0-9a-f]{12}_[0-9a-f]{12}")
_ANY_SCHEME = "any"  # a placeholder for a missing scheme: `example.com/a` is parsed as `any://example.com/a`
_HTTP_AND_HTTPS_PORTS = (80, 443)

# Each query gives the first time, the last time and the first frame at which `$value` occurs.
# With a dot before both, `ends_with` matches a domain and its subdomains, but not `notevil.test` for `evil.test`.
_SELECT_SIGHTING = "SELECT min(time), max(time), min(frame) FROM"
_QUERIES: dict[IndicatorType, str] = {
    "ipv4": f"{_SELECT_SIGHTING} packets WHERE $value IN (src, dst)",
    "ipv6": f"{_SELECT_SIGHTING} packets WHERE $value IN (src, dst)",
    "domain": f"""
        WITH names_seen AS (
            SELECT time, coalesce(query_frame, response_frame) AS frame, name FROM dns
            UNION ALL SELECT started, first_frame, split_part(server_name, ':', 1) FROM connections)
        {_SELECT_SIGHTING} names_seen WHERE ends_with('.' || lower(name), '.' || $value)""",
    "certificate_sha256": "SELECT min(time), max(time), min(cert_frame) FROM tls WHERE cert_sha256 = $value",
    "ja3": f"{_SELECT_SIGHTING} tls WHERE ja3 = $value",
    "ja4": f"{_SELECT_SIGHTING} tls WHERE ja4 = $value",
}


def parse_address(text: str) -> Address | None:
    """Parse an IP address. Returns None for other text, and for an address with a zone, since a zone is free text."""
    if "%" in text:
        return None
    try:
        return ip_address(text)
    except ValueError:
        return None


def sighted_indicator(contents: CaptureContents, value: str) -> Indicator | None:
    """Return an `Indicator` with the value's type and its first and last occurrence, or None if it never occurs.

    A domain also matches its subdomains.
    """
    if "/" in value:
        return _url_sighting(contents, value)
    value = value.lower().rstrip(".")
    address = parse_address(value)
    if address:
        return _address_sighting(contents, address)
    if _SHA256.fullmatch(value):
        return _packet_sighting(contents, "certificate_sha256", value) or _file_sighting(contents, value)
    if _DOMAIN.fullmatch(value):
        return _domain_sighting(contents, value)
    if _JA4.fullmatch(value):
        return _packet_sighting(contents, "ja4", value)
    return _packet_sighting(contents, "ja3", value)


def _address_sighting(contents: CaptureContents, address: Address) -> Indicator | None:
    def is_sent_to_address(exchange: Exchange) -> bool:
        return address in (parse_address(exchange.server_address), parse_address(exchange.target.host))

    indicator_type: IndicatorType = "ipv4" if address.version == 4 else "ipv6"
    in_packets = _packet_sighting(contents, indicator_type, str(address))
    if in_packets:
        return in_packets
    exchanges = [exchange for exchange in contents.requests if is_sent_to_address(exchange)]
    return _request_sighting(indicator_type, str(address), exchanges)


def _domain_sighting(contents: CaptureContents, domain: str) -> Indicator | None:
    in_packets = _packet_sighting(contents, "domain", domain)
    if in_packets:
        return in_packets
    exchanges = [exchange for exchange in contents.requests if _is_within(exchange.target.host, domain)]
    return _request_sighting("domain", domain, exchanges)


def _is_within(host: str, domain: str) -> bool:
    return host == domain or host.endswith(f".{domain}")


def _url_sighting(contents: CaptureContents, value: str) -> Indicator | None:
    if not Url.parse(value).scheme:  # Threat lists give URLs without their scheme.
        value = f"{_ANY_SCHEME}://{value}"
    wanted = Url.parse(value)
    exchanges = [exchange for exchange in contents.requests if _url_matches(exchange.target, wanted)]
    if not exchanges:
        return None
    first = exchanges[0].target
    return _request_sighting("url", f"{first.scheme}://{first.address}{wanted.target}", exchanges)


def _url_matches(url: Url, wanted: Url) -> bool:
    """Return whether the URL matches the wanted one. A wanted URL without a query matches any query."""
    if url.host != wanted.host or url.path != wanted.path:
        return False
    if wanted.query and url.query != wanted.query:
        return False
    if wanted.scheme != _ANY_SCHEME:
        return url.scheme == wanted.scheme and url.port == wanted.port
    has_explicit_port = wanted.address.endswith(f":{wanted.port}")
    if has_explicit_port:
        return url.port == wanted.port
    return url.port in _HTTP_AND_HTTPS_PORTS


def _file_sighting(contents: CaptureContents, sha256: str) -> Indicator | None:
    files = [file for file in contents.files if file.sha256 == sha256]
    if not files:
        return None
    times = [file.time for file in files if file.time is not None]
    return Indicator(
        "file_sha256",
        sha256,
        first_seen=min(times, default=None),
        last_seen=max(times, default=None),
        frame=first_or_none(files[0].frames),
        index=files[0].index,
        size=files[0].size,
    )


def _packet_sighting(contents: CaptureContents, indicator_type: IndicatorType, value: str) -> Indicator | None:
    if not contents.packet_index:
        return None
    first_seen, last_seen, frame = contents.packet_index.rows(_QUERIES[indicator_type], {"value": value})[0]
    if not frame:
        return None
    return Indicator(indicator_type, value, first_seen, last_seen, frame)


def _request_sighting(indicator_type: IndicatorType, value: str, exchanges: list[Exchange]) -> Indicator | None:
    if not exchanges:
        return None
    times = [exchange.started for exchange in exchanges if exchange.started is not None]
    return Indicator(
        indicator_type,
        value,
        first_seen=min(times, default=None),
        last_seen=max(times, default=None),
        frame=first_or_none(exchanges[0].request_frames),
        index=exchanges[0].index,
    )

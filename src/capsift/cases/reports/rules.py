"""Detection rules for a case's indicators. Captured text reaches a rule only as an escaped value to match."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

from capsift.cases.indicators import Listed, indicators_of
from capsift.cases.model import Case, Indicator
from capsift.model import Url, iso_time

from .feeds import stable_id
from .text_formats import printable

_LOCAL_SIDS = range(1_000_000, 2_000_000)
_SIGMA_LEVELS = {"info": "informational"}
_ADVICE = "Suggested by capsift from case {}. Review before use."

Signature = tuple[str, str, str]
"""A rule's header, what it is about, and its options."""


def _title(listed: Listed) -> str:
    return f"{listed.indicator.role} ({', '.join(listed.findings[:5])})"


def _content(value: str | bytes) -> str:
    data = value.encode() if isinstance(value, str) else value
    plain = re.sub(rb"[^\w ./=?&%+,@~-]+", lambda run: b"|%s|" % run[0].hex(" ").upper().encode(), data)
    return f'content:"{plain.decode()}";'


def _in_dns(domain: str) -> bytes:
    return b"".join(bytes([len(label)]) + label for label in domain.encode().split(b".")) + b"\0"


def _by_address(seen: Indicator) -> Iterator[Signature]:
    if seen.type in ("ipv4", "ipv6"):
        yield f"ip any any <> {seen.value} any", "traffic", "threshold:type limit, track by_src, count 1, seconds 60;"


def _suricata(seen: Indicator) -> Iterator[Signature]:
    yield from _by_address(seen)
    out = "any any -> any any"
    if seen.type == "domain":
        under = f"dotprefix; {_content('.' + seen.value)}"
        yield f"dns {out}", "look-up", f"dns.query; {under} nocase; endswith;"
        yield f"tls {out}", "TLS name", f"flow:established,to_server; tls.sni; {under} nocase; endswith;"
        yield f"http {out}", "HTTP host", f"flow:established,to_server; http.host; {under} endswith;"
    elif seen.type == "url":
        url = Url.parse(seen.value)
        host = f"http.host; bsize:{len(url.host.encode())}; {_content(url.host)}"
        path = f"http.uri.raw; {_content(url.target)} startswith;"
        yield f"http {out}", "request", f"flow:established,to_server; {host} {path}"
    elif seen.type in ("ja3", "ja4"):
        yield f"tls {out}", "TLS client", f"{seen.type}.hash; {_content(seen.value)}"


def _snort(seen: Indicator) -> Iterator[Signature]:
    yield from _by_address(seen)
    to_server = "flow:established,to_server;"
    if seen.type == "domain":
        yield "udp any any -> any 53", "look-up", f"{_content(_in_dns(seen.value))} nocase; offset:12;"
        hello = f"{_content(bytes([0x16, 3]))} depth:2;"
        yield "tcp any any -> any any", "TLS name", f"{to_server} {hello} {_content(seen.value)} nocase;"
    elif seen.type == "url":
        url = Url.parse(seen.value)
        request = f"{_content(' ' + url.target)} {_content('Host: ' + url.address)} nocase;"
        yield "tcp any any -> any any", "request", f"{to_server} {request}"


def _signatures(case: Case, dialect: Callable[[Indicator], Iterator[Signature]]) -> str:
    rules, taken = [], set()
    for listed in indicators_of(case):
        for header, subject, options in dialect(listed.indicator):
            # From the value, so that a rule keeps its id and those of two cases rarely meet.
            number = stable_id(case, listed.indicator.value, subject).int
            while (sid := _LOCAL_SIDS[number % len(_LOCAL_SIDS)]) in taken:
                number += 1
            taken.add(sid)
            message = re.sub(r"[^\w ,.()-]", " ", f"capsift {case.name} - {subject}, {_title(listed)}", flags=re.ASCII)
            technique = f" metadata:mitre_technique_id {listed.mitre};" if listed.mitre else ""
            rules.append(f'alert {header} (msg:"{message}"; {options}{technique} sid:{sid}; rev:1;)\n')
    return f"# {_ADVICE.format(case.name)}\n{''.join(rules)}" if rules else ""


def as_suricata(case: Case) -> str:
    return _signatures(case, _suricata)


def as_snort(case: Case) -> str:
    """In the syntax of Snort 2.9, on raw payloads."""
    return _signatures(case, _snort)


def _sigma_detections(seen: Indicator) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
    """A log source, and selections of which one must match."""
    value = re.sub(r"[\\*?]", r"\\\g<0>", seen.value)
    if seen.type in ("ipv4", "ipv6"):
        yield {"category": "firewall"}, {"to": {"dst_ip": value}, "from": {"src_ip": value}}
    elif seen.type == "domain":
        for category, name in (("dns", "query"), ("proxy", "cs-host")):
            yield {"category": category}, {"name": {name: value}, "under": {f"{name}|endswith": f".{value}"}}
    elif seen.type == "url":
        yield {"category": "proxy"}, {"url": {"c-uri|startswith": value}}
    elif seen.type == "file_sha256":
        source = {"category": "process_creation", "product": "windows"}
        yield source, {"hash": {"Hashes|contains": f"SHA256={value.upper()}"}}
    elif seen.type == "certificate_sha256":
        yield {"product": "zeek", "service": "x509"}, {"hash": {"fingerprint": value}}
    else:
        yield {"product": "zeek", "service": "ssl"}, {"client": {seen.type: value}}


def as_sigma(case: Case) -> str:
    from ruamel.yaml import YAML

    rules = [
        {
            "title": f"{_title(listed)} in {source.get('category') or source['service']} logs: {listed.indicator.type}",
            "id": str(stable_id(case, "sigma", listed.indicator.value, *source.values())),
            "status": "experimental",
            "description": _ADVICE.format(case.name),
            "date": (iso_time(case.updated) or "").partition("T")[0],
            **({"tags": [f"attack.{listed.mitre.lower()}"]} if listed.mitre else {}),
            "logsource": source,
            "detection": {
                **{f"selection_{name}": selection for name, selection in selections.items()},
                "condition": " or ".join(f"selection_{name}" for name in selections),
            },
            "falsepositives": ["Other use of the same address, name or file"],
            "level": _SIGMA_LEVELS.get(listed.severity, listed.severity),
        }
        for listed in indicators_of(case)
        for source, selections in _sigma_detections(listed.indicator)
    ]
    text, yaml = io.StringIO(), YAML()
    yaml.allow_unicode, yaml.width = False, 4096
    if rules:
        yaml.dump_all(rules, text)
    return text.getvalue()


def _yara_text(text: str) -> str:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\x%02x" % byte[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _yara_test(seen: Indicator) -> tuple[list[str], str] | None:
    """Strings and condition. An address gets none: as text it is too short to mean anything."""
    if seen.type == "file_sha256":
        return [], f'filesize == {seen.size} and hash.sha256(0, filesize) == "{seen.value}"'
    if seen.type == "domain":
        text = f"$name = {_yara_text(seen.value)} ascii wide nocase fullword"
        return [text, f"$in_dns = {_yara_text(_in_dns(seen.value).decode())} nocase"], "any of them"
    if seen.type == "url":
        url = Url.parse(seen.value)
        return [
            f"$host = {_yara_text(url.host)} ascii wide nocase",
            f"$path = {_yara_text(url.target)} ascii wide",
        ], "all of them"
    return None


def as_yara(case: Case) -> str:
    rules = []
    for listed in indicators_of(case):
        if test := _yara_test(listed.indicator):
            strings, condition = test
            name = f"capsift_{listed.indicator.type}_{stable_id(case, 'yara', listed.indicator.value).hex[:12]}"
            sections = {
                "meta": [f"description = {_yara_text(printable(_title(listed)))}", f"case = {_yara_text(case.name)}"],
                "strings": strings,
                "condition": [condition],
            }
            body = "".join(
                f"  {title}:\n" + "".join(f"    {line}\n" for line in lines)
                for title, lines in sections.items()
                if lines
            )
            rules.append(f"rule {name} {{\n{body}}}\n")
    imports = (
        ['import "hash"\n'] if any(listed.indicator.type == "file_sha256" for listed in indicators_of(case)) else []
    )
    return "\n".join([f"// {_ADVICE.format(case.name)}\n", *imports, *rules]) if rules else ""


WRITERS: dict[str, Callable[[Case], str]] = {
    "suricata": as_suricata,
    "snort": as_snort,
    "sigma": as_sigma,
    "yara": as_yara,
}

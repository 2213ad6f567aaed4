"""Joins to a finding the look-up, connection, certificate, requests, logins and files behind it, in time order."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from capsift.checks.findings import Finding
from capsift.checks.grouping import grouped
from capsift.extract.files.collection import ExtractedFile
from capsift.model import Exchange, iso_time
from capsift.packets.index.packet_index import PacketIndex
from capsift.wording import quoted, shortened

from .capture_contents import CaptureContents, Link, is_notable
from .capture_summary import bin_of, bin_sql
from .harvest import YARA_MATCH
from .indicators import address
from .model import CaptureSummary, Event, Incident
from .redaction import CaseRedactor

T = TypeVar("T")
Record = dict[str, Any]

_MOST_OF_A_KIND = 3
_LONGEST_TEXT = 200
_NUMBERS = "(SELECT unnest(?::JSON::BIGINT[]))"


@dataclass
class Joined:
    incident: Incident = field(default_factory=Incident)
    hosts: list[str] = field(default_factory=list)
    """The ends of the cited packets, or the hosts of the cited requests."""
    time: float | None = None
    """Of the earliest of them."""
    leads: dict[str, str] = field(default_factory=dict)
    """Names, URLs and hashes that belong to the other side, each with how. They may become indicators."""


class Joiner:
    def __init__(self, traffic: CaptureContents, survey: CaptureSummary, redactor: CaseRedactor) -> None:
        self._traffic, self._survey, self._redactor = traffic, survey, redactor

    def join(self, finding: Finding, *, widely: bool) -> Joined:
        """`widely` takes in all that passed between the two hosts, and not only the cited connections."""
        joined = Joined()
        cited = list(self._traffic.capture.store.heads(finding.evidence.indexes))
        frames = [*finding.evidence.frames, *(frame for exchange in cited for frame in exchange.request_frames[:1])]
        if (packets := self._traffic.packets) and frames:
            self._in_packets(packets, finding, frames, cited, widely, joined)
            _set_to_frame_times(packets, joined.incident.events)
        else:
            self._in_requests(cited, widely or finding.kind == YARA_MATCH, joined)
        events = joined.incident.events
        events.sort(key=lambda event: (event.time is None, event.time or 0, event.frame or 0))
        return joined

    def _set_times(self, cited: list[float | None], joined: Joined) -> None:
        times = [time for time in cited if time is not None]
        joined.time = min(times, default=None)
        joined.incident.bins = sorted({bin_of(self._survey, time) for time in times})

    def _in_requests(self, cited: list[Exchange], with_files: bool, joined: Joined) -> None:
        joined.hosts = list(dict.fromkeys(exchange.target.host for exchange in cited))
        self._set_times([exchange.started for exchange in cited], joined)
        self._add_requests(cited, joined)
        if with_files:  # finding them reads every body
            indexes = {exchange.index for exchange in cited}
            self._add_files(
                [file for file in self._traffic.files if file.index in indexes and is_notable(file)], joined
            )

    def _in_packets(
        self,
        packets: PacketIndex,
        finding: Finding,
        frames: list[int],
        cited: list[Exchange],
        widely: bool,
        joined: Joined,
    ) -> None:
        listed = json.dumps(frames)
        packets.rows(f"CREATE OR REPLACE TABLE cited AS FROM packets WHERE frame IN {_NUMBERS}", [listed])
        seeds = packets.records("FROM cited ORDER BY frame")
        joined.hosts = list(dict.fromkeys(host for seed in seeds for host in (seed["src"], seed["dst"]) if host))
        self._set_times([seed["time"] for seed in seeds], joined)
        links = [(seed["transport"], seed["stream"]) for seed in seeds if seed["stream"] is not None]
        joined.incident.connection = links[0] if links else None
        if look_ups := packets.records(
            "FROM dns SEMI JOIN cited ON frame IN (query_frame, response_frame) ORDER BY time"
        ):
            self._add_look_ups(packets, finding, look_ups, joined)
        elif links:
            self._add_connections(packets, cited, widely, joined)
        else:
            for seed in seeds[:_MOST_OF_A_KIND]:
                text = f"{seed['src']} sent {seed['dst']} {seed['length']} bytes of {seed['protocol']}."
                joined.incident.events.append(Event(seed["time"], "packet", text, seed["frame"]))

    def _add_look_ups(self, packets: PacketIndex, finding: Finding, cited: list[Record], joined: Joined) -> None:
        """For a finding that is about look-ups. The first and last under its domain show how long it went on."""
        shown = cited[:_MOST_OF_A_KIND]
        if domain := next((host for host in finding.hosts if not address(host)), None):
            source = "FROM dns WHERE client = ? AND ends_with('.' || lower(name), '.' || lower(?)) AND time NOT NULL"
            values = [cited[0]["client"], domain]
            shown = packets.records(f"{source} QUALIFY time IN (min(time) OVER (), max(time) OVER ())", values) or shown
            found = packets.rows(f"SELECT DISTINCT {bin_sql(self._survey)} {source}", values)
            joined.incident.bins = sorted({*joined.incident.bins, *(number for (number,) in found)})
        joined.incident.events += map(self._look_up, shown[:_MOST_OF_A_KIND])

    def _add_connections(self, packets: PacketIndex, cited: list[Exchange], widely: bool, joined: Joined) -> None:
        seeds = "connections SEMI JOIN cited USING (transport, stream)"
        scope = f"connections SEMI JOIN (FROM {seeds}) USING (client, server)" if widely else seeds
        packets.rows(f"CREATE OR REPLACE TABLE involved AS FROM {scope}")
        links = packets.records(
            "SELECT *, (transport, stream) IN (SELECT (transport, stream) FROM cited) AS is_cited "
            "FROM involved ORDER BY first_frame"
        )
        active = f"SELECT DISTINCT {bin_sql(self._survey)} FROM packets SEMI JOIN involved USING (transport, stream)"
        joined.incident.bins = sorted(number for (number,) in packets.rows(f"{active} WHERE time NOT NULL"))
        pairs = grouped(links, lambda link: (link["client"], link["server"]))
        for between in islice(pairs.values(), _MOST_OF_A_KIND):
            self._add_name(packets, next((link for link in between if link["is_cited"]), between[0]), joined)
            services = grouped(between, lambda link: (link["transport"], link["server_port"]))
            groups = services.values() if len(services) <= _MOST_OF_A_KIND else [between]
            joined.incident.events += (event for group in groups for event in _connection_events(group, widely))
        self._add_sessions(packets, joined)
        ordered = [(link["transport"], link["stream"]) for link in sorted(links, key=lambda link: not link["is_cited"])]
        self._add_requests(cited or _on(ordered, self._traffic.requests_on), joined)
        files = _on(ordered, self._traffic.files_on)
        if cited and not widely:  # one connection may carry many requests that have nothing to do with it
            files = [file for file in files if file.index in {exchange.index for exchange in cited}]
        self._add_files(files, joined)
        for login in _on(ordered, self._traffic.logins_on)[:_MOST_OF_A_KIND]:
            outcome = "its outcome is unknown" if login.outcome == "unknown" else f"it {login.outcome}"
            user = f" as {self._said(login.user)}" if login.user else ""
            text = f"{login.client} tried a login over {login.protocol} at {login.server}{user}; {outcome}."
            joined.incident.events.append(Event(login.time, "login", text, login.frames[0]))

    def _add_name(self, packets: PacketIndex, link: Record, joined: Joined) -> None:
        """The last look-up by which this client learnt the server's address before it connected."""
        query = (
            "FROM dns WHERE client = ? AND list_contains(answers, ?) AND response_frame < ? "
            "ORDER BY response_frame DESC LIMIT 1"
        )
        for look_up in packets.records(query, [link["client"], link["server"], link["first_frame"]]):
            joined.incident.events.append(self._look_up(look_up))
            joined.leads[look_up["name"] or ""] = "its name"
        if link["server_name"]:
            joined.leads.setdefault(link["server_name"].partition(":")[0], "its name")

    def _look_up(self, row: Record) -> Event:
        answers = ", ".join(self._said(answer) for answer in (row["answers"] or [])[:_MOST_OF_A_KIND])
        text = f"{row['client']} asked {row['server']} for {row['type']} {self._said(row['name'] or '')}: "
        frame = row["query_frame"] or row["response_frame"]
        return Event(row["time"], "look-up", f"{text}{answers or row['rcode'] or 'no answer'}.", frame)

    def _add_sessions(self, packets: PacketIndex, joined: Joined) -> None:
        query = (
            "FROM tls SEMI JOIN involved USING (transport, stream) WHERE coalesce(ja3, sni, cert_sha256) NOT NULL "
            "QUALIFY row_number() OVER (PARTITION BY sni, cert_sha256 ORDER BY time) = 1 "
            f"ORDER BY time LIMIT {_MOST_OF_A_KIND}"
        )
        for row in packets.records(query):
            name = f" for {self._said(row['sni'])}" if row["sni"] else ""
            text = f"{row['client']} began {row['version'] or 'TLS'} with {row['server']}{name}"
            text += f"; alert: {row['alert']}." if row["alert"] else "."
            joined.incident.events.append(Event(row["time"], "handshake", text, row["frame"]))
            if row["cert_sha256"]:
                joined.incident.events.append(
                    Event(row["time"], "certificate", self._certificate(row), row["cert_frame"])
                )
            if row["cert_self_signed"]:  # one from an authority may serve other sites too
                joined.leads[row["cert_sha256"]] = "its self-signed certificate"

    def _certificate(self, row: Record) -> str:
        issuer = "self-signed" if row["cert_self_signed"] else f"issued by {self._said(row['cert_issuer'] or '')}"
        return (
            f"{row['server']} showed a certificate for {self._said(row['cert_subject'] or '')}, {issuer}, "
            f"valid until {(iso_time(row['cert_not_after']) or 'an unknown date').partition('T')[0]}, "
            f"SHA-256 {row['cert_sha256']}."
        )

    def _add_requests(self, exchanges: list[Exchange], joined: Joined) -> None:
        distinct = grouped(exchanges, lambda e: (e.method, e.url.partition("?")[0], e.status))
        for (_, url, _), (first, *repeats) in islice(distinct.items(), _MOST_OF_A_KIND):
            text = f"{self._said(f'{first.method} {first.url}')} got {first.status or 'no response'}"
            text += f", and so did {len(repeats)} more like it." if repeats else "."
            frame = next(iter(first.request_frames), None)
            joined.incident.events.append(Event(first.started, "request", text, frame, first.index))
            if first.target.path != "/":
                joined.leads[url] = "its URL"

    def _add_files(self, files: list[ExtractedFile], joined: Joined) -> None:
        for file, *_ in islice(grouped(files, lambda file: file.sha256).values(), _MOST_OF_A_KIND):
            is_upload = file.origin.startswith("upload")
            text = (
                f"{self._said(file.name)} was {'uploaded' if is_upload else 'transferred'} over {file.source}: "
                f"{self._said(file.mime)}, {file.size:,} bytes{'' if file.complete else ' (incomplete)'}, "
                f"SHA-256 {file.sha256}."
            )
            frame = next(iter(file.frames), None)
            joined.incident.events.append(Event(file.time, "file", text, frame, file.index))
            if file.complete and not is_upload:  # an upload is the victim's own file
                joined.leads[file.sha256] = "its file"

    def _said(self, captured: str) -> str:
        return quoted(shortened(self._redactor.captured(captured), _LONGEST_TEXT))


def _set_to_frame_times(packets: PacketIndex, events: list[Event]) -> None:
    """A request's own time is when its connection began, which is before the handshake that it follows."""
    frames = json.dumps([event.frame for event in events])
    times = dict(packets.rows(f"SELECT frame, time FROM packets WHERE frame IN {_NUMBERS}", [frames]))
    for event in events:
        event.time = times.get(event.frame, event.time)


def _on(links: Sequence[Link], items: dict[Link, list[T]]) -> list[T]:
    return [item for link in links for item in items.get(link, ())]


def _connection_events(links: list[Record], is_all: bool) -> Iterator[Event]:
    first, last = links[0], links[-1]
    ports = {(link["transport"], link["server_port"]) for link in links}
    service = f"{len(ports)} ports" if len(ports) > 1 else f"{first['transport'].upper()} port {first['server_port']}"
    sent, received = (sum(link[side] or 0 for link in links) for side in ("client_payload", "server_payload"))
    states = grouped(links, lambda link: link["state"])
    outcome = ", ".join(f"{len(group)} {state}" if len(states) > 1 else state for state, group in states.items())
    several = f"{len(links)} connections" if is_all else f"the {len(links)} cited connections"
    made = several if len(links) > 1 else "a connection"
    text = (
        f"{first['client']} made {made} to {first['server']}, {service} ({outcome}): "
        f"{sent:,} bytes sent, {received:,} received."
    )
    yield Event(first["started"], "connection", text, first["first_frame"])
    if len(links) > 1 and is_all:
        text = f"{last['client']} made the last of these {made} to {last['server']}."
        yield Event(last["started"], "connection", text, last["first_frame"])

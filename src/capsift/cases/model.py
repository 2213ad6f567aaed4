"""The types of entry in a case, which is the stored log of one investigation.

The entries are stored as JSON, so their fields cannot be renamed. Secrets are masked in every field before it is
stored, except in those typed `OwnStr` or `OwnText`, which hold only text that capsift wrote itself.
"""

from typing import Annotated, Any, Literal

from msgspec import Struct, field

from capsift.checks.finding_kinds import Kind
from capsift.checks.findings import Confidence, Evidence, Finding, Severity
from capsift.open_options import Options
from capsift.redaction.reply_types import OwnStr, OwnText

Status = Literal["open", "confirmed", "refuted"]
StepStatus = Literal["done", "failed", "skipped"]
IndicatorType = Literal["ipv4", "ipv6", "domain", "url", "file_sha256", "certificate_sha256", "ja3", "ja4"]
Format = Literal["markdown", "html", "json", "csv", "stix", "suricata", "snort", "sigma", "yara"]
"""The formats of a report."""
TimeUse = Literal[
    "server",
    "upstream",
    "unanswered",
    "round_trips",
    "transfer",
    "loss",
    "receive_window",
    "sender_stall",
    "delayed_ack",
    "client",
    "dns",
    "unknown",
]
"""What a part of a request's time went to. `upstream` is not stored: a report works it out from the chain."""
ANALYST = "analyst"
"""The origin of a finding that was entered with update_case."""
ANALYST_FINDING = "analyst_finding"
"""The kind of a finding that was entered with update_case."""
BINS = 120
"""The capture's time is cut into this many equal parts for charts."""


class CaptureSummary(Struct):
    """The capture at a glance."""

    holds: list[OwnStr]
    """What the capture contains: "packets", "requests", and Wireshark's name for each protocol in it."""
    facts: dict[OwnStr, str | int]
    """The file's format and producer, and totals such as the number of packets."""
    started: float | None
    ended: float | None
    activity: list[int]
    """The number of bytes in each of the `BINS` time slices, or of requests if the capture has no packets."""
    rankings: dict[OwnStr, list[tuple[str, int]]]
    """Top lists by title, such as "Bytes by sender". Each item is a label and its amount."""
    coverage: list[str]
    """Notes on the parts of the capture that could not be read."""

    @property
    def has_packets(self) -> bool:
        return "packets" in self.holds

    @property
    def duration_s(self) -> float:
        if self.started is None or self.ended is None:
            return 0.0
        return self.ended - self.started


class Event(Struct, omit_defaults=True):
    """One line of a timeline, such as a DNS look-up or a download. `index` is that of its HTTP request."""

    time: float | None
    kind: OwnStr
    text: str
    frame: int | None = None
    index: int | None = None

    def time_order(self) -> tuple[bool, float, int]:
        """Return a sort key that puts events without a time last."""
        return self.time is None, self.time or 0, self.frame or 0


class Indicator(Struct, omit_defaults=True):
    """An indicator of compromise: an address, name, URL or hash, with where and when the traffic shows it."""

    type: IndicatorType
    value: str
    first_seen: float | None
    last_seen: float | None
    frame: int | None = None
    index: int | None = None
    size: int | None = None
    """For a file, its size in bytes."""
    role: OwnStr = ""
    """Why it is suspect, such as "port scanner"."""

    @property
    def is_address(self) -> bool:
        return self.type in ("ipv4", "ipv6")


class TimePart(Struct):
    use: TimeUse
    seconds: float


class Hop(Struct, omit_defaults=True):
    """The request behind a finding and where its time went: one bar of a report's waterfall.

    For a delay that is spread over many requests, it is their whole connection.
    """

    started: float
    parts: list[TimePart]
    """In the order in which they began. They add up to the whole time."""
    server: str
    """Its name if the client used one, or else its address."""
    client: str = ""
    protocol: str = ""
    request: str = ""
    """The endpoint, statement or name that was asked for. Empty if the request is unreadable.

    For a whole connection, it is the request that was made most often.
    """
    error: str = ""
    is_answered: bool = True
    connection_requests: int | None = None
    """For a whole connection, how many requests were recognised on it. None for a single request."""
    frame: int | None = None
    index: int | None = None

    @property
    def is_whole_connection(self) -> bool:
        return self.connection_requests is not None

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    @property
    def ended(self) -> float:
        return self.started + self.seconds


class Incident(Struct, omit_defaults=True):
    """The traffic behind a finding. It is stored, so that a report needs no capture."""

    events: list[Event] = []
    bins: list[int] = []
    """The numbers of the time slices, out of the capture's `BINS`, in which that traffic was active."""
    indicators: list[Indicator] = []
    connection: tuple[OwnStr, int] | None = None
    """The transport and stream number of the finding's first packet."""
    hop: Hop | None = None


class Entry(Struct, kw_only=True, omit_defaults=True, tag=str.lower):
    id: OwnStr = ""
    at: float = 0
    """When it was stored, in seconds since the epoch."""


class Subject(Entry):
    """The capture under investigation. A new entry is added when it moves, or is opened with other decryption keys."""

    source: OwnStr
    sha256: OwnStr
    options: Annotated[Options, OwnText]
    """The capture's options, without those that may be secret."""
    needs_keys: bool
    """Whether the capture was opened with secret options, which must be given again to reopen it."""
    summary: CaptureSummary = field(name="survey")


class Observation(Entry):
    """A finding, as a case holds it."""

    finding: Finding
    origin: OwnStr
    """The tool that found it, or `analyst`."""
    incident: Incident = field(default_factory=Incident)

    @property
    def title(self) -> str:
        return Kind(self.finding.kind).title


class Hypothesis(Entry):
    text: str


class Note(Entry):
    """An analyst's remark on the case or on one entry. It can change that entry's status, severity or confidence."""

    text: str = ""
    about: OwnStr = ""
    """The id of the entry that the note is about. Empty if it is about the whole case."""
    status: Status | None = None
    severity: Severity | None = None
    confidence: Confidence | None = None
    evidence: Evidence | None = None
    cites: list[OwnStr] = []
    """The ids of the findings that support the note."""

    @property
    def is_empty(self) -> bool:
        return self == Note()


class Conclusion(Entry):
    text: str


class Run(Entry):
    """Records that a playbook, a saved sequence of tool calls, was started."""

    playbook: OwnStr
    planned: list[OwnStr]
    """The ids of its steps."""


class StepResult(Entry):
    """The outcome of one step of a playbook. `run` is the id of its `Run`, and `step` the step's id in the playbook."""

    run: OwnStr
    step: OwnStr
    description: str
    tool: OwnStr
    status: StepStatus
    detail: str = ""
    """How much the step found, or why it failed or was skipped."""
    arguments: dict[OwnStr, Any] = {}
    reply: dict[str, Any] = {}
    """The tool's masked reply, without its findings and coverage."""
    findings: list[OwnStr] = []
    """The ids of the findings that the step recorded."""
    gaps: list[str] = []
    """What the step could not examine."""


AnyEntry = Subject | Observation | Hypothesis | Note | Conclusion | Run | StepResult
# An entry's id is the letter of its type followed by a serial number, such as F3.
ID_LETTERS: dict[type[Entry], str] = {
    Subject: "K",
    Observation: "F",
    Hypothesis: "H",
    Note: "N",
    Conclusion: "C",
    Run: "R",
    StepResult: "S",
}

"""How reports write times, sizes and text that cannot be seen."""

from capsift.model import iso_time
from capsift.wording import visible


def printable(text: str) -> str:
    """On one line, with control and invisible characters escaped."""
    return "".join(char if char >= " " else repr(char)[1:-1] for char in visible(text))


def moment(time: float | None) -> str:
    return (iso_time(time) or "").replace("T", " ").removesuffix("Z")


def clock(time: float | None, span_s: float) -> str:
    """With the date only where the capture is too long to do without."""
    return moment(time) if span_s >= 86_400 else moment(time).partition(" ")[2]


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.3g} s"


def attack_url(technique: str) -> str:
    return f"https://attack.mitre.org/techniques/{technique.replace('.', '/')}/"

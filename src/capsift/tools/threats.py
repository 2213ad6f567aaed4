"""Looking for hostile activity."""

from capsift.checks import threats
from capsift.replies.findings import verdict_reply

from .framework.call import Call
from .framework.definition import Reply, tool


@tool("security", sends=True)
def detect_threats(
    call: Call,
    capture: str,
    checks: list[threats.Check] | None = None,
    lists: list[str] | None = None,
    urlhaus: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """Find hostile traffic. Ranked findings with evidence and ATT&CK ids.

    lists: Files of bad URLs, hosts, IPs, JA3
    urlhaus: Fetch URLhaus too
    """
    verdict, notes = threats.detect(call.open_source(capture), checks or (), lists or (), urlhaus)
    call.workspace.notes += notes
    return verdict_reply(verdict, limit, offset)

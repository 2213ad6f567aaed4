"""Looking for hostile activity."""

from typing import Annotated

from capsift.checks.registry import THREAT_CHECKS
from capsift.redaction.marks import Record
from capsift.replies import checks as check_replies

from .framework.call import Call
from .framework.definition import tool


@tool("security", sends=True)
def detect_threats(
    call: Call,
    capture: str,
    checks: list[Annotated[str, THREAT_CHECKS]] | None = None,
    lists: list[str] | None = None,
    urlhaus: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Find hostile traffic. Ranked findings with evidence and ATT&CK ids.

    lists: Files of bad URLs, hosts, IPs, JA3
    urlhaus: Fetch URLhaus too
    """
    results = call.open(capture).detect_threats(checks, lists, urlhaus)
    return check_replies.detect_threats(call, results, limit=limit, offset=offset)

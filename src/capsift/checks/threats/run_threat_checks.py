"""Loads the threat lists and runs the chosen threat checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from capsift.checks.registry import THREAT_CHECKS
from capsift.checks.runner import CheckResults, must_reach_caller, run_checks
from capsift.errors import CapsiftError, InvalidParameter, suggestion
from capsift.redaction.reply_types import OwnText
from capsift.settings import Settings
from capsift.sources.source import Source

from . import list_reader, urlhaus
from .context import ThreatContext
from .list_reader import ThreatList

_LIST_CHECK = "threat_list"
# The lists that a user of Wireshark-MCP, another tool, may have in their home folder are read too.
_WIRESHARK_MCP_LISTS = ".wireshark-mcp/fingerprints/*.json"


@dataclass
class ThreatResults(CheckResults):
    list_notes: list[str] = field(default_factory=list)
    """The size and age of each threat list that was used."""


def detect(source: Source, checks: Sequence[str], list_files: Sequence[str], use_urlhaus: bool) -> ThreatResults:
    """Run the named checks, or all if none is named.

    Raises if one of `list_files` cannot be read. Any other list that cannot be read goes under `not_checked`.
    """
    settings = source.settings
    chosen = _chosen_checks(checks, has_lists=bool(list_files) or use_urlhaus)
    results = ThreatResults()
    threat_lists = [list_reader.load(settings, file) for file in list_files]
    if _LIST_CHECK in chosen:
        threat_lists += _configured_lists(settings, results)
    results.list_notes = [threat_list.note for threat_list in threat_lists]
    if use_urlhaus:
        threat_lists += _urlhaus_lists(settings, results)
    source.prepare()  # builds the capture's index
    run_checks([THREAT_CHECKS[name] for name in chosen], ThreatContext(source, threat_lists), results)
    return results


def _chosen_checks(names: Sequence[str], has_lists: bool) -> list[str]:
    """Return the named checks, or all, in the registry's order. Raises InvalidParameter for an unknown name.

    If the call brings threat lists (`has_lists`), the check that uses them runs even when it is not named.
    """
    for name in names:
        if name not in THREAT_CHECKS:
            raise InvalidParameter(f"There is no threat check named {name}.{suggestion(name, THREAT_CHECKS)}")
    chosen = [name for name in THREAT_CHECKS if not names or name in names]
    if has_lists and _LIST_CHECK not in chosen:
        chosen.append(_LIST_CHECK)
    return chosen


def _configured_lists(settings: Settings, results: ThreatResults) -> list[ThreatList]:
    """Load the lists named in the settings, and Wireshark-MCP's. One that fails is noted in `results` and skipped."""
    files = [Path(file) for file in settings.threat_lists]
    files += sorted(Path.home().glob(_WIRESHARK_MCP_LISTS))
    loaded = []
    for file in files:
        try:
            loaded.append(list_reader.load(settings, file))
        except (CapsiftError, OSError) as error:
            results.not_checked[f"{_LIST_CHECK} {file.name}"] = str(error)
    return loaded


def _urlhaus_lists(settings: Settings, results: ThreatResults) -> list[ThreatList]:
    """Return the URLhaus feed as the only item, and note its age in `results`.

    If the feed is neither downloadable nor cached, note that instead and return no item.
    """
    try:
        recent, stale_note = urlhaus.recent(settings)
    except CapsiftError as error:
        if must_reach_caller(error):  # such as a full disk, which would break the other checks too
            raise
        results.not_checked[OwnText("urlhaus")] = str(error)
        return []
    results.list_notes.append(recent.note)
    if stale_note:
        results.list_notes.append(stale_note)
    return [recent]

"""`capsift tail`, which prints live requests as they complete."""

import time
from contextlib import suppress
from typing import Any

import click

from capsift import tools
from capsift.cli.setting_flags import current_settings
from capsift.errors import NetworkError, PermissionDenied
from capsift.replies.envelope import to_json
from capsift.settings import Settings
from capsift.sources.live import session_commands
from capsift.sources.live.read_positions import Tail, TailRead, reading
from capsift.tools.framework.runner import Outcome, run
from capsift.wording import visible

_WAIT_S = 5
"""After this long without a complete request, those in flight are shown."""
_RETRY_S = 0.5
_ROWS_AT_ONCE = 100
_COLOURS_BY_STATUS_CLASS = {2: "green", 3: "cyan", 4: "yellow", 5: "red"}


@click.command()
@click.option("--lines", "-n", type=click.IntRange(0), default=10, show_default=True, help="Earlier requests to show")
@click.option("--host", help="Part of the host name")
@click.option("--method", help="HTTP method")
@click.option("--status", help="404, 5xx, failed or none")
@click.option("--mime", help="Part of the response's media type")
@click.option("--path-regex", help="RE2, for the path and query")
@click.option("--min-priority", metavar="N", help="Assets are 5, pages 40, APIs up to 120")
@click.option("--reveal", is_flag=True, help="Unmask secrets")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line")
def tail(lines: int, as_json: bool, **filters: Any) -> None:
    """Follow the live session: a line for each request as it completes, until Ctrl-C.

    It takes no request away from `list-requests --only-new` or from an MCP client.
    """
    settings = current_settings()
    if "list_requests" not in tools.offered(settings):
        raise PermissionDenied("tail needs list_requests, which is left out by --toolsets.")
    with suppress(KeyboardInterrupt):
        follower = Follower(settings, filters, as_json, lines)
        while True:
            follower.print_next()


class Follower:
    """Calls list_requests again and again, and prints each request once it is complete.

    A request that is still in flight when a wait ends is printed too, and again if its URL, status or error changes.
    """

    def __init__(self, settings: Settings, filters: dict[str, Any], as_json: bool, earlier_lines: int) -> None:
        self._settings = settings
        self._arguments = {"capture": "live", "only_new": True, "wait_s": _WAIT_S, "limit": _ROWS_AT_ONCE, **filters}
        self._as_json = as_json
        self._tail = Tail()
        """This command's own record of the requests that it has seen, apart from that of other readers."""
        self._notes: set[str] = set()
        self._sessions = session_commands.session_ids(settings)
        self._printed: dict[int, tuple[Any, ...]] = {}
        """The URL, status and error last printed for each index. A stream changes often, but is printed once."""
        session_commands.skip_stored(settings, self._tail, keep_last=earlier_lines)

    def print_next(self) -> None:
        """Wait for requests, and print them. Exits if the call fails for another reason than an absent proxy."""
        read = TailRead(self._tail)
        with reading(read):
            outcome = run(tools.all_tools()["list_requests"], self._arguments, self._settings)
        rows = self._rows_of(outcome)
        read.confirm()  # marks these rows as seen, so that the next call returns only newer ones
        self._forget_printed_if_session_was_cleared()
        for row in rows:
            self._print_unless_printed(row)
        if not rows:
            time.sleep(_RETRY_S)  # without a proxy, the call does not wait

    def _forget_printed_if_session_was_cleared(self) -> None:
        """A cleared session numbers its requests from 0 again, so the indexes of printed ones no longer hold."""
        sessions = session_commands.session_ids(self._settings)
        if sessions != self._sessions:
            self._sessions = sessions
            self._printed.clear()

    def _print_unless_printed(self, row: dict[str, Any]) -> None:
        state = (row["url"], row["status"], row.get("error"))
        if self._printed.get(row["index"]) != state:
            self._printed[row["index"]] = state
            click.echo(to_json(row) if self._as_json else _line(row))

    def _rows_of(self, outcome: Outcome) -> list[dict[str, Any]]:
        """Return the reply's rows, after printing its notes. Exits on any error but an unreachable proxy."""
        if outcome.succeeded:
            data = outcome.envelope["data"]
            for note in data["coverage"]:
                self._note_once(note)
            return [dict(zip(data["columns"], row, strict=True)) for row in data["rows"]]
        error = outcome.envelope["error"]
        if error["error_type"] != NetworkError.__name__:
            raise SystemExit(f"{error['error_type']}: {_printable(error['message'])}")
        self._note_once(f"Waiting for the proxy. {error['message']}")
        return []

    def _note_once(self, note: str) -> None:
        is_end_of_wait = note.startswith("wait_s")  # "wait_s ended before a new request ...", which is routine
        if note not in self._notes and not is_end_of_wait:
            self._notes.add(note)
            click.secho(f"Note: {_printable(note)}", fg="yellow", err=True)


def _line(row: dict[str, Any]) -> str:
    if row["status"]:
        status = click.style(str(row["status"]), fg=_COLOURS_BY_STATUS_CLASS.get(row["status"] // 100))
    elif row.get("error"):
        status = click.style("ERR", fg="red")
    else:
        status = "..."
    duration = "" if row["ms"] is None else f"{row['ms']} ms"
    method = _printable(row["method"])
    url = _printable(row["url"])
    line = f"{row['index']:>5} {status} {duration:>8} {row['bytes']:>9} B  {method:<7} {url}"
    if row.get("changed_by"):
        line += click.style(f"  changed by {_printable(row['changed_by'])}", fg="magenta")
    if row.get("error"):
        line += click.style(f"  {_printable(row['error'])}", fg="red")
    return line


def _printable(value: Any) -> str:
    """Return captured text on one line, with its control and invisible characters as escapes."""
    text = visible(value if isinstance(value, str) else to_json(value))
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


COMMANDS = [tail]

"""`capsift record`, which saves the traffic of one command."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click

from capsift import paths
from capsift.cli.setting_flags import current_settings
from capsift.errors import FileNotFound, InvalidParameter
from capsift.library.live import LiveProxy
from capsift.library.workspace import Workspace
from capsift.proxy import trusted_servers
from capsift.proxy.backends import embedded_is_running, proxy_for
from capsift.proxy.interface import Route
from capsift.proxy.mitmproxy.mitmdump import outliving_this_process
from capsift.settings import Settings
from capsift.sources.live import session_commands
from capsift.sources.live.proxy_choice import with_chosen_proxy
from capsift.wording import counted

_NO_REQUESTS = "No request came through the proxy. Does the program heed HTTP_PROXY and HTTPS_PROXY?"
_OTHER_FORMATS = (".har", ".chlsj", ".chlz", ".chls", ".pcap", ".pcapng")
# By the shell's convention, a process killed by a signal has the exit status 128 plus the signal's number.
_KILLED_BY_SIGNAL = 128
_INTERRUPTED = 130
_GRACE_S = 3


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--output", "-o", metavar="PATH", help="The flow file to write  [default: capture-DATE-TIME.flows]")
@click.option("--overwrite", is_flag=True, help="Replace an existing file")
@click.option("--live", is_flag=True, help="Feed the live session instead of a file")
@click.option(
    "--trust-host", "trust_hosts", multiple=True, metavar="HOST[:PORT]", help="Your own server, with self-signed TLS"
)
@click.argument("command", nargs=-1, required=True)
def record(
    output: str | None, overwrite: bool, live: bool, trust_hosts: tuple[str, ...], command: tuple[str, ...]
) -> None:
    """Run a command through the proxy, and save its traffic: capsift record -- curl https://example.com

    The exit status is the command's.
    """
    if live and (output or overwrite):
        raise click.UsageError("--live writes no file. Leave out --output, and save the session with export-session.")
    settings = current_settings()
    program = shutil.which(command[0])
    if not program:
        raise FileNotFound(f"There is no program {command[0]}. Check its name, or give its path.")
    words = [program, *command[1:]]
    if live:
        raise SystemExit(_record_live(words, settings, trust_hosts))
    target = paths.writable(settings, output or time.strftime("capture-%Y%m%d-%H%M%S.flows"), overwrite)
    raise SystemExit(_record_to_file(words, settings, trust_hosts, target, overwrite))


def _record_to_file(
    command: list[str], settings: Settings, trust_hosts: Sequence[str], target: Path, overwrite: bool
) -> int:
    from capsift.proxy.mitmproxy.command_recorder import recording_to

    if target.suffix.lower() in _OTHER_FORMATS:
        raise InvalidParameter(f"record writes mitmproxy flows, not {target.suffix}. export-session converts them.")
    trusted = [trusted_servers.named(text) for text in trust_hosts]
    _warn_of_rules(settings, is_live=False)
    with recording_to(target, settings, overwrite, trusted) as recording:
        status = _run_through(recording.route, command, settings)
    if recording.count:
        click.echo(f"Recorded {counted(recording.count, '[request|requests]')} in {target}", err=True)
    else:
        click.echo(_NO_REQUESTS, err=True)
    return status


def _record_live(command: list[str], settings: Settings, trust_hosts: Sequence[str]) -> int:
    settings = with_chosen_proxy(settings)
    proxy = proxy_for(settings)
    with closing(Workspace(settings)) as workspace, ExitStack() as stack:
        # A proxy that this command starts must outlive it, as after set-recording. A running one is left as it is.
        if not embedded_is_running(settings):
            stack.enter_context(outliving_this_process())
        LiveProxy(workspace).set_recording(True, trust_hosts=trust_hosts)
    if proxy.name == "mitmproxy":
        _warn_of_rules(settings, is_live=True)
    before = session_commands.store_and_count(settings)
    status = _run_through(proxy.route(), command, settings)
    added = session_commands.store_and_count(settings) - before
    if added > 0:
        requests = counted(added, "[request|requests]")
        click.echo(f"The live session gained {requests}. The proxy runs on; quit-proxy stops it.", err=True)
    else:
        click.echo(_NO_REQUESTS, err=True)
    return status


def _warn_of_rules(settings: Settings, *, is_live: bool) -> None:
    """Print the proxy's rules in force, since saved rules, such as rewrites, alter this command's traffic too."""
    from capsift.proxy.mitmproxy import rule_book, shared_files

    # A mock may answer only a set number of times. Without --live, the command gets a new proxy, in which no mock has
    # been used yet.
    hit_counts = rule_book.read_hit_counts(shared_files.live_folder(settings)) if is_live else {}
    active_rules = rule_book.read_rule_book(settings).in_force(hit_counts)
    if active_rules:
        click.echo(f"The embedded proxy's rules apply: {', '.join(active_rules)}.", err=True)


def _run_through(route: Route, command: list[str], settings: Settings) -> int:
    from capsift.proxy.programs.environment import variables_for

    with tempfile.TemporaryDirectory(prefix="capsift-record-", ignore_cleanup_errors=True) as folder:
        variables = variables_for(route, Path(folder), os.environ, settings.upstream_ca)
        return _run(command, {**os.environ, **variables})


def _run(command: list[str], environment: dict[str, str]) -> int:
    """Run the command and return its exit status. Ctrl-C terminates it, and kills it if it does not exit soon."""
    with subprocess.Popen(command, env=environment) as child:
        try:
            status = child.wait()
        except KeyboardInterrupt:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_S)
            child.kill()
            return _INTERRUPTED
    if status < 0:
        return _KILLED_BY_SIGNAL + abs(status)
    return status


COMMANDS = [record]

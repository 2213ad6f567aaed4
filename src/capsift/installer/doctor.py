"""Checks of everything that capsift leans on. Each fault comes with its fix."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Literal, get_args

import msgspec

from capsift import paths
from capsift.errors import CapsiftError, ConfigurationError, DependencyMissing
from capsift.packets.tshark import programs
from capsift.proxy.backends import proxy_for
from capsift.proxy.mitmproxy import mitmdump
from capsift.settings import MB, Settings
from capsift.wording import counted

from . import entries, trials
from .changes import Installer
from .client_file import ClientFile
from .clients import Client

_OLDEST_WIRESHARK = (3, 6)
_REINSTALL_MITMPROXY = "Install a current one with `uv tool install mitmproxy`, or name another with --mitmdump-path."
_LITTLE_SPACE_MB = 1024
_CAPTURE_RIGHTS = {
    "linux": "Run `sudo dpkg-reconfigure wireshark-common` (Debian, Ubuntu) and `sudo usermod -aG wireshark $USER`, "
    "then log in again.",
    "darwin": "Install ChmodBPF, which comes with Wireshark (brew install --cask wireshark-chmodbpf), and restart.",
    "win32": "Install Npcap from npcap.com, without restricting it to administrators.",
}


class Check(msgspec.Struct, omit_defaults=True):
    name: str
    status: Literal["ok", "warning", "failed"]
    """A warning is about a part that capsift can do without."""
    detail: str
    fix: str = ""


def check_machine(settings: Settings) -> Iterator[Check]:
    try:
        with trials.scratch_settings(settings) as scratch:
            yield from _programs(settings, scratch)
    except OSError as error:
        detail = f"They could not all be tried in a temporary folder: {error}."
        yield Check("programs", "failed", detail, "Correct that, or name a writable folder in TMPDIR.")
    yield _store(settings)


def _programs(settings: Settings, scratch: Settings) -> Iterator[Check]:
    wireshark = _wireshark(scratch)
    yield from wireshark.values()
    if wireshark["dumpcap"].status == "ok":
        yield _capture_rights(scratch)
    else:
        yield Check("capture rights", "warning", "Not checked: that takes dumpcap.", "See dumpcap above.")
    if settings.proxy == "mitmproxy":
        yield _embedded_proxy(settings, scratch)
    else:
        yield _proxy_status(settings)
        yield from _mitmdump_beside_charles(scratch)


def _from_error(name: str, status: Literal["warning", "failed"], message: object) -> Check:
    """Our messages give the cause, then what to do."""
    cause, _, fix = str(message).partition(". ")
    return Check(name, status, f"{cause}." if fix else cause, fix)


def _reinstall_wireshark(program: programs.Program) -> str:
    return f"Install Wireshark 3.6 or later, or name another with --{program}-path."


def _version(settings: Settings, program: programs.Program) -> Check:
    reinstall = _reinstall_wireshark(program)
    try:
        path = programs.locate(settings, program)
        finished = programs.run(settings, program, ["--version"])
    except CapsiftError as error:
        return _from_error(program, "warning" if isinstance(error, DependencyMissing) else "failed", error)
    except OSError as error:
        return Check(program, "failed", f"It cannot be run: {error}.", reinstall)
    version = re.search(rb"Wireshark\D*((\d+)\.(\d+)[.\d]*\d)", finished.stdout)
    if finished.status or not version:
        return Check(program, "failed", f"{path} does not answer as a Wireshark program.", reinstall)
    detail = f"{version[1].decode()} at {path}"
    if (int(version[2]), int(version[3])) < _OLDEST_WIRESHARK:
        return Check(program, "failed", f"{detail} is too old.", reinstall)
    return Check(program, "ok", detail)


def _wireshark(scratch: Settings) -> dict[str, Check]:
    """The check of each program, by its name. dumpcap is put to work by the check of capture rights."""
    checks = {program: _version(scratch, program) for program in get_args(programs.Program)}
    for program in ("capinfos", "editcap", "mergecap", "text2pcap", "tshark"):
        check = checks[program]
        if check.status != "ok":
            continue
        if program == "tshark" and checks["capinfos"].status != "ok":
            detail = f"{check.detail} was not tried: opening a capture takes capinfos too."
            checks[program] = Check(program, "warning", detail, "See capinfos below.")
            continue
        try:
            trials.use_program(scratch, program)
        except Exception as error:  # a broken program's output can trip any of our readers
            detail = f"{check.detail} fails on a test capture: {_one_line(error)}"
            checks[program] = Check(program, "failed", detail, _reinstall_wireshark(program))
    return checks


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def _capture_rights(settings: Settings) -> Check:
    """Anyone may list the interfaces. Asking for one's link types opens it, and captures nothing."""
    finished = programs.run(settings, "dumpcap", ["-D"])
    interfaces = re.findall(rb"^(\d+)\. (.*)", finished.stdout, re.MULTILINE)
    if interfaces:
        number, _ = max(interfaces, key=lambda interface: b"Loopback" in interface[1])
        finished = programs.run(settings, "dumpcap", ["-i", number.decode(), "-L"])
    if interfaces and not finished.status:
        return Check("capture rights", "ok", counted(len(interfaces), "[interface|interfaces]"))
    cause = finished.stderr.partition("\n")[0] or "dumpcap finds no interface."
    fix = _CAPTURE_RIGHTS.get(sys.platform, _CAPTURE_RIGHTS["linux"])
    return Check("capture rights", "warning", f"Files can be read, but no packets captured. {cause}", fix)


def _mitmdump(scratch: Settings, name: str) -> Check:
    try:
        program = mitmdump.find(scratch)
    except DependencyMissing as error:
        return _from_error(name, "failed", error)
    try:
        trials.start_and_stop_the_proxy(scratch)
    except ConfigurationError as error:
        return Check(name, "failed", str(error), "Correct that setting.")
    except (CapsiftError, OSError) as error:
        return Check(name, "failed", f"{program} cannot run the proxy: {_one_line(error)}", _REINSTALL_MITMPROXY)
    return Check(name, "ok", f"{program} starts and stops.")


def _embedded_proxy(settings: Settings, scratch: Settings) -> Check:
    trial = _mitmdump(scratch, "proxy")
    if trial.status != "ok":
        return trial
    status = _proxy_status(settings)
    if status.status == "warning":  # it is not running, and starts when it is needed
        return Check("proxy", "ok", f"{trial.detail} {status.detail} {status.fix}".strip())
    return status


def _mitmdump_beside_charles(scratch: Settings) -> Iterator[Check]:
    """Only `record` needs it then, so nothing is said if there is none."""
    if scratch.mitmdump_path or shutil.which("mitmdump"):
        check = _mitmdump(scratch, "mitmdump")
        if check.status == "failed" and not scratch.mitmdump_path:
            check.status = "warning"  # it merely lies on PATH, and may not be meant for capsift
        yield check


def _proxy_status(settings: Settings) -> Check:
    try:
        status = proxy_for(settings).status()
    except CapsiftError as error:
        return _from_error("proxy", "failed", error)
    except OSError as error:
        return Check("proxy", "failed", f"Not checked: {error}.", "See the store below.")
    if status.reachable:
        return Check("proxy", "ok", f"{status.proxy} at {status.address}")
    return _from_error("proxy", "warning", status.problem)


def _store(settings: Settings) -> Check:
    elsewhere = "or name another folder with --db-path."
    try:
        indexes, data = paths.cache_dir(settings), paths.data_dir(settings)
        for folder in (indexes, data):
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"probe")
            if sys.platform != "win32" and folder.stat().st_mode & 0o077:
                detail = f"{folder} holds raw secrets, and other users have access to it."
                return Check("store", "failed", detail, f"Set its mode to 700, {elsewhere}")
        free_mb = shutil.disk_usage(indexes).free // MB
    except CapsiftError as error:
        return _from_error("store", "failed", error)
    except OSError as error:
        return Check("store", "failed", f"It cannot be written: {error}.", f"Correct that, {elsewhere}")
    detail = f"indexes in {indexes}, cases in {data}, {free_mb:,} MB free"
    if free_mb < _LITTLE_SPACE_MB:
        return Check("store", "warning", detail, f"Free some space (`capsift reset-store --confirm`), {elsewhere}")
    return Check("store", "ok", detail)


def check_clients(installer: Installer, clients: Iterable[Client], *, required: bool) -> Iterator[Check]:
    """Launch each entry. With `required`, a client without one is a failure."""
    launched: dict[str, tuple[bool, str]] = {}
    checked = []
    for client in clients:
        if checks := list(_entries(installer, client, launched)):
            checked.append(client)
            yield from checks
        elif required:
            yield Check(client.name, "failed", "It has no entry.", f"Run `capsift install --client {client.id}`.")
    if not checked and not required:
        yield Check("clients", "warning", "No client has an entry.", "Run `capsift install`.")
    for client, advice in installer.double_entries():
        if client in checked:
            yield _from_error(client.name, "warning", advice)


def _entries(installer: Installer, client: Client, launched: dict[str, tuple[bool, str]]) -> Iterator[Check]:
    from .launcher import try_out

    for path in installer.files(client):
        try:
            entry = ClientFile(client, path).entry
        except CapsiftError as error:
            yield _from_error(client.name, "failed", error)
            continue
        if entry is None:
            continue
        launch = entries.launch_of(client, entry)
        if not launch or "${" in repr(launch):
            detail = f"The entry in {path} was not launched: it has no command, or one that only the client can expand."
            yield Check(client.name, "warning", detail, "Try it in the client.")
            continue
        if repr(launch) not in launched:
            launched[repr(launch)] = try_out(launch)
        works, outcome = launched[repr(launch)]
        detail = f"The entry in {path} {outcome}"
        if not works:
            fix = f"Run `capsift update --client {client.id}`, or uninstall and install to drop the entry's settings."
            yield Check(client.name, "failed", detail, fix)
        elif entry.get("disabled") is True or entry.get("enabled") is False:
            yield Check(client.name, "warning", f"{detail}, but is switched off.", "Switch it on in the client.")
        elif not installer.path and path != (newest := installer.machine.file_in_use(client)):
            fix = f"Run `capsift install --client {client.id}`."
            yield Check(client.name, "warning", f"{detail}, but the client has a newer file, {newest}.", fix)
        else:
            # A launch shows that the entry runs, not that the client reads this file.
            yield Check(client.name, "ok", f"{detail} (location {'' if client.confirmed else 'un'}confirmed)")

"""Checks that Wireshark's programs are installed and work, and that the user may capture packets."""

import re
import sys
from collections.abc import Iterator

from capsift.errors import CapsiftError, DependencyMissing
from capsift.packets.tshark import programs
from capsift.settings import Settings
from capsift.wording import counted

from . import smoke_tests
from .check_result import CheckResult, one_line

_OLDEST_VERSION = (3, 6)
# As in `TShark (Wireshark) 4.4.0`.
_VERSION = re.compile(rb"Wireshark\D*(?P<whole>(?P<major>\d+)\.(?P<minor>\d+)[.\d]*\d)")
# As in `2. lo (Loopback)`.
_INTERFACE = re.compile(r"^(?P<number>\d+)\. (?P<name>.*)", re.MULTILINE)
_HOW_TO_GET_CAPTURE_RIGHTS = {
    "linux": "Run `sudo dpkg-reconfigure wireshark-common` (Debian, Ubuntu) and `sudo usermod -aG wireshark $USER`, "
    "then log in again.",
    "darwin": "Install ChmodBPF, which comes with Wireshark (brew install --cask wireshark-chmodbpf), and restart.",
    "win32": "Install Npcap from npcap.com, without restricting it to administrators.",
}


def check_wireshark(scratch: Settings) -> Iterator[CheckResult]:
    """Check each program's version and try it on a test capture. `scratch` are settings with a temporary store."""
    capinfos = _check_program(scratch, "capinfos")
    dumpcap = _check_version(scratch, "dumpcap")
    yield _check_tshark(scratch, capinfos)
    yield capinfos
    yield _check_program(scratch, "mergecap")
    yield _check_program(scratch, "editcap")
    yield dumpcap
    yield _check_program(scratch, "text2pcap")

    if dumpcap.status == "ok":
        yield _check_capture_rights(scratch)
    else:
        yield CheckResult("capture rights", "warning", "Not checked: that takes dumpcap.", "See dumpcap above.")


def _check_tshark(scratch: Settings, capinfos: CheckResult) -> CheckResult:
    if capinfos.status == "ok":
        return _check_program(scratch, "tshark")
    version_check = _check_version(scratch, "tshark")
    if version_check.status != "ok":
        return version_check
    detail = f"{version_check.detail} was not tried: opening a capture takes capinfos too."
    return CheckResult("tshark", "warning", detail, "See capinfos below.")


def _check_program(scratch: Settings, program: programs.Program) -> CheckResult:
    """Check the program's version and, if that passes, try it on a test capture."""
    version_check = _check_version(scratch, program)
    if version_check.status != "ok":
        return version_check
    try:
        smoke_tests.try_program(scratch, program)
    except Exception as error:  # a broken program's output can trip any of our readers
        detail = f"{version_check.detail} fails on a test capture: {one_line(error)}"
        return CheckResult(program, "failed", detail, _reinstall_advice(program))
    return version_check


def _reinstall_advice(program: programs.Program) -> str:
    return f"Install Wireshark 3.6 or later, or name another with --{program}-path."


def _check_version(settings: Settings, program: programs.Program) -> CheckResult:
    reinstall = _reinstall_advice(program)
    try:
        path = programs.locate(settings, program)
        finished = programs.run(settings, program, ["--version"])
    except DependencyMissing as error:
        return CheckResult.from_error(program, "warning", error)
    except CapsiftError as error:
        return CheckResult.from_error(program, "failed", error)
    except OSError as error:
        return CheckResult(program, "failed", f"It cannot be run: {error}.", reinstall)

    version = _VERSION.search(finished.stdout)
    if finished.status != 0 or not version:
        return CheckResult(program, "failed", f"{path} does not answer as a Wireshark program.", reinstall)
    detail = f"{version['whole'].decode()} at {path}"
    if (int(version["major"]), int(version["minor"])) < _OLDEST_VERSION:
        return CheckResult(program, "failed", f"{detail} is too old.", reinstall)
    return CheckResult(program, "ok", detail)


def _check_capture_rights(settings: Settings) -> CheckResult:
    """Check whether the user may capture packets.

    Listing the interfaces (`-D`) needs no rights. Listing one's link types (`-L`) does, yet captures nothing.
    """
    listing = programs.run(settings, "dumpcap", ["-D"])
    interfaces = list(_INTERFACE.finditer(listing.stdout.decode(errors="replace")))
    if not interfaces:
        return _no_capture_rights(listing.stderr)
    loopbacks = [interface for interface in interfaces if "Loopback" in interface["name"]]
    candidates = loopbacks or interfaces
    link_types = programs.run(settings, "dumpcap", ["-i", candidates[0]["number"], "-L"])
    if link_types.status != 0:
        return _no_capture_rights(link_types.stderr)
    return CheckResult("capture rights", "ok", counted(len(interfaces), "[interface|interfaces]"))


def _no_capture_rights(dumpcap_errors: str) -> CheckResult:
    cause = dumpcap_errors.partition("\n")[0] or "dumpcap finds no interface."
    fix = _HOW_TO_GET_CAPTURE_RIGHTS.get(sys.platform, _HOW_TO_GET_CAPTURE_RIGHTS["linux"])
    return CheckResult("capture rights", "warning", f"Files can be read, but no packets captured. {cause}", fix)

"""Runs the six Wireshark programs, and no others: isolated from the user's profile, streamed, ended on cancellation."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

from capsift import paths, progress
from capsift.errors import (
    DISK_FULL,
    CapsiftError,
    ConfigurationError,
    DependencyMissing,
    ExecutionError,
    InvalidParameter,
    UnsupportedFormat,
)
from capsift.settings import Settings

Program = Literal["tshark", "capinfos", "mergecap", "editcap", "dumpcap", "text2pcap"]
Arguments = Sequence[str | Path]

_INSTALL = {
    "darwin": "brew install wireshark, or the application from wireshark.org",
    "win32": "winget install WiresharkFoundation.Wireshark",
}
_INSTALL_ELSEWHERE = "sudo apt install tshark, or sudo dnf install wireshark-cli"
# The warning about running as root, and GLib's log lines.
_NOISE = re.compile(r"^(Running as user .*| ?\*\* \(.*)$\n?", re.MULTILINE)
# Exit statuses differ between versions and mean several things in each, so failures are told apart by their words.
_BREAKS_OFF = re.compile(r"cut short|damaged or corrupt|cannot be decompressed|Less data was read")
_NO_CAPTURE = re.compile(r"isn't a capture file|contains record data that")
_BAD_OPTION = re.compile(r"-o flag|Invalid -[a-z] |[Dd]ecode as|layer type|Unknown protocol|isn't valid for|selector")
_BAD_FIELDS = re.compile(r"Some fields aren't valid:((?:\s*\n\t.+)+)")
_STOP_WAIT_S = 3
_HIGHEST_ORDINARY_STATUS = 128
_WINDOWS_ABORT_STATUS = 3


class UnknownFields(InvalidParameter):
    """tshark lacks these fields. Their `names` are kept, so that a probe can leave them out."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"Wireshark has no field {', '.join(names)}.")
        self.names = names


class Finished(NamedTuple):
    """A program that has ended."""

    program: Program
    status: int
    stdout: bytes
    stderr: str

    @property
    def breaks_off(self) -> bool:
        """Whether the capture is cut short or damaged part-way. What came before that was read."""
        return bool(_BREAKS_OFF.search(self.stderr))

    @property
    def crashed(self) -> bool:
        """Whether it ended by a signal, a Windows exception or `abort`, and not with a complaint of its own."""
        was_killed = self.status < 0 or self.status > _HIGHEST_ORDINARY_STATUS
        was_aborted = sys.platform == "win32" and self.status == _WINDOWS_ABORT_STATUS
        return was_killed or was_aborted

    def raise_if_failed(self) -> None:
        """Raise a CapsiftError if the program failed. A capture that breaks off is not a failure."""
        if self.status and not self.breaks_off:
            raise _error_for(self)

    def checked(self) -> "Finished":
        """Return itself, unless `raise_if_failed` raises."""
        self.raise_if_failed()
        return self


def _error_for(finished: Finished) -> CapsiftError:
    stderr = finished.stderr.removeprefix(f"{finished.program}: ")
    bad_fields = _BAD_FIELDS.search(stderr)
    if bad_fields:
        return UnknownFields([name.strip() for name in bad_fields[1].strip().splitlines()])
    if "no space left" in stderr.lower():
        return ExecutionError(DISK_FULL)
    if _NO_CAPTURE.search(stderr):
        return UnsupportedFormat(
            "Wireshark cannot read the file: it is not a packet capture, or is of an unknown kind."
        )
    if _BAD_OPTION.search(stderr):
        return InvalidParameter(f"Wireshark refuses a decode_as rule or a preference: {stderr.splitlines()[0]}")
    message = stderr[:1000] or "no message"
    return ExecutionError(f"{finished.program} failed with status {finished.status}: {message}")


def locate(settings: Settings, program: Program) -> Path:
    """Return the program's file. Raises DependencyMissing, or ConfigurationError if its setting names no program."""
    configured = getattr(settings, f"{program}_path")
    if configured:
        executable = _configured_program(configured)
        if not executable:
            raise ConfigurationError(
                f"The setting {program}_path names {configured}, which is not a program. Correct it."
            )
        return executable
    folders = os.get_exec_path() + [str(folder) for folder in _usual_folders()]
    tshark = _configured_program(settings.tshark_path) if settings.tshark_path else None
    if tshark:  # the other programs of the same installation come first
        folders.insert(0, str(tshark.parent))
    found = shutil.which(program, path=os.pathsep.join(folders))
    if not found:
        raise DependencyMissing(
            f"Packet captures need Wireshark's {program}, which was not found. Install it "
            f"({_INSTALL.get(sys.platform, _INSTALL_ELSEWHERE)}), or name it with --{program}-path."
        )
    return Path(found).absolute()


def _configured_program(setting: str) -> Path | None:
    """Return the program that a setting names, by its path or by a bare name that is sought on PATH."""
    found = shutil.which(os.path.expanduser(setting))  # noqa: PTH111 - a Path would turn ./tshark into a bare name
    return Path(found).absolute() if found else None


def _usual_folders() -> list[Path]:
    """Return the folders that Wireshark's installers use. They do not add them to PATH."""
    if sys.platform == "win32":
        roots = [os.environ.get(name, "") for name in ("ProgramFiles", "ProgramFiles(x86)")]
        roots.append(str(Path(os.environ.get("LOCALAPPDATA", ""), "Programs")))
        return [Path(root, "Wireshark") for root in roots if Path(root).is_absolute()]
    if sys.platform == "darwin":
        application = "Applications/Wireshark.app/Contents/MacOS"
        return [Path("/", application), Path.home() / application, Path("/opt/homebrew/bin"), Path("/usr/local/bin")]
    return []


def _environment(settings: Settings) -> dict[str, str]:
    """Return an environment with an empty Wireshark profile.

    The user's preferences could switch analysis off or name look-ups on, and their plugins are code.
    """
    profile = paths.private_dir(paths.cache_dir(settings) / "wireshark" / "profile")
    environment = dict(os.environ, TZ="UTC")
    for name in ("WIRESHARK_CONFIG_DIR", "HOME", "XDG_CONFIG_HOME", "APPDATA"):
        environment[name] = str(profile)
    # Numbers and messages are parsed, so they must not be localised. The character set stays: paths depend on it.
    environment.pop("LANGUAGE", None)
    overall_locale = environment.pop("LC_ALL", "")
    if overall_locale:
        environment["LC_CTYPE"] = overall_locale
    for name in ("LC_NUMERIC", "LC_TIME", "LC_MESSAGES", "LC_COLLATE"):
        environment[name] = "C"
    return environment


class Running:
    """A child whose output is read as it comes."""

    def __init__(self, program: Program, process: "subprocess.Popen[bytes]", stderr: IO[bytes]) -> None:
        assert process.stdout is not None
        self.program = program
        self.process = process
        self.stdout = process.stdout
        self._stderr = stderr

    def finish(self) -> Finished:
        """Wait for the program to exit. The result's `stdout` is the output that had not been read yet."""
        rest = self.stdout.read()
        status = self.process.wait()
        progress.checkpoint()
        self._stderr.seek(0)
        stderr = self._stderr.read().decode(errors="replace").replace("\r\n", "\n")
        return Finished(self.program, status, rest, _NOISE.sub("", stderr).strip())


def _command(settings: Settings, program: Program, arguments: Arguments) -> list[str]:
    executable = str(locate(settings, program))
    words = [str(argument) for argument in arguments]
    if any("\0" in word for word in words):
        raise InvalidParameter("An argument holds a NUL character. In a filter, write it as \\x00.")
    # -n switches name look-ups off. It is left out for a report (-G), which must be the first argument.
    is_report = words[:1] == ["-G"]
    if program == "tshark" and not is_report:
        return [executable, "-n", *words]
    return [executable, *words]


@contextmanager
def started(
    settings: Settings, program: Program, arguments: Arguments, stdin: IO[bytes] | None = None
) -> Iterator[Running]:
    """Start the program. It does not outlive the block, so a reader may stop early."""
    command = _command(settings, program, arguments)
    # stderr goes to a file, which needs no thread to drain it.
    with tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=_environment(settings),
            bufsize=1 << 16,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        running = Running(program, process, stderr)
        try:
            with progress.on_cancel(process.kill):
                yield running
        finally:
            process.kill()
            running.stdout.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_WAIT_S)


def run(settings: Settings, program: Program, arguments: Arguments, stdin: IO[bytes] | None = None) -> Finished:
    """Run a program whose output is short. A failure is returned, and not raised."""
    with started(settings, program, arguments, stdin) as running:
        return running.finish()


def lines(settings: Settings, arguments: Arguments) -> Iterator[bytes]:
    """Yield tshark's output line by line. A failure is raised at the end; closing the iterator ends tshark."""
    with started(settings, "tshark", arguments) as running:
        for line in running.stdout:
            yield line.rstrip(b"\r\n")
        running.finish().raise_if_failed()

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
_NOISE = re.compile(r"^(Running as user .*| ?\*\* \(.*)$\n?", re.MULTILINE)
# Exit statuses differ between versions and mean several things in each, so failures are told apart by their words.
_BREAKS_OFF = re.compile(r"cut short|damaged or corrupt|cannot be decompressed|Less data was read")
_NO_CAPTURE = re.compile(r"isn't a capture file|contains record data that")
_BAD_OPTION = re.compile(r"-o flag|Invalid -[a-z] |[Dd]ecode as|layer type|Unknown protocol|isn't valid for|selector")
_BAD_FIELDS = re.compile(r"Some fields aren't valid:((?:\s*\n\t.+)+)")
_STOP_WAIT_S = 3


class UnknownFields(InvalidParameter):
    """It names the fields, so that a probe can leave them out."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"Wireshark has no field {', '.join(names)}.")
        self.names = names


class Finished(NamedTuple):
    program: Program
    status: int
    stdout: bytes
    stderr: str

    @property
    def breaks_off(self) -> bool:
        """The capture is cut short or damaged part-way. What came before that was read."""
        return bool(_BREAKS_OFF.search(self.stderr))

    @property
    def crashed(self) -> bool:
        """It ended by a signal, a Windows exception or `abort`, and not with a complaint of its own."""
        return self.status < 0 or self.status > 128 or (sys.platform == "win32" and self.status == 3)

    def checked(self) -> "Finished":
        """Raise what a failure amounts to. A capture that breaks off is none."""
        if self.status and not self.breaks_off:
            raise _failure(self)
        return self


def _failure(finished: Finished) -> CapsiftError:
    said = finished.stderr.removeprefix(f"{finished.program}: ")
    if fields := _BAD_FIELDS.search(said):
        return UnknownFields([name.strip() for name in fields[1].strip().splitlines()])
    if "no space left" in said.lower():
        return ExecutionError(DISK_FULL)
    if _NO_CAPTURE.search(said):
        return UnsupportedFormat("Wireshark cannot read the file: it is no packet capture, or of a kind unknown to it.")
    if _BAD_OPTION.search(said):
        return InvalidParameter(f"Wireshark refuses a decode_as rule or a preference: {said.splitlines()[0]}")
    return ExecutionError(f"{finished.program} failed with status {finished.status}: {said[:1000] or 'no message'}")


def locate(settings: Settings, program: Program) -> Path:
    if chosen := getattr(settings, f"{program}_path"):
        if not (found := shutil.which(Path(chosen).expanduser())):
            raise ConfigurationError(f"The setting {program}_path names {chosen}, which is not a program. Correct it.")
        return Path(found).absolute()
    beside_tshark = [Path(settings.tshark_path).expanduser().parent] if settings.tshark_path else []
    folders = [*beside_tshark, *os.get_exec_path(), *_usual_folders()]
    if not (found := shutil.which(program, path=os.pathsep.join(map(str, folders)))):
        raise DependencyMissing(
            f"Packet captures need Wireshark's {program}, which was not found. Install it "
            f"({_INSTALL.get(sys.platform, _INSTALL_ELSEWHERE)}), or name it with --{program}-path."
        )
    return Path(found).absolute()


def _usual_folders() -> list[Path]:
    if sys.platform == "win32":
        roots = [os.environ.get(name, "") for name in ("ProgramFiles", "ProgramFiles(x86)")]
        roots.append(str(Path(os.environ.get("LOCALAPPDATA", ""), "Programs")))
        return [Path(root, "Wireshark") for root in roots if Path(root).is_absolute()]
    if sys.platform == "darwin":
        applications = [root / "Applications/Wireshark.app/Contents/MacOS" for root in (Path("/"), Path.home())]
        return [*applications, Path("/opt/homebrew/bin"), Path("/usr/local/bin")]
    return []


def _environment(settings: Settings) -> dict[str, str]:
    """The user's preferences could switch analysis off or name look-ups on, and their plugins are code."""
    profile = str(paths.private_dir(paths.cache_dir(settings) / "wireshark" / "profile"))
    homes = dict.fromkeys(("WIRESHARK_CONFIG_DIR", "HOME", "XDG_CONFIG_HOME", "APPDATA"), profile)
    environment = {**os.environ, **homes, "TZ": "UTC"}
    # Numbers and messages are parsed, so they must not be localised. The character set stays: paths depend on it.
    environment.pop("LANGUAGE", None)
    for_everything = environment.pop("LC_ALL", "")
    if for_everything:
        environment["LC_CTYPE"] = for_everything
    environment.update(dict.fromkeys(("LC_NUMERIC", "LC_TIME", "LC_MESSAGES", "LC_COLLATE"), "C"))
    return environment


class Running:
    """A child whose output is read as it comes."""

    def __init__(self, program: Program, process: "subprocess.Popen[bytes]", stderr: IO[bytes]) -> None:
        assert process.stdout is not None
        self.program, self.process, self.stdout, self._stderr = program, process, process.stdout, stderr

    def finish(self) -> Finished:
        """Wait for the end. `stdout` is what was not read yet."""
        rest = self.stdout.read()
        status = self.process.wait()
        progress.checkpoint()
        self._stderr.seek(0)
        said = self._stderr.read().decode(errors="replace").replace("\r\n", "\n")
        return Finished(self.program, status, rest, _NOISE.sub("", said).strip())


@contextmanager
def started(
    settings: Settings, program: Program, arguments: Arguments, stdin: IO[bytes] | None = None
) -> Iterator[Running]:
    """The child does not outlive the block, so a reader may stop early."""
    command = [str(locate(settings, program)), *map(str, arguments)]
    # No name look-ups. A report (-G) must be the first argument, and makes none.
    if program == "tshark" and command[1:2] != ["-G"]:
        command.insert(1, "-n")
    if any("\0" in argument for argument in command):
        raise InvalidParameter("An argument holds a NUL character. In a filter, write it as \\x00.")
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
    """For short output. Call `.checked()` on the result, unless you judge the failure yourself."""
    with started(settings, program, arguments, stdin) as running:
        return running.finish()


def lines(settings: Settings, arguments: Arguments) -> Iterator[bytes]:
    """tshark's output, line by line. A failure is raised at the end; closing the iterator ends tshark."""
    with started(settings, "tshark", arguments) as running:
        for line in running.stdout:
            yield line.rstrip(b"\r\n")
        running.finish().checked()

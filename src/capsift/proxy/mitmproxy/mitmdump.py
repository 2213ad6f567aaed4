"""A mitmdump process with our addon. They talk through the files of one private folder, so there is no control port.

control.json   we write: whether to record, and how to throttle
running.json   the addon writes it once it listens, and stops when it is removed
spool/         the addon writes a flow file for each state of an exchange; we take them
"""

import json
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import msgspec

from capsift import cache, paths, progress
from capsift.content.domains import is_loopback
from capsift.errors import ConfigurationError, DependencyMissing, ExecutionError
from capsift.settings import Settings

IDLE_HOURS = 1
_ADDON = Path(__file__).with_name("addon") / "capsift_addon.py"
_START_S = 60
_STOP_S = 5
_detached: ContextVar[bool] = ContextVar("detached", default=False)


class Running(msgspec.Struct):
    pid: int
    host: str
    port: int
    detached: bool


class Control(msgspec.Struct):
    recording: bool = True
    preset: str = ""
    link: tuple[float, float, float] | None = None
    """While throttling: kilobits a second down and up, and the round trip in milliseconds."""


@contextmanager
def outliving_this_process() -> Iterator[None]:
    """A proxy ends with the process that started it. One started in this block, by a single command, goes on."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def find(settings: Settings) -> str:
    if program := shutil.which(str(Path(settings.mitmdump_path or "mitmdump").expanduser())):
        return str(Path(program).absolute())
    where = f"at {settings.mitmdump_path}" if settings.mitmdump_path else "on PATH"
    raise DependencyMissing(
        f"The embedded proxy needs mitmdump, which is not {where}. Install it with `uv tool install mitmproxy`, "
        "or set --mitmdump-path."
    )


def home(settings: Settings) -> Path:
    """What outlasts a process: the rules, and the authority that clients have been told to trust."""
    return paths.private_dir(paths.data_dir(settings) / "mitmproxy")


def rules_file(settings: Settings) -> Path:
    return home(settings) / "rules.json"


def ca_certificate(settings: Settings) -> Path:
    return home(settings) / "mitmproxy-ca-cert.pem"


def write_json(file: Path, value: Any) -> None:
    with paths.replacing(file) as draft:
        draft.write_bytes(msgspec.json.encode(value))


class Mitmdump:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, paths.private_dir(folder)
        self._spool = paths.private_dir(folder / "spool")
        self._running_file, self._control_file = folder / "running.json", folder / "control.json"

    def running(self) -> Running | None:
        import psutil

        with suppress(OSError, msgspec.DecodeError, psutil.Error):
            running = msgspec.json.decode(self._running_file.read_bytes(), type=Running)
            # The process id may have passed to another program.
            if f"capsift_folder={self._folder}" in psutil.Process(running.pid).cmdline():
                os.utime(self._running_file)  # someone still looks after it
                return running
        return None

    @property
    def control(self) -> Control:
        return msgspec.json.decode(paths.retry_while_in_use(self._control_file.read_bytes), type=Control)

    @control.setter
    def control(self, control: Control) -> None:
        write_json(self._control_file, control)

    def spooled(self) -> list[Path]:
        """Flow files named `ORDER.ID.VERSION.open` or `.done`, by the order of their requests."""
        return sorted(file for file in self._spool.iterdir() if file.suffix in (".open", ".done"))

    def start(self, host: str, port: int, credentials: str) -> Running:
        _check_exposure(host, port, credentials)
        with cache.locked(home(self._settings) / "start.lock"):  # the first start creates the authority
            return self._launch(host, port, credentials)

    def _launch(self, host: str, port: int, credentials: str) -> Running:
        settings, detached = self._settings, _detached.get()
        options = {
            "confdir": home(settings),
            "listen_host": host,
            "listen_port": port,
            "connection_strategy": "lazy",  # so that a mapped host need not exist
            "stream_large_bodies": settings.max_body_bytes,
            "termlog_verbosity": "error",
            "flow_detail": 0,
            "capsift_folder": self._folder,
        }
        if settings.upstream_ca:
            options["ssl_verify_upstream_trusted_ca"] = _upstream_ca(settings)
        command = [find(settings), "--scripts", str(_ADDON)]
        command += [word for name, value in options.items() for word in ("--set", f"{name}={value}")]
        # Not among the arguments, which every user of the machine can see.
        launch = {
            "credentials": credentials,
            "rules": str(rules_file(settings)),
            "idle_s": IDLE_HOURS * 3600 if detached else 0,
            "longest_body": settings.max_body_bytes,
        }
        self._running_file.unlink(missing_ok=True)
        self.control = Control()
        with (self._folder / "mitmdump.log").open("wb") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL if detached else subprocess.PIPE,  # the addon stops when the pipe closes
                stdout=log,
                stderr=log,
                cwd=home(settings),
                env={**os.environ, "CAPSIFT_LAUNCH": json.dumps(launch)},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        try:
            running = self._await_start(process, port)
        except BaseException:
            process.kill()
            process.communicate()
            raise
        threading.Thread(target=_reap, args=(process,), daemon=True).start()
        return running

    def _await_start(self, process: "subprocess.Popen[bytes]", port: int) -> Running:
        deadline = time.monotonic() + _START_S
        while not (running := self.running()):
            if process.poll() is not None or time.monotonic() > deadline:
                said = (self._folder / "mitmdump.log").read_text(encoding="utf-8", errors="replace").strip()
                if "failed to listen" in said:
                    raise ExecutionError(
                        f"The embedded proxy cannot listen on port {port}: it is in use, or the address is not this "
                        "machine's. Choose another --proxy-port; 0 takes any free one."
                    )
                raise ExecutionError(f"mitmdump did not start; capsift needs version 11 or later. {said[-500:]}")
            progress.checkpoint()
            time.sleep(0.02)
        return running

    def stop(self) -> None:
        """The addon first writes what is still in flight."""
        import psutil

        if not (running := self.running()):
            return
        paths.retry_while_in_use(lambda: self._running_file.unlink(missing_ok=True))
        deadline = time.monotonic() + _STOP_S
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(running.pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.02)


def _reap(process: "subprocess.Popen[bytes]") -> None:
    """Also keeps the pipe open for as long as we live."""
    process.wait()
    if process.stdin:
        process.stdin.close()


def _upstream_ca(settings: Settings) -> Path:
    path = Path(settings.upstream_ca).expanduser().resolve()
    if not path.is_file():
        raise ConfigurationError(f"upstream_ca names {path}, which is no file. Name a PEM file, or leave it out.")
    return path


def _check_exposure(host: str, port: int, credentials: str) -> None:
    if not 0 <= port < 65536:
        raise ConfigurationError("proxy_port must be from 1 to 65535, or 0 for any free port.")
    user, _, password = credentials.partition(":")
    # mitmproxy reads `@…` as a file of passwords and `ldap…` as a server.
    if credentials and (not user or not password or ":" in password or user.startswith(("@", "ldap"))):
        raise ConfigurationError("proxy_auth must be USER:PASSWORD with one colon. USER may not start with @ or ldap.")
    if not credentials and not is_loopback(host):
        raise ConfigurationError(
            f"On {host or 'every address'} the proxy would be open to other machines. Set --proxy-auth USER:PASSWORD, "
            "or leave --proxy-host at 127.0.0.1."
        )

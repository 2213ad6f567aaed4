"""Starts and stops mitmdump with capsift's addon."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import msgspec

from capsift import file_locks, file_replacement, paths, progress
from capsift.content.host_names import is_loopback
from capsift.errors import ConfigurationError, DependencyMissing, ExecutionError
from capsift.proxy.detached_process import start_detached
from capsift.proxy.interface import HIGHEST_PORT, OwnServer
from capsift.settings import Settings

from . import private_install, proxy_keep_alive, shared_files, spool
from .throttling_presets import NetworkProfile

IDLE_HOURS = 1
_SECONDS_PER_HOUR = 3600
_ADDON = Path(__file__).with_name("addon") / "capsift_addon.py"
_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 5
_POLL_S = 0.02
_QUOTED_LOG_CHARS = 500
# Where uv, pipx and Homebrew put mitmdump. A desktop client starts the server without these on its PATH.
_USUAL_FOLDERS = ("~/.local/bin", "/opt/homebrew/bin", "/usr/local/bin")
_detached: ContextVar[bool] = ContextVar("detached", default=False)


class ProcessInfo(msgspec.Struct):
    """The content of running.json."""

    pid: int
    host: str
    port: int
    detached: bool
    """Whether it goes on after the processes that use it have ended."""


class Control(msgspec.Struct):
    """The content of control.json."""

    recording: bool = True
    preset: str = ""
    link: NetworkProfile | None = None
    """None while throttling is off."""


@contextmanager
def outliving_this_process() -> Iterator[None]:
    """Let a proxy that is started in this block keep running after this process ends.

    Normally it ends with the last process that has used it.
    """
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def outlives_this_process() -> bool:
    return _detached.get()


def find(settings: Settings) -> str:
    """Return the absolute path of mitmdump. Raises DependencyMissing."""
    for candidate in _program_candidates(settings):
        program = shutil.which(paths.command_name(candidate))
        if program:
            return str(Path(program).absolute())
    advice = f"`{private_install.setup_command()}` to install mitmproxy in a private environment."
    if settings.mitmdump_path:
        raise DependencyMissing(
            f"The embedded proxy needs mitmdump, which is not at {settings.mitmdump_path}. Correct --mitmdump-path, or "
            f"leave it out and run {advice}"
        )
    raise DependencyMissing(f"The embedded proxy needs mitmdump, which is not installed. Run {advice} Then call again.")


def _program_candidates(settings: Settings) -> list[str]:
    if settings.mitmdump_path:
        return [settings.mitmdump_path]
    candidates = []
    private_program = private_install.installed_program()
    if private_program:
        # capsift's own install comes first, since it may have been set up because the mitmdump on PATH is too old.
        candidates.append(str(private_program))
    candidates.append("mitmdump")  # on PATH
    candidates += [f"{folder}/mitmdump" for folder in _USUAL_FOLDERS]
    return candidates


def is_running(folder: Path) -> bool:
    """Return whether a proxy runs in this folder. Unlike `Mitmdump.running`, this does not keep it alive."""
    return _process_in(folder) is not None


def _process_in(folder: Path) -> ProcessInfo | None:
    """Return the process that the folder's running.json names, or None if that proxy no longer runs."""
    import psutil

    with suppress(OSError, msgspec.DecodeError, psutil.Error):
        content = file_replacement.retry_while_in_use((folder / "running.json").read_bytes)
        running = msgspec.json.decode(content, type=ProcessInfo)
        # Another program may have reused the process id, so look for an argument that `Mitmdump._command` passes.
        if f"capsift_folder={folder}" in psutil.Process(running.pid).cmdline():
            return running
    return None


class Mitmdump:
    """Controls one mitmdump process, through the folder that capsift shares with its addon."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self._folder = paths.private_dir(folder)
        self._spool = paths.private_dir(folder / "spool")
        self._running_file = folder / "running.json"
        self._control_file = folder / "control.json"
        self._own_servers_file = folder / "own-servers.json"
        self._log_file = folder / "mitmdump.log"

    def running(self) -> ProcessInfo | None:
        """Return the running process, or None.

        This also restarts the proxy's idle timer. Outside `outliving_this_process`, it keeps the proxy running for as
        long as this process lives.
        """
        running = _process_in(self._folder)
        if running:
            with suppress(OSError):  # it is stopping
                os.utime(self._running_file)
            if not _detached.get():
                proxy_keep_alive.register_user(self._folder)
        return running

    def detach_if_wanted(self) -> None:
        """Within `outliving_this_process`, detach a running proxy, so that it no longer ends with its users."""
        running = self.running()
        if running and _detached.get() and not running.detached:
            running.detached = True
            shared_files.write_json(self._running_file, running)

    def read_control(self) -> Control:
        return msgspec.json.decode(file_replacement.retry_while_in_use(self._control_file.read_bytes), type=Control)

    def write_control(self, control: Control) -> None:
        shared_files.write_json(self._control_file, control)

    def own_servers(self) -> list[OwnServer]:
        try:
            content = file_replacement.retry_while_in_use(self._own_servers_file.read_bytes)
        except FileNotFoundError:
            return []
        return msgspec.json.decode(content, type=list[OwnServer])

    def trust(self, servers: Iterable[OwnServer]) -> None:
        """Accept any certificate from these servers too, until the proxy stops."""
        distinct_servers = list(dict.fromkeys([*self.own_servers(), *servers]))
        shared_files.write_json(self._own_servers_file, distinct_servers)

    def spooled_files(self) -> list[Path]:
        return spool.flow_files(self._spool)

    def start(self, host: str, port: int, credentials: str) -> ProcessInfo:
        """Start mitmdump and wait until it listens. Raises ConfigurationError or ExecutionError."""
        _check_listen_settings(host, port, credentials)
        with file_locks.locked(shared_files.home(self._settings) / "start.lock"):  # the first start creates the CA
            return self._launch(host, port, credentials)

    def _launch(self, host: str, port: int, credentials: str) -> ProcessInfo:
        detached = _detached.get()
        command = self._command(host, port)
        self._running_file.unlink(missing_ok=True)
        self._own_servers_file.unlink(missing_ok=True)
        self.write_control(Control())
        if not detached:
            proxy_keep_alive.register_user(self._folder)  # before the start, or the addon would find no user and stop
        process = start_detached(
            command, self._log_file, shared_files.home(self._settings), self._environment(credentials, detached)
        )
        try:
            running = self._await_start(process, port)
        except BaseException:
            process.kill()
            process.wait()
            raise
        return running

    def _command(self, host: str, port: int) -> list[str]:
        settings = self._settings
        options = {
            "confdir": shared_files.home(settings),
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
        for name, value in options.items():
            command += ["--set", f"{name}={value}"]
        return command

    def _environment(self, credentials: str, detached: bool) -> dict[str, str]:
        """Return mitmdump's environment.

        It carries the addon's settings, because any user of the machine can see a process's arguments.
        """
        addon_settings = {
            "credentials": credentials,
            "rules": str(shared_files.rules_file(self._settings)),
            "detached": detached,
            "idle_s": IDLE_HOURS * _SECONDS_PER_HOUR,
            "longest_body": self._settings.max_body_bytes,
        }
        return {**os.environ, "CAPSIFT_LAUNCH": json.dumps(addon_settings)}

    def _await_start(self, process: "subprocess.Popen[bytes]", port: int) -> ProcessInfo:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while True:
            running = self.running()
            if running:
                return running
            if process.poll() is not None or time.monotonic() > deadline:
                raise self._start_failure(port)
            progress.checkpoint()
            time.sleep(_POLL_S)

    def _start_failure(self, port: int) -> ExecutionError:
        log = self._log_file.read_text(encoding="utf-8", errors="replace").strip()
        if "failed to listen" in log:
            return ExecutionError(
                f"The embedded proxy cannot listen on port {port}: it is in use, or the address is not this "
                "machine's. Choose another --proxy-port; 0 takes any free one."
            )
        return ExecutionError(
            f"mitmdump did not start; capsift needs version 11 or later. `{private_install.setup_command()}` installs "
            f"one. {log[-_QUOTED_LOG_CHARS:]}"
        )

    def stop(self) -> None:
        """Ask the addon to stop, so that it first writes what is in flight. A process that lingers is killed."""
        import psutil

        running = self.running()
        if not running:
            return
        file_replacement.retry_while_in_use(
            lambda: self._running_file.unlink(missing_ok=True)
        )  # the addon's signal to stop
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(running.pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(_POLL_S)


def _upstream_ca(settings: Settings) -> Path:
    path = Path(settings.upstream_ca).expanduser().resolve()
    if not path.is_file():
        raise ConfigurationError(f"upstream_ca names {path}, which is not a file. Name a PEM file, or leave it out.")
    return path


def _is_user_and_password(credentials: str) -> bool:
    user, _, password = credentials.partition(":")
    if user.startswith(("@", "ldap")):  # mitmproxy reads `@…` as a file of passwords and `ldap…` as a server
        return False
    return bool(user and password) and ":" not in password


def _check_listen_settings(host: str, port: int, credentials: str) -> None:
    if not 0 <= port <= HIGHEST_PORT:
        raise ConfigurationError("proxy_port must be from 1 to 65535, or 0 for any free port.")
    if credentials and not _is_user_and_password(credentials):
        raise ConfigurationError("proxy_auth must be USER:PASSWORD with one colon. USER may not start with @ or ldap.")
    if not credentials and not is_loopback(host):
        raise ConfigurationError(
            f"On {host or 'every address'} the proxy would be open to other machines. Set --proxy-auth USER:PASSWORD, "
            "or leave --proxy-host at 127.0.0.1."
        )

"""Starts and stops an app's servers."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

from .system import LOOPBACK, HarnessError, app_environment, wait_until

START_SECONDS = 240
STOP_SECONDS = 15


def is_open(port):
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


class Servers:
    """Processes that run for the length of a `with` block, each in a process group of its own."""

    def __init__(self, commands, ports, log, environment):
        self.commands = commands
        self.ports = ports
        self.log = log
        self.environment = app_environment() | environment
        self.processes = []

    def __enter__(self):
        for port in self.ports:
            if is_open(port):
                raise HarnessError(f"Another program listens on port {port}")
        try:
            self.start()
            if not wait_until(self.are_listening, START_SECONDS):
                raise HarnessError(f"Not all of the ports {self.ports} opened. See {self.log}")
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        with self.log.open("w") as log:
            for command in self.commands:
                process = subprocess.Popen(
                    [str(word) for word in command],
                    cwd=self.log.parent,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
                self.processes.append(process)

    def are_listening(self):
        for process in self.processes:
            if process.poll() is not None:
                raise HarnessError(f"{process.args[0]} exited {process.returncode}\n{self.log.read_text()[-1500:]}")
        return all(is_open(port) for port in self.ports)

    def stop(self):
        for process in reversed(self.processes):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(STOP_SECONDS)
            # Workers may outlive their parent.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        wait_until(lambda: not any(is_open(port) for port in self.ports), STOP_SECONDS)


def set_up(flow):
    """Installs the app and makes its folder. Returns whether the folder is new."""
    for need in flow.needs:
        need.install()
    stamp = flow.folder / ".set-up"
    if stamp.exists():
        return False
    shutil.rmtree(flow.folder, ignore_errors=True)
    flow.folder.mkdir(parents=True)
    flow.set_up()
    stamp.touch()
    return True


@contextmanager
def running(flow):
    """Runs the app, with none of its earlier sessions."""
    flow.drop_sessions()
    with Servers(flow.commands(), (flow.port, *flow.other_ports), flow.folder / "app.log", flow.environment()):
        flow.prepare()
        yield

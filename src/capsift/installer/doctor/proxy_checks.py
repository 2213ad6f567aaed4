"""Checks the proxy that the settings choose, and mitmdump."""

import shutil
from collections.abc import Iterator

from capsift.errors import CapsiftError, ConfigurationError, DependencyMissing
from capsift.proxy.backends import proxy_for
from capsift.proxy.mitmproxy import mitmdump
from capsift.settings import Settings

from . import smoke_tests
from .check_result import CheckResult, one_line

_REINSTALL_ADVICE = "Install a current one with `uv tool install mitmproxy`, or name another with --mitmdump-path."


def check_proxy(settings: Settings, scratch: Settings) -> Iterator[CheckResult]:
    """Check the status of the user's own proxy, and try mitmdump with the `scratch` settings."""
    if settings.proxy == "mitmproxy":
        yield _check_embedded_proxy(settings, scratch)
        return
    yield _check_status(settings)

    # With Charles as the proxy, only `record` needs mitmdump, so a missing one is not reported.
    if scratch.mitmdump_path or shutil.which("mitmdump"):
        result = _check_mitmdump(scratch, "mitmdump")
        if result.status == "failed" and not scratch.mitmdump_path:
            result.status = "warning"  # it was only found on PATH, and may not be meant for capsift
        yield result


def _check_embedded_proxy(settings: Settings, scratch: Settings) -> CheckResult:
    program = _check_mitmdump(scratch, "proxy")
    if program.status != "ok":
        return program
    running = _check_status(settings)
    if running.status == "warning":  # it is not running, and starts when it is needed
        return CheckResult("proxy", "ok", f"{program.detail} {running.detail} {running.fix}".strip())
    return running


def _check_mitmdump(scratch: Settings, name: str) -> CheckResult:
    try:
        program = mitmdump.find(scratch)
    except DependencyMissing as error:
        return CheckResult.from_error(name, "failed", error)
    try:
        smoke_tests.start_and_stop_the_proxy(scratch)
    except ConfigurationError as error:
        return CheckResult(name, "failed", str(error), "Correct that setting.")
    except (CapsiftError, OSError) as error:
        return CheckResult(name, "failed", f"{program} cannot run the proxy: {one_line(error)}", _REINSTALL_ADVICE)
    return CheckResult(name, "ok", f"{program} starts and stops.")


def _check_status(settings: Settings) -> CheckResult:
    try:
        status = proxy_for(settings).status()
    except CapsiftError as error:
        return CheckResult.from_error("proxy", "failed", error)
    except OSError as error:
        return CheckResult("proxy", "failed", f"Not checked: {error}.", "See the store below.")
    if status.reachable:
        return CheckResult("proxy", "ok", f"{status.proxy} at {status.address}")
    return CheckResult.from_error("proxy", "warning", status.problem)

"""Checks the configured proxy, which is either Charles or the embedded one run by mitmproxy's `mitmdump`."""

from collections.abc import Iterator

from capsift.errors import CapsiftError, ConfigurationError, DependencyMissing
from capsift.proxy.backends import proxy_for
from capsift.proxy.mitmproxy import mitmdump, private_install
from capsift.settings import Settings
from capsift.sources.live.proxy_choice import with_chosen_proxy

from . import smoke_tests
from .check_result import CheckResult, one_line


def check_proxy(settings: Settings, scratch: Settings) -> Iterator[CheckResult]:
    """Check the configured proxy's status, and that mitmdump starts. `scratch` are settings with a temporary store."""
    if settings.proxy == "mitmproxy":
        yield _check_embedded_proxy(settings, scratch)
        return
    yield _check_status(settings)

    # With Charles as the proxy, only `record` needs mitmdump, so a missing one is not reported.
    is_named_by_user = bool(scratch.mitmdump_path)
    if not is_named_by_user and _why_mitmdump_is_missing(scratch):
        return
    result = _check_mitmdump(scratch, "mitmdump")
    if result.status == "failed" and not is_named_by_user:
        result.status = "warning"  # it was only found on PATH, and may not be meant for capsift
    yield result


def _check_embedded_proxy(settings: Settings, scratch: Settings) -> CheckResult:
    """Check mitmdump and then the proxy's status, and give both as one result."""
    program_result = _check_mitmdump(scratch, "proxy")
    if program_result.status != "ok":
        return program_result
    result = _check_status(settings)
    if result.status == "ok":
        result.detail = f"{program_result.detail} {result.detail}"
    return result


def _why_mitmdump_is_missing(settings: Settings) -> DependencyMissing | None:
    try:
        mitmdump.find(settings)
    except DependencyMissing as error:
        return error
    return None


def _check_mitmdump(scratch: Settings, check_name: str) -> CheckResult:
    """Check that mitmdump is installed and can run a proxy. `check_name` labels the result."""
    try:
        program = mitmdump.find(scratch)
    except DependencyMissing as error:
        return CheckResult.from_error(check_name, "failed", error)
    try:
        smoke_tests.start_and_stop_the_proxy(scratch)
    except ConfigurationError as error:
        return CheckResult(check_name, "failed", str(error), "Correct that setting.")
    except (CapsiftError, OSError) as error:
        detail = f"{program} cannot run the proxy: {one_line(error)}"
        fix = f"Install a current one with `{private_install.setup_command()}`, or name another with --mitmdump-path."
        return CheckResult(check_name, "failed", detail, fix)
    return CheckResult(check_name, "ok", f"{program} starts and stops.")


def _check_status(settings: Settings) -> CheckResult:
    """Ask the proxy for its status. One that is not running gets a warning, unless capsift can start it."""
    try:
        status = proxy_for(with_chosen_proxy(settings)).status()
    except CapsiftError as error:
        return CheckResult.from_error("proxy", "failed", error)
    except OSError as error:
        return CheckResult("proxy", "failed", f"Not checked: {error}.", "See the store below.")
    if status.reachable:
        return CheckResult("proxy", "ok", f"{status.proxy} at {status.address}")
    if status.proxy == "charles":
        return CheckResult.from_error("proxy", "warning", status.problem)
    missing = _why_mitmdump_is_missing(settings)
    if missing:
        return CheckResult.from_error("proxy", "warning", missing)
    return CheckResult("proxy", "ok", status.problem)

"""The command `capsift doctor`, which checks the installation and prints a fix for each problem."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from capsift import tools
from capsift.cli.setting_flags import current_settings
from capsift.errors import CapsiftError
from capsift.installer.doctor.check_result import CheckResult
from capsift.installer.doctor.client_checks import check_clients
from capsift.installer.install_operations import Installer

from .shared_options import (
    client_option,
    clients_for,
    format_option,
    installer_for,
    names_specific_clients,
    path_option,
)
from .status_output import print_json, status_cell

_STATUS_WIDTH = 9


@click.command()
@client_option
@path_option
@format_option
def doctor(names: tuple[str, ...], path: Path | None, output: str) -> None:
    """Check Wireshark, capture rights, the proxy, the store and each client's entry."""
    results = []
    for result in _run_checks(installer_for(names, path), names):
        results.append(result)
        if output == "text":
            _print_result(result)  # at once, since the next check may take seconds
    healthy = all(result.status != "failed" for result in results)
    if output == "json":
        print_json({"success": healthy, "checks": results})
    click.get_current_context().exit(0 if healthy else 1)


def _run_checks(installer: Installer, names: Sequence[str]) -> Iterator[CheckResult]:
    clients = clients_for(names)
    try:
        settings = current_settings()
        tools.offered(settings)  # raises for an unknown toolset
    except CapsiftError as error:
        yield CheckResult("settings", "failed", str(error), "Correct that; the machine cannot be checked until then.")
    else:
        from capsift.installer.doctor.machine_checks import check_machine

        yield from check_machine(settings)
    yield from check_clients(installer, clients, required=names_specific_clients(names))


def _print_result(result: CheckResult) -> None:
    click.echo(f"{status_cell(result.status, _STATUS_WIDTH)}{result.name}: {result.detail}")
    if result.fix:
        click.echo(" " * _STATUS_WIDTH + f"Fix: {result.fix}")

"""Offers to set up the embedded proxy during `capsift install`."""

import sys

import click

from capsift.cli.commands.setup_proxy import set_up
from capsift.cli.setting_flags import current_settings
from capsift.errors import CapsiftError, DependencyMissing
from capsift.proxy.mitmproxy import mitmdump, private_install
from capsift.settings import Settings

_QUESTION = "Live traffic without Charles needs mitmproxy. Download it from PyPI into a private environment now?"


def offer_proxy(*, may_ask: bool) -> list[str]:
    """If mitmdump is missing, install it on the user's yes. Returns notes on what was done, or is left to do."""
    settings = current_settings()
    if settings.proxy == "charles" or settings.mitmdump_path or settings.read_only or _has_mitmdump(settings):
        return []
    how_to = f"For live traffic without Charles, run `{private_install.setup_command()}`, which downloads mitmproxy."
    if not may_ask or not _is_interactive():
        return [how_to]
    if not click.confirm(_QUESTION, default=False, err=True):
        return [how_to]
    try:
        return set_up()
    except CapsiftError as error:
        return [str(error), how_to]


def _has_mitmdump(settings: Settings) -> bool:
    try:
        mitmdump.find(settings)
    except DependencyMissing:
        return False
    return True


def _is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()

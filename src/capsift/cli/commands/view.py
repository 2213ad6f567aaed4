"""`capsift view`, which shows a capture in the browser."""

import threading
from typing import Any

import click

from capsift import tools
from capsift.cli.gc_tuning import importing_without_gc
from capsift.cli.setting_flags import current_settings, setting_options
from capsift.cli.tool_commands import option_for

_OPEN_CAPTURE = tools.all_tools()["open_capture"]
_PARAMETERS_NOT_BORROWED = ("source", "reveal")


@click.command()
@click.argument("capture")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, a free one")
@click.option("--no-browser", is_flag=True, help="Only print the link")
def view(capture: str, port: int, no_browser: bool, **flags: Any) -> None:
    """Show a capture in the browser.

    CAPTURE is a path, a URL, the name of an open capture, or live. The first line printed is the link. It works on this
    machine only, until you press Ctrl+C. The other options are those of open-capture.
    """
    with importing_without_gc():
        import webbrowser

        from capsift.viewer.server import Viewer
        from capsift.viewer.session import Session

    options = {}
    for name, value in flags.items():
        if value:
            options[name] = list(value) if isinstance(value, tuple) else value  # a repeated flag comes as a tuple
    viewer = Viewer(Session(current_settings(), capture, options), port)
    click.echo(viewer.link)
    click.echo("Whoever has this link can read the capture from this machine. Press Ctrl+C to stop.", err=True)
    if not no_browser:
        # In a thread, since some browsers keep their caller waiting until they exit.
        threading.Thread(target=webbrowser.open, args=(viewer.launch_link,), daemon=True).start()
    viewer.serve_until_stopped()


def _borrowed_options() -> list[click.Parameter]:
    """Return the options of open-capture, and --no-reveal."""
    options: list[click.Parameter] = []
    for parameter in _OPEN_CAPTURE.parameters.values():
        if parameter.name not in _PARAMETERS_NOT_BORROWED:
            options.append(option_for(parameter))
    for option in setting_options(hidden=False):
        if option.opts[0] == "--no-reveal":
            options.append(option)
    return options


view.params += _borrowed_options()

COMMANDS = [view]

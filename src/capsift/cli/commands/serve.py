"""`capsift serve`, which runs the MCP server."""

import click

from capsift.cli.gc_tuning import importing_without_gc
from capsift.cli.setting_flags import current_settings, setting_options

_SHOWN_SETTINGS = ("--allowed-dirs", "--toolsets", "--read-only", "--no-reveal", "--log-level")
_HTTP_OPTIONS = ("host", "port", "mount_path", "allow_host", "allow_origin")


@click.command()
@click.option("--transport", type=click.Choice(["stdio", "sse", "streamable-http"]), default="stdio", show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Off loopback, --allowed-dirs is required")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free one")
@click.option("--mount-path", default="", metavar="PATH", help="Serve under this prefix")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Another name by which clients reach this server")
@click.option("--allow-origin", multiple=True, metavar="ORIGIN", help="Another Origin to accept")
def serve(
    transport: str, host: str, port: int, mount_path: str, allow_host: tuple[str, ...], allow_origin: tuple[str, ...]
) -> None:
    """Serve MCP on stdio or over HTTP.

    HTTP always needs a bearer token: CAPSIFT_HTTP_TOKEN, or else the one in a private file that is made at first use.
    `capsift settings` lists the other settings.
    """
    if transport == "stdio":
        if any(_was_given(option) for option in _HTTP_OPTIONS):
            raise click.UsageError("stdio has no address. Add --transport streamable-http.")
        with importing_without_gc():
            from capsift.server.stdio import serve_stdio

        serve_stdio(current_settings())
    else:
        from capsift.server.access import ListenAddress
        from capsift.server.http import serve_http

        settings = current_settings()
        endpoint = ListenAddress(host, port, mount_path, allow_host, allow_origin)
        serve_http(settings, endpoint, sse=transport == "sse")


def _was_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is click.core.ParameterSource.COMMANDLINE


# Subcommands hide the flags for settings from their help, but these few matter to anyone who runs a server.
serve.params += [option for option in setting_options(hidden=False) if option.opts[0] in _SHOWN_SETTINGS]

COMMANDS = [serve]

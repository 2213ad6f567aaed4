"""Makes each of capsift's settings a command-line flag, which may come before or after the command's name."""

import logging
import sys
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

import click

from capsift import settings
from capsift.settings import Setting, Settings

C = TypeVar("C", bound=click.Command)
_META_KEY = "capsift.flags"


def _remember_flag(context: click.Context, option: click.Parameter, value: Any) -> None:
    """Store a setting given on the command line in `context.meta`, which a group shares with its subcommand."""
    option_name = option.name or ""
    if context.get_parameter_source(option_name) is not click.core.ParameterSource.COMMANDLINE:
        return
    if isinstance(value, tuple):
        value = ",".join(value)
    flags = context.meta.setdefault(_META_KEY, {})
    flags[option_name.removeprefix("setting_")] = value


def switch_declaration(flag: str, is_on_by_default: bool) -> str:
    """Return click's declaration of a boolean flag, including a `--no-` form if it is on by default."""
    if is_on_by_default:
        return f"{flag}/--no-{flag.removeprefix('--')}"
    return flag


def _option(setting: Setting, hidden: bool) -> click.Option:
    flag = setting.flag
    details: dict[str, Any] = {"multiple": isinstance(setting.default, tuple)}
    if setting.type is bool:
        flag = switch_declaration(flag, setting.default)
        details["is_flag"] = True
    elif get_origin(setting.type) is Literal:
        details["type"] = click.Choice(get_args(setting.type))
    elif setting.type in (int, float):
        details["metavar"] = "N"
    return click.Option(
        [flag, f"setting_{setting.name}"],
        help=setting.description,
        hidden=hidden,
        expose_value=False,
        callback=_remember_flag,
        **details,
    )


@cache
def setting_options(hidden: bool) -> list[click.Option]:
    description = "A settings file to use instead of config.json"
    config = Setting(name="config", type=str, default="", description=description, variables=())
    return [_option(setting, hidden) for setting in (config, *settings.described())]


def with_settings(command: C) -> C:
    """Add the settings' flags to a command. A subcommand hides them, from its help and from completion."""
    own_flags = set()
    for parameter in command.params:
        own_flags.update(parameter.opts)
    for option in setting_options(hidden=not isinstance(command, click.Group)):
        if option.opts[0] not in own_flags:
            command.params.append(option)
    return command


def given_flags() -> dict[str, Any]:
    """Return the settings that were given on the command line, by name. `--config` counts as one."""
    return dict(click.get_current_context().meta.get(_META_KEY, {}))


def current_settings() -> Settings:
    """Load the settings, with the command line's flags applied, and set up logging to match."""
    flags = given_flags()
    config_file = flags.pop("config", "")
    loaded = settings.load(flags, config_file)
    # The log level applies only to capsift's logger, because libraries would log URLs and messages, with their secrets.
    logging.basicConfig(stream=sys.stderr, level=logging.ERROR, format="%(asctime)s %(name)s %(levelname)s %(message)s")
    logging.getLogger("capsift").setLevel(loaded.log_level.upper())
    return loaded

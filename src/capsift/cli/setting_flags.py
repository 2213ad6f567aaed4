"""Settings as flags. They may come before the command or after it."""

import logging
import sys
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

import click

from capsift import settings
from capsift.settings import Setting, Settings

C = TypeVar("C", bound=click.Command)
_FLAGS = "capsift.flags"


def _remember_flag(context: click.Context, option: click.Parameter, value: Any) -> None:
    """Keep a setting that was given on the command line, in a place that the group and its command share."""
    option_name = option.name or ""
    if context.get_parameter_source(option_name) is not click.core.ParameterSource.COMMANDLINE:
        return
    if isinstance(value, tuple):
        value = ",".join(value)
    flags = context.meta.setdefault(_FLAGS, {})
    flags[option_name.removeprefix("setting_")] = value


def switch_declaration(flag: str, is_on_by_default: bool) -> str:
    """Return a boolean flag as click declares it. Only one that is on by default needs a `--no-` form."""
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
def _flags(hidden: bool) -> list[click.Option]:
    config = Setting("config", str, "", "A settings file to use instead of config.json", ())
    return [_option(setting, hidden) for setting in (config, *settings.described())]


def with_settings(command: C) -> C:
    """Let a command take the settings' flags, without repeating them in its help."""
    own_flags = set()
    for parameter in command.params:
        own_flags.update(parameter.opts)
    for flag in _flags(hidden=not isinstance(command, click.Group)):
        if flag.opts[0] not in own_flags:
            command.params.append(flag)
    return command


def given_flags() -> dict[str, Any]:
    """Return the settings on this command line, by name, with `config` among them."""
    return dict(click.get_current_context().meta.get(_FLAGS, {}))


def current_settings() -> Settings:
    flags = given_flags()
    config_file = flags.pop("config", "")
    loaded = settings.load(flags, config_file)
    # Only our own log follows the level: libraries log the URLs and messages that they handle.
    logging.basicConfig(stream=sys.stderr, level=logging.ERROR, format="%(asctime)s %(name)s %(levelname)s %(message)s")
    logging.getLogger("capsift").setLevel(loaded.log_level.upper())
    return loaded

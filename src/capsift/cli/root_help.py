"""Writes `capsift --help`: the commands by job, and no settings."""

import re

import click

from capsift import tools

from .setting_flags import setting_options

# The title of each group of commands, by job, in the order shown. The job of a tool's command is the tool's toolset.
_TITLES = {
    "captures": "Open, diagnose and compare",
    "http": "Read HTTP",
    "provenance": "Trace values and write scripts",
    "packets": "Read packets",
    "security": "Find threats, logins and files",
    "cases": "Keep a case and report on it",
    "live": "Record and change live traffic",
    "setup": "Serve and set up",
}
_COMMANDS_WITHOUT_A_TOOL = {
    "captures": ("view",),
    "live": ("record", "tail", "setup-proxy"),
    "setup": ("serve", "install", "update", "uninstall", "clients", "config", "doctor", "settings", "completion"),
}
UNGROUPED = "Other"
# The space between two sentences.
_SENTENCE_BREAK = re.compile(r"(?<=[.?]) (?=[A-Z])")


class RootCommand(click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the commands first, and then the options, without the many flags of the settings."""
        self.format_commands(ctx, formatter)
        settings = setting_options(hidden=False)
        records = [option.get_help_record(ctx) for option in self.get_params(ctx) if option not in settings]
        with formatter.section("Options"):
            formatter.write_dl([record for record in records if record])

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, self.commands))  # so that the descriptions line up across the groups
        for title, commands in commands_by_job(self).items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(name_width), _summary(command)) for name, command in commands.items()])


def commands_by_job(root: click.Group) -> dict[str, dict[str, click.Command]]:
    """Return the commands by name, under the title of each group that has any."""
    titles_by_command = _group_titles_by_command()
    groups: dict[str, dict[str, click.Command]] = {title: {} for title in (*_TITLES.values(), UNGROUPED)}
    for name, command in root.commands.items():
        if not command.hidden:
            title = titles_by_command.get(name, UNGROUPED)
            groups[title][name] = command
    return {title: commands for title, commands in groups.items() if commands}


def _group_titles_by_command() -> dict[str, str]:
    titles = {}
    for tool in tools.all_tools().values():
        titles[tool.name.replace("_", "-")] = _TITLES[tool.toolset]
    for job, names in _COMMANDS_WITHOUT_A_TOOL.items():
        titles.update(dict.fromkeys(names, _TITLES[job]))
    return titles


def _summary(command: click.Command) -> str:
    return command.short_help or first_sentence(command.help or "")


def first_sentence(text: str) -> str:
    paragraph = text.partition("\n\n")[0]
    return _SENTENCE_BREAK.split(" ".join(paragraph.split()))[0]

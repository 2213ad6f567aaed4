"""The command line: a thin adapter over `tools`, plus the commands in `commands`."""

from .startup import importing_without_gc


def main() -> None:
    with importing_without_gc():
        from . import program

        program.with_all_commands()
    program.main()

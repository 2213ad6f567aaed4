"""The command line: a thin adapter over `tools`, plus the commands in `commands`."""

from .gc_tuning import collect_garbage_rarely, importing_without_gc


def main() -> None:
    with importing_without_gc():
        from . import program

        program.with_all_commands()  # called here for its imports, so that they too run without collection
    collect_garbage_rarely()
    program.main()

"""YARA scans, with the bundled rules and the user's."""

import re
from importlib import resources
from pathlib import Path

from capsift import paths
from capsift.content.text import to_text
from capsift.errors import DependencyMissing, FileNotFound, InvalidParameter
from capsift.settings import Settings, config_dir

_SECONDS_A_FILE = 20


class YaraScanner:
    """`rules` is a file or a folder of them. Those in `yara` in the settings folder always apply."""

    def __init__(self, settings: Settings, rules: str = "") -> None:
        try:
            import yara_x
        except ImportError:
            raise DependencyMissing("YARA scans need an extra: pip install 'capsift[yara]'.") from None

        compiler = yara_x.Compiler()
        compiler.enable_includes(False)  # an include could name any file
        compiler.add_source(resources.files(__package__).joinpath("rules.yar").read_text(encoding="utf-8"))
        for number, file in enumerate([*_rule_files(config_dir() / "yara"), *_named_rules(settings, rules)]):
            compiler.new_namespace(f"user{number}")
            try:
                compiler.add_source(to_text(file.read_bytes()))
            except yara_x.CompileError as error:
                # The full message quotes the file, which may be no rule file at all.
                line = re.search(r"line:(\d+)", str(error))
                cause = str(error).partition("\n")[0].partition("]: ")[2]
                raise InvalidParameter(
                    f"The YARA rules in {file} do not compile{f' at line {line[1]}' if line else ''}: {cause}."
                ) from None
        self._scanner = yara_x.Scanner(compiler.build())
        self._scanner.set_timeout(_SECONDS_A_FILE)

    def matches(self, data: bytes) -> list[str] | None:
        """The names of the rules that match; None if the scan could not be finished."""
        import yara_x

        try:
            return [rule.identifier for rule in self._scanner.scan(data).matching_rules]
        except (yara_x.TimeoutError, yara_x.ScanError):
            return None


def _rule_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("**/*") if file.suffix.lower() in (".yar", ".yara") and file.is_file())


def _named_rules(settings: Settings, rules: str) -> list[Path]:
    if not rules:
        return []
    if not (named := paths.allowed(settings, rules)).is_dir():
        return [paths.readable(settings, rules)]
    if not (files := _rule_files(named)):
        raise FileNotFound(f"There is no .yar or .yara file in {named}. Name a rule file, or a folder that has some.")
    return [paths.readable(settings, file) for file in files]

"""YARA scans, with the bundled rules and the user's."""

import re
from importlib import resources
from pathlib import Path

from capsift import paths
from capsift.content.text import to_text
from capsift.errors import DependencyMissing, FileNotFound, InvalidParameter
from capsift.settings import Settings, config_dir

_SECONDS_PER_FILE = 20
_RULE_SUFFIXES = (".yar", ".yara")


class YaraScanner:
    def __init__(self, settings: Settings, rules: str = "") -> None:
        """`rules` is a file or a folder of them. The rules in the settings folder's `yara` folder always apply."""
        try:
            import yara_x
        except ImportError:
            raise DependencyMissing("YARA scans need an extra: pip install 'capsift[yara]'.") from None

        compiler = yara_x.Compiler()
        compiler.enable_includes(False)  # an include could name any file
        compiler.add_source(resources.files(__package__).joinpath("rules.yar").read_text(encoding="utf-8"))
        user_files = _rule_files_in(config_dir() / "yara") + _named_rule_files(settings, rules)
        for number, file in enumerate(user_files):
            compiler.new_namespace(f"user{number}")
            try:
                compiler.add_source(to_text(file.read_bytes()))
            except yara_x.CompileError as error:
                raise InvalidParameter(_compile_error_message(file, str(error))) from None
        self._scanner = yara_x.Scanner(compiler.build())
        self._scanner.set_timeout(_SECONDS_PER_FILE)

    def matches(self, data: bytes) -> list[str] | None:
        """Return the names of the rules that match, or None if the scan could not be finished."""
        import yara_x

        try:
            return [rule.identifier for rule in self._scanner.scan(data).matching_rules]
        except (yara_x.TimeoutError, yara_x.ScanError):
            return None


def _compile_error_message(file: Path, report: str) -> str:
    """Return the cause and the line of a compile error.

    The compiler's full report is withheld, because it quotes the file, which may be any file.
    """
    first_line = report.partition("\n")[0]  # such as "error[E001]: syntax error"
    cause = first_line.partition("]: ")[2]
    line = re.search(r"line:(\d+)", report)
    place = f" at line {line[1]}" if line else ""
    return f"The YARA rules in {file} do not compile{place}: {cause}."


def _rule_files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("**/*") if file.suffix.lower() in _RULE_SUFFIXES and file.is_file())


def _named_rule_files(settings: Settings, rules: str) -> list[Path]:
    if not rules:
        return []
    path = paths.allowed(settings, rules)
    if not path.is_dir():
        return [paths.readable(settings, rules)]
    files = _rule_files_in(path)
    if not files:
        raise FileNotFound(f"There is no .yar or .yara file in {path}. Name a rule file, or a folder that has some.")
    return [paths.readable(settings, file) for file in files]

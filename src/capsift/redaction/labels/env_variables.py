"""Reads environment variables that no `=` assigns: in a Kubernetes manifest, and in a Dockerfile.

A *sign* is a rough pattern for a fast scan. The exact pattern of a pair is tried only where a sign starts.
"""

from collections.abc import Iterator
from itertools import chain

from capsift.redaction.lazy_regexes import regex

from .label import Label, Standing, Text
from .quoting import QUOTED, as_text, without_quotes
from .scan_patterns import SPACE, matches_at_signs

# `name: DB_PASSWORD`, and `value: ` on the next line.
_YAML_SIGNS = (rf"name: \S*(?i:pass|pwd|secret|token|key)\S*{SPACE}+value: ",)
# `ENV DB_PASSWORD `
_DOCKERFILE_SIGNS = (r"ENV \w*(?:PASS|PWD|SECRET|TOKEN|KEY)\w* ",)
SIGNS = _YAML_SIGNS + _DOCKERFILE_SIGNS

# A string in quotes, or the rest of the line.
_VALUE = rb"(?P<value>" + QUOTED + rb"|[^\r\n]{1,512}+)"
_YAML_PAIR = regex(rb"name: [\"']?(?P<name>[\w.-]{1,80}+)[\"']?\s++value: " + _VALUE)
_DOCKERFILE_PAIR = regex(rb"ENV (?P<name>\w{1,80}+) ++" + _VALUE)


def read(text: Text) -> Iterator[Label]:
    in_yaml = matches_at_signs(_YAML_SIGNS, _YAML_PAIR, text.data)
    in_dockerfile = matches_at_signs(_DOCKERFILE_SIGNS, _DOCKERFILE_PAIR, text.data)
    for pair in chain(in_yaml, in_dockerfile):
        yield Label(as_text(pair["name"]), without_quotes(pair["value"].rstrip()), Standing.SETTING)

"""A chain of requests as a Mermaid graph."""

import re
from collections.abc import Callable, Iterable

from capsift.model import Exchange
from capsift.provenance.dependencies import Link
from capsift.redaction.redactor import PLACEHOLDER, Redactor

_LONGEST_LABEL = 120


def graph(links: list[Link], title: Callable[[Exchange], str], redactor: Redactor) -> str:
    """A node for each request, and an arrow for what one gives another."""
    lines = ["graph TD"]
    for link in links:
        index = link.exchange.index
        lines.append(f"r{index}[{_label(f'{index} {title(link.exchange)}', redactor)}]")
    for link in links:
        for needed in link.needs:
            names = ", ".join(_taken_from(needed, link)) or "login"
            lines.append(f"r{needed} -->|{_label(names, redactor)}| r{link.exchange.index}")
    return "\n".join(lines)


def _taken_from(producer: int, link: Link) -> Iterable[str]:
    sources = (given.source for given in link.inputs)
    taken = (source for source in sources if source.produced_by and source.produced_by.index == producer)
    return dict.fromkeys(source.name or "value" for source in taken)


def _label(text: str, redactor: Redactor) -> str:
    """Masked, and with Mermaid's escape for whatever could be read as its syntax."""
    plain = PLACEHOLDER.sub("…", redactor.text(text))[:_LONGEST_LABEL]
    return '"' + re.sub(r"[^\w /.,:…-]", lambda match: f"#{ord(match[0])};", plain) + '"'

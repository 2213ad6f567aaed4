"""A chain of requests as a Mermaid graph."""

import re
from collections.abc import Callable

from capsift.model import Exchange
from capsift.provenance.request_chain import Link
from capsift.redaction.redactor import PLACEHOLDER, Redactor

_LONGEST_LABEL = 120
_MAY_BE_SYNTAX = re.compile(r"[^\w /.,:…-]")


def graph(links: list[Link], title: Callable[[Exchange], str], redactor: Redactor) -> str:
    """Return a graph with a node for each request, and an arrow to it from each request that it depends on."""
    nodes = []
    arrows = []
    for link in links:
        index = link.exchange.index
        node_label = _label(f"{index} {title(link.exchange)}", redactor)
        nodes.append(f"r{index}[{node_label}]")
        for producer in link.needs:
            arrow_label = _label(link.label_for(producer), redactor)
            arrows.append(f"r{producer} -->|{arrow_label}| r{index}")
    return "\n".join(["graph TD", *nodes, *arrows])


def _label(text: str, redactor: Redactor) -> str:
    """Return the text masked and quoted, with Mermaid's escape for whatever could be read as its syntax."""
    masked = PLACEHOLDER.sub("…", redactor.text(text))  # an ellipsis stands for each masked secret
    escaped = _MAY_BE_SYNTAX.sub(lambda match: f"#{ord(match[0])};", masked[:_LONGEST_LABEL])
    return f'"{escaped}"'

"""The summaries that analyze_protocol offers, one file for each protocol. `framework.protocol` explains the format."""

from .framework.protocol import PROTOCOLS, Protocol

__all__ = ["PROTOCOLS", "Protocol"]

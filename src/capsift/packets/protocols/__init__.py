"""The summaries that analyze_protocol offers, a protocol to a file. `framework.protocol` says how to write one."""

from .framework.protocol import PROTOCOLS, Protocol

__all__ = ["PROTOCOLS", "Protocol"]

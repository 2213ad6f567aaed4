"""The input of every threat check: the capture, and the threat lists to compare it with."""

from functools import cached_property

from capsift.checks.network.context import NetworkContext
from capsift.checks.registry import CannotCheck
from capsift.sources.source import Source

from .list_reader import ThreatList


class ThreatContext:
    def __init__(self, source: Source, lists: list[ThreatList]) -> None:
        self.source = source
        self.lists = lists

    @property
    def has_packets(self) -> bool:
        return self.source.packets is not None

    @cached_property
    def packets(self) -> NetworkContext:
        """The context for packet queries. Raises CannotCheck if the capture has no packets."""
        if self.source.packets is None:
            raise CannotCheck("it needs packets, and the capture holds only HTTP requests")
        # Keep the look-ups and connection attempts whose way back was not captured: the attempt itself is evidence.
        return NetworkContext(self.source.packets.index, with_unseen_answers=True)

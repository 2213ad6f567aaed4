"""One capture file that is to be dissected, and what its traffic and the options imply for that.

*The scan* is capsift's own earlier pass over the file, which made its `Layout`.
"""

from typing import NamedTuple

from capsift.packets.tshark.options import TsharkOptions
from capsift.settings import Settings

from .file_layout import Layout


class FileTask(NamedTuple):
    settings: Settings
    layout: Layout
    previous: Layout | None
    """The file before it in a set."""
    options: TsharkOptions
    total_frames: int
    """The number of frames in the whole set, for reporting progress."""

    @property
    def layouts(self) -> list[Layout]:
        if self.previous:
            return [self.previous, self.layout]
        return [self.layout]

    @property
    def has_calls(self) -> bool:
        """Whether the scan saw the signalling of a VoIP call, such as SIP."""
        return any(layout.facts.call_buckets for layout in self.layouts)

    @property
    def needs_one_pass(self) -> bool:
        """Whether the dissection of one pair of hosts may depend on another's packets, which rules out shards."""
        # A file is irregular if some of its frames are not packets, or if its keys affect several pairs of hosts.
        return self.options.keys_span_hosts or any(layout.facts.irregular for layout in self.layouts)

    @property
    def may_decrypt(self) -> bool:
        """Whether tshark may find more in ciphertext. Any option may be a key, or give a port another meaning."""
        # An irregular file may hold keys other than TLS's, such as WireGuard's.
        may_embed_keys = any(layout.embedded_keylog or layout.facts.irregular for layout in self.layouts)
        return bool(self.options.arguments) or may_embed_keys

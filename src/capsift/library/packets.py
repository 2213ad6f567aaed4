"""Packets and streams as Wireshark shows them."""

from .base import CaptureBase


class PacketMethods(CaptureBase):
    pass

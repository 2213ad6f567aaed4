"""Sending a captured request again."""

from .base import CaptureBase


class ReplayMethods(CaptureBase):
    pass

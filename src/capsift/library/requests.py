"""Listing, reading and searching a capture's HTTP requests."""

from .base import CaptureBase


class RequestMethods(CaptureBase):
    pass

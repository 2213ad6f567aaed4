"""A capture's requests in another format."""

from .base import CaptureBase


class ExportMethods(CaptureBase):
    pass

"""The logins and files in a capture."""

from .base import CaptureBase


class ExtractionMethods(CaptureBase):
    pass

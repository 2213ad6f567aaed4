"""Diagnosis, threat detection and comparison."""

from .base import CaptureBase


class CheckMethods(CaptureBase):
    pass

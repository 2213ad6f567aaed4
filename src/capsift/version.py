"""The version of capsift."""

__version__ = "0.1.0"

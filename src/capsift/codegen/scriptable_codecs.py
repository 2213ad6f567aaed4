"""Tells which codecs a script can use."""

from capsift.codecs.codec import CODECS, Codec


def is_scriptable(codec: Codec) -> bool:
    """Return whether scripts have expressions for the codec."""
    with CODECS.guarding(codec.name):
        return "python" in codec.scripts()
    return False  # The codec raised an error, which `guarding` has reported and suppressed.

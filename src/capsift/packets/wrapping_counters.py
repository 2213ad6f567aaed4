"""SQL for counters that wrap around, such as the sequence numbers of TCP and RTP."""

TCP_SEQUENCE_SPACE = 1 << 32
"""How many sequence numbers TCP has before they wrap around."""


def signed_change(difference: str, *, bits: int) -> str:
    """Return SQL for how far a counter of this many bits moved, given SQL for the difference of two of its values.

    The shorter way round counts. With 16 bits, from 65535 to 1 is a change of 2, and from 1 to 65535 one of -2.
    """
    size = 1 << bits
    half = size // 2
    # Adding `size` keeps the operand of % positive.
    return f"(({difference} + {size + half}) % {size} - {half})"

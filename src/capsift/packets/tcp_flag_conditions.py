"""SQL conditions on the `tcp_flags` column of the packet index."""

from capsift.framing.tcp_flags import ACK, FIN, RST, SYN

IS_SYN = f"tcp_flags & {SYN | ACK} = {SYN}"
IS_SYN_ACK = f"tcp_flags & {SYN | ACK} = {SYN | ACK}"
# The third packet of a handshake, and any later one but a reset.
IS_ACK = f"tcp_flags & {SYN | RST | ACK} = {ACK}"

OPENS_OR_CLOSES = f"tcp_flags & {SYN | FIN | RST} > 0"

"""Logins in HTTP exchanges and in the bytes of connections, on any port and inside decrypted TLS.

tshark names some of these fields, but only on the usual ports and packet by packet, while masking must know every byte
of a password that is split, typed or retransmitted. Each file in `protocols` registers the extractor of one protocol.
"""

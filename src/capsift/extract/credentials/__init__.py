"""Finds logins in HTTP exchanges and in the bytes of connections, on any port and inside decrypted TLS.

Most protocols are parsed here rather than by tshark, which dissects them only on their usual ports and packet by
packet. Masking must know every byte of a password, even one that is split, typed or retransmitted. Each file in
`protocols` registers the extractor of one protocol.
"""

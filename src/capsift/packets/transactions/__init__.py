"""The `transactions` table: a row for each request and its answer, in any protocol that has them.

Most protocols are read from tshark's fields, each by a small file in `protocols` that turns a frame into messages.
`pairing` joins those into transactions. HTTP and DNS come from their own tables, and TLS without keys is inferred.
"""

"""The bytes that connections carried, put in order: as on the wire, and as decrypted."""

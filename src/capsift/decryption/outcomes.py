"""What can become of a value that a rule points at."""

from enum import StrEnum


class Outcome(StrEnum):
    DECRYPTED = "decrypted"
    NOT_ENCRYPTED = "not_encrypted"
    NO_VALUE = "no_value"
    """The exchange has the rule's host and path, but lacks the field or the body that the rule points at."""
    WRONG_KEY = "wrong_key"
    WRONG_IV = "wrong_iv"
    WRONG_LENGTH = "wrong_length"
    UNKNOWN_FORMAT = "unknown_format"
    NO_IV = "no_iv"
    NO_TAG = "no_tag"
    NO_SALT = "no_salt"
    SALTED = "salted"
    NOT_SALTED = "not_salted"
    UNCONFIRMED = "unconfirmed"
    CUT = "cut"
    TOO_LARGE = "too_large"
    NOT_REPLACEABLE = "not_replaceable"


FAILURES = {
    Outcome.WRONG_KEY: "the key, mode or IV is wrong",
    Outcome.WRONG_IV: "the key fits, but the start of the plain text is garbled or missing, so the IV is wrong",
    Outcome.WRONG_LENGTH: "the length does not fit the mode and the IV",
    Outcome.UNKNOWN_FORMAT: "the padding fits, but the plain text is neither Unicode text nor a known format",
    Outcome.NO_IV: "the IV is not where the rule says, or has the wrong length",
    Outcome.NO_TAG: "the tag or the aad is not where the rule says",
    Outcome.NO_SALT: "the salt is not where the rule says, or does not have 8 bytes",
    Outcome.SALTED: "the data starts with Salted__, so give passphrase in place of key and iv",
    Outcome.NOT_SALTED: "the data does not start with Salted__, so give salt too, or key and iv in place of passphrase",
    Outcome.UNCONFIRMED: "too little of the plain text is readable to tell whether the key is right",
    Outcome.CUT: "the capture holds only a part of the body",
    Outcome.TOO_LARGE: "the plain text unpacks to more than max_body_mb",
    Outcome.NOT_REPLACEABLE: "the field lies in a format that cannot hold its plain text; use decode_value",
}
"""The cause of each outcome that leaves ciphertext in place."""


class NotDecrypted(ValueError):
    """A value was not decrypted. The message gives the cause, and never quotes the value or the key."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(FAILURES.get(outcome, "it is not ciphertext in base64 or hex"))
        self.outcome = outcome

"""Reads the sentences in which a mail or a text message hands over a one-time code or a password."""

from collections.abc import Iterator

from capsift.redaction.lazy_regexes import regex

from .label import Label, Standing, Text
from .quoting import as_text
from .scan_patterns import matches_at_signs

# A sign is a quick pattern for where a sentence starts. The exact patterns below are tried only there.
# `verification code is 1`
_CODE_SIGNS = (r"(?i:(?:verification|security|login|sign-in|confirmation|one-time) code) is:? \d",)
# `Your new password is `
_PASSWORD_SIGNS = (r"(?i:your (?:[a-z]+ )?password) is:? ",)
SIGNS = _CODE_SIGNS + _PASSWORD_SIGNS

# `verification code is: 123456`
_CODE = regex(rb"[A-Za-z -]{1,24}+:? ?(\d{4,10}+)")
# `Your new password is hunter22.` The password is the last word of its sentence, line or HTML element.
_PASSWORD = regex(rb"[A-Za-z ]{1,40}? is:? ([^\s<]{6,64}?)(?:\.\s|\.?(?:[\r\n<]|\Z))")


def read(text: Text) -> Iterator[Label]:
    for sentence in matches_at_signs(_CODE_SIGNS, _CODE, text.data):
        yield Label("verification code", as_text(sentence[1]), Standing.CREDENTIAL)
    for sentence in matches_at_signs(_PASSWORD_SIGNS, _PASSWORD, text.data):
        yield Label("password", as_text(sentence[1]), Standing.MENTION)

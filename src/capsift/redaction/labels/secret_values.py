"""Tells a labelled secret from the code, captions, messages and placeholders that stand beside the same names.

A label's `standing` says how its value is written: where the syntax allows only a credential (CREDENTIAL), as a value
in a configuration (SETTING), as a string in a program (LITERAL), or merely after the name, as in a sentence (MENTION).
"""

import re

from capsift.content.field import located
from capsift.redaction.field_rules import is_secret
from capsift.redaction.generated_passwords import is_generated_password
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import Suspicion, is_plain_password, speaks_of_secret, suspicion_of, words_of
from capsift.redaction.value_shapes import is_opaque

from .label import Label, Standing

_MIN_WORD_LENGTH = 4
_MIN_WORDY_KEY_LENGTH = 8
_MIN_SHORT_PASSWORD_LENGTH = 6
_MAX_PHRASE_LENGTH = 200
_PLACEHOLDER = regex(
    r"""\$\{.*|\$\(.*|\{\{.*|\{%.*|\#\{.*|<%.*|\{[\w.]*\}   # a template's variable, or a shell's substitution
      | \$[A-Z_]+\d?|\$[a-z_]+|\$\d|%\w+%|%(?:\(\w+\)|\d\$)?[sdvq]|:[a-z_]+|\?   # a variable or a parameter
      | <[\w\s/-]*>|<REDACTED.*|\[[A-Za-z\s_-]*\]|__\w+__|(?i:your|my)[_-][A-Za-z_-]+
      | [\W_]{0,3}|[*•●xX.#_-]+""",
    re.VERBOSE | re.DOTALL,
)
_PLACEHOLDER_ENDS = ("}", ")", ">", "]", "%", "_")
# What stands beside a secret's name in code, schemas, documentation and status pages.
_NOT_A_VALUE = frozenset(
    "true false null none nil undefined yes off void self this function async await new return string str text int "
    "integer number boolean bool bytes object array any char varchar required optional nullable hidden masked "
    "redacted filtered empty blank unset unknown missing invalid incorrect wrong expired changed unchanged updated "
    "enabled disabled default never always auto prompt ask change reset edit show hide copy forgot save submit "
    "continue cancel login weak medium strong good fair error failed failure success accepted rejected denied "
    "mismatch description value type name example bcrypt argon2 plain plaintext encrypted hashed include omit "
    "same-origin bearer basic input field current confirm create delete remove generate regenerate revoke".split()
)
# The words of a message about a field, in the languages in which frameworks most often give one.
_MESSAGE_WORDS = frozenset(
    "is are was be been not no must should cannot can't don't doesn't too least please enter your characters character "
    "required invalid incorrect wrong missing empty blank match expired changed only if will used "
    "ist muss nicht zu darf est doit pas trop ne debe es demasiado deve não troppo è niet moet".split()
)
# One word in any script, perhaps with the punctuation of a caption.
_WORD_ONLY_CAPTION = regex(r"[^\W\d_]+[:：*.!?…]?")
# Such as `userName`, `user_name` or `user.name`.
_IDENTIFIER = regex(r"[a-z]+(?:[A-Z][a-z]+)+|[A-Za-z]+(?:[_.][A-Za-z]+)+")
# A path, a URL, a selector, a route or markup.
_LOCATOR = regex(r"(?:\.{0,2}/|~/|\w+://)\S*|[#.][A-Za-z][A-Za-z_-]*|.*(?:</|/>|\[\w+=).*")
_LETTERS_AND_DIGITS = regex(r"(?=.*\d)(?=.*[A-Za-z])\S+")
_FOUR_OR_MORE_DIGITS = regex(r"\d{4,}")
# `token` and `credentials` are left out, because they also name a parser's tokens and an option of a request.
_LAST_WORDS_OF_KEYS = ("secret", "key", "apikey")
# What a program has under an ambiguous name such as `key`, for example `"componentDidMount"`.
_PROGRAM_KEY = regex(
    r"""[a-z]{2,} (?: [AEIOU][a-z]++ | [A-Z] (?=[a-z]*[aeiouy]) [a-z]++ ){2,}+   # camel case, with a vowel in each word
      | [a-z]+ \( "[^"]+" \) .*                                                 # a call""",
    re.VERBOSE,
)
# A highlighter's kind of token, such as `string.$S2.delim`.
_GRAMMAR_TOKEN = regex(r"[a-z]+\.\$\w{1,2}(?:\.[a-z]+)*")
# Nine or more alternatives of a regular expression, `if|else|for|…`. A minifier may put them in a variable named `pw`.
_ALTERNATIVES = regex(r"[a-z][a-z\d]*(?:\|[a-z][a-z\d]*){8}.*")


def is_labelled_secret(label: Label, from_client: bool) -> bool:
    """Return whether the label's value is a secret.

    A value that looks generated is judged as a field would be. One that is made of words needs more: a clear name,
    and a syntax that shows it to be a value. Where the syntax allows only a credential, any value but a placeholder
    is a secret.
    """
    name, value, standing = label
    if _is_placeholder(value):
        return False
    if standing is Standing.CREDENTIAL or _is_generated_password_by_name(label):
        return True
    suspicion = suspicion_of(name)
    if suspicion is None:
        return False
    if standing is Standing.LITERAL and not from_client and _is_part_of_program(value, suspicion):
        return False
    if _looks_generated(value) and is_secret(located("assigned", name, value), from_client):
        return True
    return _is_wordy_secret(label, suspicion, from_client)


def _is_placeholder(value: str) -> bool:
    """A template may lack its end where a space cut the value off. A generated password may start like one, too."""
    if not _PLACEHOLDER.fullmatch(value):
        return False
    return value.endswith(_PLACEHOLDER_ENDS) or not is_generated_password(value)


def _is_generated_password_by_name(label: Label) -> bool:
    """True for a generator's jumble that is written as the value of a name such as `password`."""
    is_value = label.standing is not Standing.MENTION
    return is_value and is_plain_password(label.name) and is_generated_password(label.value)


def _looks_generated(value: str) -> bool:
    has_digit = any(map(str.isdecimal, value))
    return has_digit or (is_opaque(value) and not _names_a_secret(value))


def _is_wordy_secret(label: Label, suspicion: Suspicion, from_client: bool) -> bool:
    """Return whether a value that may be mere words is a secret. `suspicion` is what the label's name announces.

    A mere mention is never a secret. One word that a client sends as its password is a secret unless it is a
    keyword. Any other value needs a clear name, must look chosen by a person, and must suit the kind of secret.
    """
    name, value, standing = label
    if standing is Standing.MENTION:
        return False
    if from_client and is_plain_password(name) and " " not in value:
        return value.lower() not in _NOT_A_VALUE
    if suspicion is Suspicion.AMBIGUOUS or not _may_be_chosen_words(label):
        return False
    if suspicion is Suspicion.PASSWORD:
        return _is_wordy_password(label)
    if suspicion is Suspicion.TOKEN:
        return _is_wordy_key(label)
    return is_secret(located("setting", name, value), from_client)  # a recovery phrase, or a card's or person's number


def _is_part_of_program(string: str, suspicion: Suspicion) -> bool:
    """True for a string in a script that looks generated, but is an identifier, a token's kind or a regex."""
    if suspicion is Suspicion.AMBIGUOUS:
        return bool(_PROGRAM_KEY.fullmatch(string))
    if suspicion is Suspicion.TOKEN:
        return bool(_GRAMMAR_TOKEN.fullmatch(string))
    return bool(_ALTERNATIVES.fullmatch(string))


def _may_be_chosen_words(label: Label) -> bool:
    """Return whether a person may have chosen the value as a secret.

    False for what a program or its author wrote: a blank, a keyword, a reference, a caption or a message.
    """
    value = label.value
    if value.isspace():
        return False
    has_plausible_length = _MIN_WORD_LENGTH <= len(value) <= _MAX_PHRASE_LENGTH
    if not has_plausible_length and not value.isdecimal():
        return False
    if value.lower().rstrip(".!?:") in _NOT_A_VALUE or _LOCATOR.fullmatch(value):
        return False
    if _LETTERS_AND_DIGITS.fullmatch(value):  # such as `password123`, though it names a secret
        return True
    return not _is_caption_or_identifier(label)


def _is_caption_or_identifier(label: Label) -> bool:
    """True for words that a programmer wrote: a name for a secret, a message, or a script's identifier or caption."""
    value = label.value
    is_lower_case_word = value.isascii() and value.isalpha() and value.islower()
    if label.standing is Standing.SETTING and is_lower_case_word:
        return is_plain_password(value)  # a person may choose any such word, except `password` itself
    if _names_a_secret(value):
        return True
    if " " in value:
        return _is_message(value)
    if label.standing is Standing.LITERAL:
        is_constant = label.name.isupper() and value.count("-") == 1  # `TOKEN = "auth-token"`
        return is_constant or bool(_IDENTIFIER.fullmatch(value)) or _is_foreign_caption(value)
    return False


def _names_a_secret(value: str) -> bool:
    """True for a caption or a constant, such as `Mot de passe` or `ACCESS_TOKEN`, but not for `supersecret`."""
    if speaks_of_secret(value):
        return True
    is_identifier = len(words_of(value)) > 1 and " " not in value and "-" not in value
    return is_identifier and suspicion_of(value) is not None


def _is_message(value: str) -> bool:
    """True for several words that have the capitals, the punctuation or the vocabulary of a message."""
    words = value.split()
    is_sentence = not (words[0].islower() or value.istitle())  # `Try again`, but not `blue sky` or `Blue Sky`
    has_punctuation = value.endswith((".", ":", "?", "…")) or any(mark in value for mark in "{}()=|<>")
    return is_sentence or has_punctuation or not _MESSAGE_WORDS.isdisjoint(value.lower().split())


def _is_foreign_caption(value: str) -> bool:
    return not value.isascii() and bool(_WORD_ONLY_CAPTION.fullmatch(value))


def _is_wordy_password(label: Label) -> bool:
    """Return whether words or digits are a password, given their name. `password_strength: fair` is only about one."""
    is_too_short_a_number = label.value.isdecimal() and not _FOUR_OR_MORE_DIGITS.fullmatch(label.value)
    if is_too_short_a_number:
        return False
    if is_plain_password(label.name):
        return True
    return label.standing is Standing.SETTING and not _is_about_password(label.name)


def _is_about_password(name: str) -> bool:
    """True if the word for the secret is not the last, as in `password_encoder`."""
    words = words_of(name)
    return len(words) > 1 and suspicion_of(words[-1]) is None


def _is_wordy_key(label: Label) -> bool:
    """Return whether words are a key or a token, as in `secret_key: change me later`.

    A short value, a script's string, or a value with spaces counts only under a name that ends in `secret` or `key`.
    """
    is_named_as_key = "".join(words_of(label.name)).endswith(_LAST_WORDS_OF_KEYS)
    if len(label.value) < _MIN_WORDY_KEY_LENGTH:
        return is_named_as_key and label.standing is Standing.SETTING and _is_short_password(label.value)
    if label.standing is Standing.LITERAL:
        return is_named_as_key and not label.value.istitle() and " " not in label.value
    if " " in label.value:
        return is_named_as_key
    return is_secret(located("setting", label.name, label.value), from_client=False)


def _is_short_password(value: str) -> bool:
    """True for a value such as `hunter2`."""
    return len(value) >= _MIN_SHORT_PASSWORD_LENGTH and bool(_LETTERS_AND_DIGITS.fullmatch(value))

"""Recognises captions: hints and error messages that stand under a secret's name, and are no secrets.

`{"password": "Must not be blank"}` holds a caption, and `{"password": "correct horse"}` a secret.
"""

from capsift.content.field import Field

from .json_paths import ends_in_index, json_path_of, keys_in
from .lazy_regexes import regex
from .secret_names import speaks_of_secret, words_of
from .value_shapes import is_prose

# Words in the keys of the objects that hold texts for the user, or descriptions of fields.
_HOLDERS_OF_TEXT = frozenset(
    "error message label placeholder hint title translation locale i18n lang string text validation violation "
    "rule schema type column description help".split()
)
# Words of an instruction or a complaint, in the languages that servers most often answer in.
_INSTRUCTION_WORDS = frozenset(
    "required invalid incorrect wrong must should cannot blank empty missing short weak strong least minimum maximum "
    "characters match enter please confirm repeat field forgot change changed reset expired hidden masked filtered "
    "optional unchanged leave choose set valid confirmation current again retype "
    "confirmar confirmer conferma wiederholen "
    "obligatorio requerido caracteres incorrecta obrigatorio obligatoire requis doit erforderlich muss zeichen falsch "
    "obbligatorio caratteri verplicht".split()
)
_PASSWORD_CHARACTER = regex(r"[0-9@#$%^&*+=~]")
_MIN_WORDED_PASSWORD_LENGTH = 5
_SENTENCE_END = (".", ":", "?", "…", "。")


def is_worded(value: str) -> bool:
    """True for what could be written for a reader: a capitalised word, several words, or letters of another script."""
    if value.replace(" ", "").isdecimal():
        return False
    is_capitalised_word = value.isalpha() and value.istitle()
    return is_capitalised_word or is_prose(value)


def is_caption(field: Field) -> bool:
    """True if the value names a secret, as `Contraseña` does, or is a message about one."""
    value = field.value
    if _is_about_a_secret(value):
        return True
    return is_worded(value) and (_reads_as_message(value) or _is_among_user_messages(field))


def _is_about_a_secret(value: str) -> bool:
    """True for `Password` and `Password needs 8 characters`, but not for `password123`.

    A value with a digit or a symbol is taken for a password, unless the value is a phrase of several words.
    """
    if not speaks_of_secret(value):
        return False
    is_phrase = " " in value and is_worded(value)
    return is_phrase or not _PASSWORD_CHARACTER.search(value)


def _reads_as_message(words: str) -> bool:
    """True if the words are too short for a passphrase, end like a sentence, are not ASCII, or give an instruction."""
    if len(words) < _MIN_WORDED_PASSWORD_LENGTH or words.endswith(_SENTENCE_END):
        return True
    return not words.isascii() or not _INSTRUCTION_WORDS.isdisjoint(words_of(words))


def _is_among_user_messages(field: Field) -> bool:
    """True for an item of a JSON list named `password`, and for a field under a key such as `errors` or `labels`."""
    path = json_path_of(field)
    if ends_in_index(path):  # a list of validation errors
        return field.name.lower() == "password"
    for key in keys_in(path[:-1]):
        # `words_of` drops digits, so a key such as `i18n` must be tried whole too.
        words = [key.lower(), *words_of(key)]
        if any(word.removesuffix("s") in _HOLDERS_OF_TEXT for word in words):
            return True
    return False

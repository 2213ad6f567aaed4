"""Reduces a path or a name to the stems of its nouns, so that `/notes` and `note_id` are seen to share a subject."""

from capsift.redaction.secret_names import words_of

_SHORTEST_STEM = 3
_MEANINGLESS_STEMS = frozenset(
    "api json query form data header path multipart xml location index php html input name value result uid".split()
)


def stems(text: str) -> set[str]:
    """Return the text's words in the singular, without those that name no kind of object."""
    singular = {_stem(word) for word in words_of(text)}
    return {stem for stem in singular if len(stem) >= _SHORTEST_STEM} - _MEANINGLESS_STEMS


def _stem(word: str) -> str:
    """Return one form for a noun and its plural. It need not be a word: `movie` and `movies` both give `movy`."""
    stem = word.removesuffix("s")
    if stem.endswith("ie"):
        return stem.removesuffix("ie") + "y"
    if stem.endswith(("sse", "use")):  # `addresses` and `statuses`, whose singulars have lost their last `s` too
        return stem.removesuffix("se")
    if stem.endswith(("che", "she", "xe")):  # `branches`; and both `cache` and `caches`
        return stem.removesuffix("e")
    return stem

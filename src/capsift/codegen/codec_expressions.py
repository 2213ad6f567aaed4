"""The Python expressions with which a generated program encodes and decodes, as the codecs give them."""

from capsift.codecs.codec import CODECS, Codec, Expressions


class NoExpression(Exception):
    """The codec cannot be written in Python."""


def encoding_expression(codec: Codec, argument: str) -> str:
    """Return an expression that encodes the text which `argument` gives. Raises NoExpression."""
    return _fill(_expressions(codec).encode, argument)


def decoding_expression(codec: Codec, argument: str) -> str:
    """Return an expression that decodes the text which `argument` gives. Raises NoExpression."""
    return _fill(_expressions(codec).decode, argument)


def codec_modules() -> list[str]:
    """Return the modules that the expressions of any codec need."""
    modules: set[str] = set()
    for codec in CODECS.values():
        with CODECS.guarding(codec.name):
            for variant in codec.variants():
                expressions = variant.scripts().get("python")
                if expressions:
                    modules.update(expressions.imports)
    return sorted(modules)


def _expressions(codec: Codec) -> Expressions:
    with CODECS.guarding(codec.name):
        expressions = codec.scripts().get("python")
        if expressions:
            return expressions
    raise NoExpression


def _fill(template: str, argument: str) -> str:
    is_a_sum = " + " in argument
    is_passed_to_a_function = "({})" in template
    if is_a_sum and not is_passed_to_a_function:
        argument = f"({argument})"
    return template.replace("{}", argument)

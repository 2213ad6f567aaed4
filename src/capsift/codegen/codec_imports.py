"""The modules that a Python script may import in order to encode or decode a value."""

from capsift.codecs.codec import CODECS


def codec_modules() -> list[str]:
    """Return the modules that the Python expressions of any codec need."""
    modules: set[str] = set()
    for codec in CODECS.values():
        with CODECS.guarding(codec.name):
            for variant in codec.variants():
                expressions = variant.scripts().get("python")
                if expressions:
                    modules.update(expressions.imports)
    return sorted(modules)

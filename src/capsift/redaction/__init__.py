"""Finds the secrets in a capture, and replaces them.

It works in two steps. While a capture is indexed, `collector` gathers its secrets. Later, `finder` looks for those
"known secrets" in any text, and either `redactor` masks them in a reply or `pseudonyms` replaces them in a file.

The words that this package uses:

- A secret by *place* is known by the field that holds it, such as a cookie or a `password` parameter (`field_rules`).
- A secret by *label* follows its name in free text, as in `password: abc` (`labels`).
- A secret by *evidence* has no such name, but the rest of the capture shows what it is (`evidence`).
- A *sign* is a pattern that a text must match to be worth parsing for secrets (`prefilter`).
- A *caption* is text for the user in a secret's place, as in `"password": "Required"` (`harmless_captions`).
- An *opaque* value looks machine-made: it is neither words nor a small number (`value_shapes`).
- A *weak* secret is so short or word-like that other data may equal it by chance (`chance_matches`).
- A *view* is a text with an encoding undone. It is *recoded* if that was base64 or hex (`codecs.decoded_views`).
- A *placeholder* masks a secret in a reply, and its id is the secret's *handle* (`redactor`, `placeholder_store`).
- A *stand-in* is the made-up value that replaces a secret in a sanitised file (`stand_ins`).
"""

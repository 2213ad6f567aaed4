"""Matches what a client sent with the captured forms that ask for a secret.

A form's *typed* fields are those that the user types into, apart from the secret ones. Its *presets* are those whose
values the page gives. Its *target* is the host and path to which it is sent, such as `shop.test/login`.
"""

from collections.abc import Iterable

from capsift.content.field import Field
from capsift.redaction.json_paths import json_path_of
from capsift.redaction.secret_names import Suspicion, suspicion_of

from .html_forms import Form, FoundForm, target_of
from .submissions import Submission

# Shorter names, such as `pin`, also label ordinary numbers, so for them the form decides.
_MIN_SURE_NAME_LENGTH = 6
_MAX_FORMS_PER_NAME = 200


class KnownForms:
    """The forms that have been found so far, indexed by the names of their secret fields."""

    def __init__(self, forms: Iterable[FoundForm] = ()) -> None:
        self.found: set[FoundForm] = set()
        self.has_oddly_named_secret = False
        """Whether any form has a secret field without a name, or with a name that announces no password."""
        self._targets: dict[Form, set[str]] = {}
        self._hosts: dict[Form, set[str]] = {}
        self._by_secret_name: dict[str, list[Form]] = {}
        self._scripted_targets: set[str] = set()
        for form in forms:
            self.add(form)

    def add(self, found: FoundForm) -> bool:
        """Remember the form. Returns True if it is new, and has an oddly named secret field."""
        if found in self.found:
            return False
        self.found.add(found)
        form = found.form
        if form not in self._targets:
            for name in form.secret_names:
                self._by_secret_name.setdefault(name, []).append(form)
        self._targets.setdefault(form, set()).add(found.target)
        host, _, _path = found.target.partition("/")
        self._hosts.setdefault(form, set()).add(host)
        if found.is_scripted:
            self._scripted_targets.add(found.target)
        is_oddly_named = found.is_scripted or not all(map(_announces_password, form.secret_names))
        self.has_oddly_named_secret |= is_oddly_named
        return is_oddly_named

    def is_scripted_login(self, submission: Submission) -> bool:
        """Return whether this is a write to the action of a form whose password field has no name."""
        if not self._scripted_targets or not submission.is_write:
            return False
        return target_of(submission.exchange.url) in self._scripted_targets

    def submitted_by(self, submission: Submission, fields: list[Field]) -> list[Form]:
        """Return the known forms that may have sent these fields, which are the submission's query or its body."""
        names = {name for field in fields for name in names_of(field)}
        candidates: set[Form] = set()
        for name in names & self._by_secret_name.keys():
            candidates.update(self._by_secret_name[name][-_MAX_FORMS_PER_NAME:])
        return [form for form in candidates if self._fits(form, submission, fields, names)]

    def _fits(self, form: Form, submission: Submission, fields: list[Field], names: set[str]) -> bool:
        """Return whether the fields, whose names are `names`, were sent by this form.

        Sharing a secret field's name is not enough: `p` means a password only if it is sent to the form's target, or
        together with the form's other fields.
        """
        if fields[0].kind == "query":
            return self._fits_query(form, submission, fields, names)
        return self._fits_body(form, submission, fields, names)

    def _fits_query(self, form: Form, submission: Submission, fields: list[Field], names: set[str]) -> bool:
        """Return whether the form sent this query. The test is strict, since queries share short names by chance.

        The query must have all of the form's typed fields, and one of these must hold:
        - the form's method is GET, and the query goes to the form's target;
        - the form has typed fields, and the query goes to the form's host with no field that the form lacks.
        """
        if not form.typed <= names:
            return False
        if form.is_get and self._is_at_target(form, submission):
            return True
        return bool(form.typed) and self._is_at_host(form, submission) and _all_belong_to(form, fields)

    def _fits_body(self, form: Form, submission: Submission, fields: list[Field], names: set[str]) -> bool:
        """Return whether the form sent this body, which is known to have one of the form's secret fields.

        - A body with half of the form's typed fields, or with a second secret field, may go anywhere.
        - One with only a few of the typed fields must go to the form's target.
        - One with none of them is judged by `_fits_by_one_secret`.
        """
        typed_count = len(form.typed & names)
        has_half_of_typed = typed_count > 0 and typed_count >= len(form.typed) / 2
        has_second_secret = len(form.secret_names & names) > 1
        if has_half_of_typed or has_second_secret:
            return True
        if typed_count > 0:
            return self._is_at_target(form, submission)
        return self._fits_by_one_secret(form, submission, fields)

    def _fits_by_one_secret(self, form: Form, submission: Submission, fields: list[Field]) -> bool:
        """Return whether the form sent a body that has one of its secret fields and none of its typed ones."""
        is_at_target = self._is_at_target(form, submission)
        if form.typed:  # the body lacks them, which speaks against the form
            return is_at_target and _all_belong_to(form, fields)
        return is_at_target or (self._is_at_host(form, submission) and _all_belong_to(form, fields))

    def _is_at_target(self, form: Form, submission: Submission) -> bool:
        return target_of(submission.exchange.url) in self._targets[form]

    def _is_at_host(self, form: Form, submission: Submission) -> bool:
        return submission.exchange.target.host in self._hosts[form]


def names_of(field: Field) -> set[str]:
    """Return the names that a form may have for the field, which a script may have nested or prefixed."""
    names = {field.name}
    number, separator, rest = field.name.partition("_")
    if separator and number.isdecimal():  # React numbers the fields of a form that is an action's argument
        names.add(rest)
    path = json_path_of(field)
    if len(path) > 1:
        outer, inner = path[-2:]
        names.update((f"{outer}[{inner}]", f"{outer}.{inner}"))
    return names


def _all_belong_to(form: Form, fields: list[Field]) -> bool:
    known = form.secret_names | form.typed | form.presets
    return all(names_of(field) & known for field in fields)


def _announces_password(name: str) -> bool:
    return len(name) >= _MIN_SURE_NAME_LENGTH and suspicion_of(name) is Suspicion.PASSWORD

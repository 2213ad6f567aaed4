"""TACACS+ logins."""

from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor

LOGIN_EXTRACTORS.add(
    "tacplus", FieldExtractor("tacplus", user_field="tacplus.user", password_field="tacplus.auth_password")
)

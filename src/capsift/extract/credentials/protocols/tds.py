"""SQL Server logins, in the TDS 7 login packet."""

from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor

LOGIN_EXTRACTORS.add(
    "tds", FieldExtractor("tds", user_field="tds.7login.username", password_field="tds.7login.password")
)

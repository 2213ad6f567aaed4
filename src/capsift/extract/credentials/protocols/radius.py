"""RADIUS logins. tshark can read the password only if its preferences hold the shared secret."""

from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor

LOGIN_EXTRACTORS.add(
    "radius", FieldExtractor("radius", user_field="radius.User_Name", password_field="radius.User_Password")
)

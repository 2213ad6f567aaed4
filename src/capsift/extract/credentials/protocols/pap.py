"""PPP logins with the Password Authentication Protocol."""

from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor

LOGIN_EXTRACTORS.add("pap", FieldExtractor("pap", user_field="pap.peer_id", password_field="pap.password"))

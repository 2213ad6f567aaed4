"""The plain passwords with which routers authenticate to each other."""

from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor

_PASSWORD_FIELDS = {
    "bfd": "bfd.auth.password",
    "glbp": "glbp.auth.plainpass",
    "hsrp": "hsrp.auth_data",
    "ospf": "ospf.auth.simple",
    "rip": "rip.auth.passwd",
    "vrrp": "vrrp.auth_string",
}

for layer, password_field in _PASSWORD_FIELDS.items():
    LOGIN_EXTRACTORS.add(layer, FieldExtractor(layer, user_field="", password_field=password_field))

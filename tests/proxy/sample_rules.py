"""Rules of every group, as a caller writes them."""

PROLOGUE = "<?xml version='1.0' encoding='UTF-8' ?>\n<?charles serialisation-version='2.0' ?>\n"
RULES = {
    "map_local": [{"from": {"host": "app.test", "port": 443, "path": "/a", "query": None}, "local_path": "a&b.json"}],
    "map_remote": [{"from": "https://app.test/api/*", "to": "http://127.0.0.1:3000", "preserve_host_header": True}],
    "rewrite_sets": [
        {
            "name": "Zürich <test>",
            "locations": [{"protocol": "https", "host": "app.test"}],
            "rules": [
                {"rule_type": 3, "match_header": "A", "match_value": "b", "new_header": "C", "new_value": "d"},
                {"kind": "body", "match_value": "]]>\r\n", "new_value": ""},
            ],
        }
    ],
    "block_list": ["ads.test"],
    "ignore_hosts": ["control.charles"],
}


def rule(**fields):
    return {"rewrite_sets": [{"name": "x", "rules": [{"kind": "path", "new_value": "/"}, fields]}]}

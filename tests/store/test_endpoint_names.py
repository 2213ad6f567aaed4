import pytest

from capsift.store.endpoint_names import path_template


@pytest.mark.parametrize("account", ["ann@shop.test", "ann%40shop.test", "13800138000@163.com", "ann@okaxis"])
def test_an_address_is_an_id(account):
    assert path_template(f"/users/{account}/orders") == "/users/{id}/orders"


@pytest.mark.parametrize(
    "name",
    ["logo@2x.png", "logo%401.5x.png", "react@18", "react-dom@18.2.0", "vue@3.0.0-rc.1", "checkout@v4", "vue@latest"],
)
def test_a_scale_or_a_version_is_no_address(name):
    assert path_template(f"/static/{name}") == f"/static/{name}"

import pytest

PRICES = {"kettle": 3900, "teapot": 2450, "mug": 700, "strainer": 450, "tray": 1800, "caddy": 1250}


@pytest.mark.parametrize("product", PRICES)
def test_a_product_has_its_price(shop, product):
    assert shop.get(f"/products/{product}") == (200, {"price": PRICES[product]})


@pytest.mark.parametrize("path", ["/products/samovar", "/orders/0", "/cellar"])
def test_what_does_not_exist_is_not_found(shop, path):
    assert shop.get(path) == (404, {})


def test_the_report_covers_every_product(shop):
    """A real timeout: the first request meets a cold cache, and takes longer than this client waits."""
    assert shop.get("/report", timeout=0.5) == (200, {"products": len(PRICES)})

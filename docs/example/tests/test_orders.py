import time

import pytest


@pytest.mark.money
@pytest.mark.parametrize("count", [1, 2, 12, 100])
@pytest.mark.parametrize(("product", "price"), [("kettle", 3900), ("mug", 700), ("tray", 1800)])
def test_the_total_is_price_times_count(shop, product, price, count):
    status, order = shop.order(product, count)
    assert (status, order["total"]) == (201, price * count)


@pytest.mark.parametrize(("product", "count"), [("mug", 0), ("mug", -1), ("samovar", 1)])
def test_a_senseless_order_is_refused(shop, product, count):
    assert shop.order(product, count) == (400, {})


def test_each_order_has_its_own_number(shop):
    assert len({shop.order("mug")[1]["number"] for _ in range(5)}) == 5


def test_an_order_is_paid_soon(shop):
    """A real race: the shop takes payments every 100 ms, and this sleep usually spans one of them."""
    _, order = shop.order("teapot")
    time.sleep(0.075)
    _, order = shop.get(f"/orders/{order['number']}")
    assert order["state"] == "paid"

import os

from receipt import receipt


def test_a_receipt_can_be_german():
    """A real polluter: the variable stays set for every later test in this process."""
    os.environ["SHOP_LANGUAGE"] = "de"
    assert receipt("mug", 1).endswith("Vielen Dank")


def test_a_receipt_lists_the_order():
    assert receipt("mug", 2).startswith("2 x mug")


def test_a_receipt_says_thank_you():
    assert receipt("tray", 1).endswith("Thank you")

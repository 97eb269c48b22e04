"""The shop's receipts, in the language that the environment asks for."""

import os

THANKS = {"en": "Thank you", "de": "Vielen Dank", "fr": "Merci"}


def receipt(product, count):
    return f"{count} x {product}\n{THANKS[os.environ.get('SHOP_LANGUAGE', 'en')]}"

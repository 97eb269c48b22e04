import json
import os
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest


class Client:
    def __init__(self, address):
        self.address = address

    def get(self, path, timeout=30):
        return self._ask("GET", path, None, timeout)

    def order(self, product, count=1):
        return self._ask("POST", "/orders", json.dumps({"product": product, "count": count}), 30)

    def _ask(self, method, path, body, timeout):
        print(method, path, body or "")
        with closing(HTTPConnection(self.address, timeout=timeout)) as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, json.load(response)


@pytest.fixture(scope="session")
def shop():
    """The shop that jr's setup command started or, under plain pytest, one of our own."""
    if address := os.environ.get("SHOP_ADDRESS"):
        return Client(address)
    from shop import Shop

    server = Shop()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return Client(server.address)

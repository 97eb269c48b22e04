"""A small shop on a local port, with three faults that real services have.

Its sales report is slow until the cache is warm, it takes payment in the background after answering an order, and its
warehouse is too busy for every fiftieth request.
Run as a script, it starts in the background and tells jr its address.
"""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PRICES = {"kettle": 3900, "teapot": 2450, "mug": 700, "strainer": 450, "tray": 1800, "caddy": 1250}
REPORT_SECONDS = 0.9
PAYMENT_INTERVAL = 0.1


class Shop(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.orders = {}
        self.numbers = itertools.count(1)
        self.warehouse_requests = itertools.count(1)
        self._report = None
        self._building = threading.Lock()
        threading.Thread(target=self._take_payments, daemon=True).start()

    def _take_payments(self):
        while True:
            time.sleep(PAYMENT_INTERVAL)
            for order in list(self.orders.values()):
                order["state"] = "paid"

    def report(self):
        with self._building:
            if self._report is None:
                time.sleep(REPORT_SECONDS)
                self._report = {"products": len(PRICES)}
        return self._report


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, _, name = self.path.strip("/").partition("/")
        if kind == "report":
            self._answer(200, self.server.report())
        elif kind == "products" and name in PRICES:
            self._answer(200, {"price": PRICES[name]})
        elif kind == "shelves":
            is_busy = next(self.server.warehouse_requests) % 50 == 0
            self._answer(*((503, {}) if is_busy else (200, {"shelf": int(name)})))
        elif kind == "orders" and name in self.server.orders:
            self._answer(200, self.server.orders[name])
        else:
            self._answer(404, {})

    def do_POST(self):
        wanted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if wanted["product"] not in PRICES or wanted["count"] < 1:
            self._answer(400, {})
            return
        number = str(next(self.server.numbers))
        order = {"number": number, "total": PRICES[wanted["product"]] * wanted["count"], "state": "pending"}
        self.server.orders[number] = order
        self._answer(201, order)

    def _answer(self, status, body):
        try:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())
        except ConnectionError:
            pass  # The client has stopped waiting.

    def log_message(self, *_):
        pass


def main():
    if sys.argv[1:] == ["serve"]:
        shop = Shop()
        print(shop.address, flush=True)
        shop.serve_forever()
    else:
        server = subprocess.Popen([sys.executable, __file__, "serve"], stdout=subprocess.PIPE, text=True)
        with open(os.environ["JR_ENV"], "a") as variables:
            variables.write(f"SHOP_ADDRESS={server.stdout.readline()}")


if __name__ == "__main__":
    main()

import os

import pytest
from django.db import connection
from django.test import TestCase, TransactionTestCase
from shop.models import Product


@pytest.fixture(scope="module", autouse=True)
def note_the_database(django_db_setup):
    with open("databases", "a") as file:
        file.write(f"{os.environ.get('JR_SLOT')} {connection.settings_dict['NAME']}\n")


@pytest.mark.django_db
@pytest.mark.parametrize("number", range(6))
def test_starts_empty(number):
    Product.objects.create(name="tea")
    assert Product.objects.count() == 1


def test_view(client, db):
    assert client.get("/count").json() == {"count": 0}


def test_commits(transactional_db):
    Product.objects.create(name="tea")
    assert Product.objects.count() == 1


def test_forgets_to_ask_for_the_database():
    Product.objects.count()


class Stocked(TestCase):
    @classmethod
    def setUpTestData(cls):
        Product.objects.create(name="coffee")

    def test_deletes(self):
        self.assertEqual(Product.objects.all().delete()[0], 1)

    def test_counts(self):
        self.assertEqual(Product.objects.count(), 1)


class Committing(TransactionTestCase):
    def test_is_empty(self):
        self.assertFalse(Product.objects.exists())

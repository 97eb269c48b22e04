import pytest


@pytest.mark.parametrize("shelf", range(1, 201))
def test_a_shelf_is_counted(shop, shelf):
    """Each of these is sound, and fails one time in fifty. Together they hardly ever pass."""
    assert shop.get(f"/shelves/{shelf}") == (200, {"shelf": shelf})

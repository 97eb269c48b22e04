import pytest

pytest.importorskip("a_module_that_does_not_exist")

import pytest

pytest.register_assert_rewrite("tests.pipeline.jenkins", "tests.pipeline.steps")

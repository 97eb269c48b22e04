"""pytest, whose processes converse with jr and so have an executor of their own. Their side is in `worker`."""

from jenkins_resilient.frameworks.pytest.executor import PytestExecutor as create_executor

__all__ = ["create_executor"]

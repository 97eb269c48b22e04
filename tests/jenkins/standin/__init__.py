"""A stand-in for Jenkins: a real HTTP server on loopback, whose freestyle builds really run their shell steps.

with StandIn(folder) as jenkins:
    jenkins.add_job("shop/main").add_build(artifacts={".jr/history.db": data})
    project.jr("history", "pull", "--job", "shop/main", env=jenkins.env)
"""

from tests.jenkins.standin.server import StandIn

__all__ = ["StandIn"]

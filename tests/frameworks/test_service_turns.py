from jenkins_resilient.events import Assignment, Job
from jenkins_resilient.frameworks.service_turns import ServiceTurns
from jenkins_resilient.model import Case


class Framework:
    def __init__(self):
        self.switches = []
        self.switch_services = self.switches.append

    def services_for(self, case):
        return case.services


def job(test, services, number=1):
    return Job(1, 1, (Assignment(Case(test, services=services), number, 1.0),))


def test_services_are_switched_only_while_no_job_runs():
    turns = ServiceTurns(framework := Framework())
    first, other = job("a", 2), job("b", 0)
    assert turns.next([first, other], idle=True) is first
    assert (turns.next([other], idle=False), framework.switches) == (None, [2])
    assert (turns.next([other], idle=True), framework.switches) == (other, [2, 0])


def test_a_retry_overtakes_while_its_services_are_up_but_cannot_hold_the_others_up():
    turns = ServiceTurns(framework := Framework())
    retry, other = job("a", 2, number=2), job("b", 1)
    turns.next([job("a", 2)], idle=True)
    assert [turns.next([other, retry], idle=True) for _ in range(2)] == [retry, other]
    assert framework.switches == [2, 1]

import random

from jenkins_resilient.reports.console import Console
from jenkins_resilient.store.outputs import read_results
from tests.reports.agreement import assert_agreement
from tests.reports.records import random_record, write


def test_all_reports_of_any_record_agree(tmp_path, capsys):
    statuses = set()
    for seed in range(250):
        run = random_record(random.Random(seed))
        write(tmp_path, run)
        Console().summarise(run, tmp_path)
        assert read_results(tmp_path) == run, seed
        assert_agreement(run.exit_status, capsys.readouterr().out, tmp_path)
        statuses.add(run.exit_status)
    assert statuses == {0, 1, 2, 3, 5, 130, 143}

// A part of resilientTests: publishes the results that jr has left on an agent.

import groovy.json.JsonSlurper

def publish(Map run, Map here) {
    def file = here.results + '/summary.json'
    if (run.summary || (run.status != 0 && !fileExists(file))) {
        return
    }
    def read = summarised(readFile(file: file, encoding: 'UTF-8'))
    try {
        // A build's page links its artifacts only while there are at most 20. A call has 8 that cannot be packed,
        // and one with a name is rarely alone.
        def room = run.name ? 2 : 8
        if (read.looseFiles > room) {
            resilientTestsAgent.jr(run, here, ['jenkins', 'bundle', here.results, room])
        }
        keep(run, here)
        linkFromSideBar(run, here)
    } finally {
        // Named here, or the check and the tests' addresses would carry the name of whichever agent took this task.
        junit testResults: here.results + '/junit.xml', allowEmptyResults: true, keepProperties: true,
              keepTestNames: true, checksName: 'Tests' + (run.name ? ' / ' + run.name : '')
        run.summary = read.summary + [report: run.results + '/report.html']
        resilientTestsQueue.finish(run.queue)
    }
}

def keep(Map run, Map here) {
    def history = resilientTestsHistory.travels(run) ? run.history : null
    def how = [
        artifacts: run.results + '/**', excludes: run.results + '/.*', defaultExcludes: false, followSymlinks: false,
    ]
    if (!here.callers) {
        archiveArtifacts how + [artifacts: how.artifacts + (history ? ',' + history : '')]
        return
    }
    if (history) {
        archiveArtifacts artifacts: history, allowEmptyArchive: true
    }
    dir(run.scratch) { archiveArtifacts how }
}

def linkFromSideBar(Map run, Map here) {
    try {
        publishHTML target: [
            reportName: 'jr report' + (run.name ? ' ' + run.name : ''), reportDir: here.results,
            reportFiles: 'report.html', keepAll: true, alwaysLinkToLastBuild: true, allowMissing: true,
        ]
    } catch (NoSuchMethodError ignored) {
        // HTML Publisher is optional.
    }
}

@NonCPS
def summarised(String json) {
    def read = new JsonSlurper().parseText(json)
    def summary = [
        green: read.exit_status == 0, exitStatus: read.exit_status, description: read.summary,
        passed: read.counts.passed, flaky: read.counts.flaky, failed: read.counts.failed, skipped: read.counts.skipped,
        regressed: read.counts.regressed, notRun: read.counts.not_run, failedInQuarantine: read.quarantined_failures,
        flaked: read.flaked, leftOut: read.left_out, maxAttempts: read.max_attempts,
        successProbability: read.success_probability,
    ]
    return [summary: summary, looseFiles: read.loose_files ?: 0]
}

// A part of resilientTests: publishes the results that jr has left on an agent.

import groovy.json.JsonSlurper

def publish(Map run, Map here, boolean withHistoryPage) {
    def file = here.results + '/summary.json'
    if (run.summary || (run.status != 0 && !fileExists(file))) {
        return
    }
    def summary = summarised(readFile(file: file, encoding: 'UTF-8'))
    // A build's page links its artifacts only while there are at most 20. A call has 8 that cannot be packed, and one
    // with a name is rarely alone.
    def room = run.name ? 2 : 8
    def history = withHistoryPage && run.options.history != false ? ['--history=' + run.history] : []
    // If this fails, jr says why, and the results are published as they are.
    resilientTestsAgent.jr(run, here, ['jenkins', 'step', 'finish', here.results, room] + history)
    try {
        resilientTestsAgent.retrying([nonresumable()]) {
            keep(run, here)
            run.keptHistory = true
            linkFromSideBar(run, here)
        }
    } finally {
        // Named here, or the check and the tests' addresses would carry the name of whichever agent took this task.
        junit testResults: here.results + '/junit.xml', allowEmptyResults: true, keepProperties: true,
              keepTestNames: true, checksName: 'Tests' + (run.name ? ' / ' + run.name : '')
        run.summary = summary + [report: run.results + '/report.html']
        resilientTestsQueue.finish(run.queue)
    }
}

def keep(Map run, Map here) {
    def history = resilientTestsHistory.travels(run) ? run.history : null
    // The step returns summary.md's text, and the build's page has no room for another link.
    def excludes = run.results + '/.*,' + run.results + '/summary.md'
    def how = [artifacts: run.results + '/**', excludes: excludes, defaultExcludes: false, followSymlinks: false]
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
        run.inSideBar = true
    } catch (NoSuchMethodError ignored) {
        // HTML Publisher is optional.
    }
}

// A description is plain text, but without HTML Publisher nothing else on the page is sure to name the report. The
// addresses come last, since the list of builds shows only the start. Parallel calls cannot come between these lines.
def describe(Map run, String text, String report) {
    def before = '\n' + (currentBuild.description ?: '')
    def addresses = before.find('(\nReport: \\S+)*\\z')
    def address = report && env.BUILD_URL && !run.inSideBar ? '\nReport: ' + env.BUILD_URL + 'artifact/' + report : ''
    def own = addresses.contains(address) ? '' : address
    currentBuild.description = (before.take(before.length() - addresses.length()) + '\n' + text + addresses + own).trim()
}

@NonCPS
def summarised(String json) {
    def read = new JsonSlurper().parseText(json)
    return [
        green: read.exit_status == 0, exitStatus: read.exit_status, description: read.summary,
        passed: read.counts.passed, flaky: read.counts.flaky, failed: read.counts.failed, skipped: read.counts.skipped,
        regressed: read.counts.regressed, notRun: read.counts.not_run, failedInQuarantine: read.quarantined_failures,
        flaked: read.flaked, leftOut: read.left_out, maxAttempts: read.max_attempts,
        successProbability: read.success_probability, markdown: read.summary_markdown,
        failedTests: listed(read.tests.failed), regressedTests: listed(read.tests.regressed),
        flakyTests: listed(read.tests.flaky),
    ]
}

// The slurper's own maps cannot be saved with the build.
@NonCPS
def listed(List tests) {
    return tests.collect { test -> [id: test.id, owners: test.owners.collect { it }] }
}

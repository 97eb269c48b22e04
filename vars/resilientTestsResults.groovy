// A part of resilientTests: publishes a run's results, or a diagnosis, from an agent.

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

// Runs `jr why`, and publishes what it finds.
def diagnose(Map run, Map here) {
    resilientTestsHistory.restore(run, here)
    def options = run.options
    def results = lastResults(run, here)
    def arguments = ['why'] + (results ? ['--out=' + results] : []) +
        resilientTestsArguments.suite(options, run.history, ['timeout'], [options.why])
    def name = shown(options.why) + '-' + resilientTestsName.digest(options.why)
    def report = 'jr-why' + run.suffix + '/' + name + '.txt'
    def how = [returnStdout: true, label: 'jr why']
    def text = resilientTestsAgent.invoke(run, here, arguments, how)
    echo text
    dir(run.scratch) {
        // Jenkins names no charset for a text file, so a browser needs the byte order mark.
        writeFile file: report, text: '\ufeff' + text, encoding: 'UTF-8'
        archiveArtifacts artifacts: report
    }
    def cause = text.find('(?<=\\sCause )\\s*[\\w -]+') ?: ''
    describe(run, "Why ${shown(options.why)}: ${cause.trim()}", report)
    run.diagnosis = [text: text, report: report]
}

// The test's own name, in characters that are safe in a file's name and in a description.
def shown(String test) {
    return test.replaceFirst('^[^\\[]*::', '').replaceAll('[^\\w-]+', '_').take(60)
}

// They tell which tests ran before and beside this one. Null if neither this build nor Copy Artifact has any.
def lastResults(Map run, Map here) {
    def artifact = run.results + '/results.json'
    def found = run.scratch + '/results.json'
    found = run.again && resilientTestsHistory.unarchived(artifact, found) ? found : null
    def jobs = [env.JOB_NAME] + resilientTestsHistory.sharedJobs(run) + resilientTestsHistory.fallbackJobs(run)
    for (int index = 0; index < jobs.size() && !found; index++) {
        found = resilientTestsCopies.search(run, here, jobs[index], artifact, 1).newest
    }
    return found
}

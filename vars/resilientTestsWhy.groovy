// A part of resilientTests: runs `jr why` on an agent, and publishes what it finds.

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
    resilientTestsResults.describe(run, "Why ${shown(options.why)}: ${cause.trim()}", report)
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

// A part of resilientTests: carries the history file from build to build, and from the plan to the merge.

// Otherwise it lies on a shared path, or is not wanted.
def travels(Map run) {
    return run.options.history == null
}

// Trouble with history never fails a build.
def restore(Map run, Map here) {
    if (travels(run) && (run.options.credentialsId || (!copy(run, here) && env.JENKINS_URL))) {
        def arguments = ['history', 'pull', '--history=' + run.history, '--artifact=' + run.history] +
            fallbackJobs(run).collect { '--fallback-job=' + it }
        def status = attempt('history pull') {
            resilientTestsAgent.authenticated(run) { resilientTestsAgent.jr(run, here, arguments) }
        }
        if (status != 0) {
            echo 'resilientTests: earlier builds could not be asked for their history. Give credentialsId (or set ' +
                'the global variable JR_CREDENTIALS_ID) a user name with an API token, or install Copy Artifact.'
        }
    }
    if (run.options.history != false && !fileExists(run.history)) {
        echo 'resilientTests: there is no history yet, so shards are split by count and no test is known to be flaky.'
    }
}

// A branch starts from its target's history; a branch that has no target, from that of the main branch.
def fallbackJobs(Map run) {
    if (run.options.fallbackJob) {
        return [run.options.fallbackJob]
    }
    def trunks = env.BRANCH_NAME ? ['main', 'master'] - [env.BRANCH_NAME] : []
    def branches = env.CHANGE_TARGET ? [env.CHANGE_TARGET] : trunks
    return branches.collect { env.JOB_NAME.replaceFirst('[^/]*$', '') + jobName(it) }
}

// The rule of Jenkins' NameEncoder. jr has it too, and a test holds the two together.
def jobName(String branch) {
    return branch.replace('%', '%25').replace('#', '%23').replace('/', '%2F').replace('?', '%3F')
        .replace('[', '%5B').replace(']', '%5D').replace('\\', '%5C')
}

// Null if the steps failed, or belong to a plugin that is not installed.
def attempt(String what, Closure steps) {
    try {
        return steps()
    } catch (InterruptedException abort) {
        throw abort
    } catch (NoSuchMethodError ignored) {
        echo "resilientTests: the plugin for ${what} is not installed"
    } catch (Exception failure) {
        echo "resilientTests: ${what} failed: ${failure.message}"
    }
    return null
}

// From the newest few builds, so that builds which overlapped lose nothing. Says whether any had a history.
def copy(Map run, Map here) {
    def copied = 0
    def build = currentBuild.previousCompletedBuild
    for (int age = 0; build && age < 20 && copied < 3; age++) {
        def number = build.number.toString()
        def found = copyFrom(run, here, env.JOB_NAME) { specific(number) }
        if (found == null) {
            return copied > 0
        }
        copied += found ? 1 : 0
        build = build.previousCompletedBuild
    }
    def jobs = fallbackJobs(run)
    for (int index = 0; index < jobs.size() && !copied; index++) {
        copied += copyFrom(run, here, jobs[index]) { lastWithArtifacts() } ? 1 : 0
    }
    return copied > 0
}

def copyFrom(Map run, Map here, String job, Closure selector) {
    def folder = run.scratch + '/copied'
    def file = folder + '/' + run.history
    return attempt('Copy Artifact') {
        copyArtifacts projectName: '/' + job, selector: selector(), filter: run.history, target: folder, optional: true
        if (!fileExists(file)) {
            return false
        }
        def status = resilientTestsAgent.jr(run, here, ['history', 'merge', '--history=' + run.history, file])
        dir(folder) { deleteDir() }
        return status == 0
    }
}

def hand(Map run) {
    if (travels(run)) {
        stash name: "jr${run.suffix}.history", includes: run.history, allowEmpty: true
    }
}

def receive(Map run) {
    if (travels(run)) {
        unstash "jr${run.suffix}.history"
    }
}

// Beside the run's own report, with which it is archived. jr says what went wrong, and the build goes on without it.
def report(Map run, Map here, String folder) {
    if (run.options.history != false && fileExists(run.history)) {
        def arguments = ['history', 'report', '--history=' + run.history, '--out=' + folder]
        attempt('history report') { resilientTestsAgent.jr(run, here, arguments) }
    }
}

def keep(Map run) {
    if (travels(run)) {
        archiveArtifacts artifacts: run.history, allowEmptyArchive: true
    }
}

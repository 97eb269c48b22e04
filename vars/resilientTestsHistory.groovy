// A part of resilientTests: carries the history file from build to build, and from the plan to the merge.

// Otherwise it lies on a shared path, or is not wanted.
def travels(Map run) {
    return run.options.history == null
}

// Trouble with history never fails a build.
def restore(Map run, Map here) {
    def told = false
    if (travels(run)) {
        def credentials = run.options.credentialsId
        told = !credentials && copy(run, here)
        if (!told && (credentials || env.JENKINS_URL)) {
            def arguments = ['history', 'pull', '--optional', '--history=' + run.history, '--artifact=' + run.history] +
                fallbackJobs(run).collect { '--fallback-job=' + it }
            def pull = { resilientTestsAgent.jr(run, here, arguments) }
            told = attempt('history pull') { resilientTestsAgent.authenticated(run, pull) } == 0
        }
    }
    if (!told && run.options.history != false && !fileExists(run.history)) {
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
        return null
    } catch (Exception failure) {
        echo "resilientTests: ${what} failed: ${failure.message}"
    }
    return null
}

// From the newest few builds, so that builds which overlapped lose nothing. Says whether any had a history.
def copy(Map run, Map here) {
    def files = []
    run.refusals = []
    // A try that was killed may have left its copies, but those are history all the same.
    def folder = run.scratch + '/copied/'
    def build = currentBuild.previousCompletedBuild
    for (int age = 0; build && age < 20 && files.size() < 3; age++) {
        def number = build.number.toString()
        def found = copyFrom(run, env.JOB_NAME, folder + number) { specific(number) }
        files += found ?: []
        build = found == null ? null : build.previousCompletedBuild
    }
    def jobs = fallbackJobs(run)
    for (int index = 0; index < jobs.size() && !files; index++) {
        files += copyFrom(run, jobs[index], folder + 'fallback') { lastWithArtifacts() } ?: []
    }
    advise(run.refusals, files)
    def merge = { resilientTestsAgent.jr(run, here, ['history', 'merge', '--history=' + run.history] + files) }
    return files && attempt('history merge', merge) == 0
}

// A list of the file, if the build had one. Null if no build of this job can be asked.
def copyFrom(Map run, String job, String folder, Closure selector) {
    def file = folder + '/' + run.history
    return attempt('Copy Artifact') {
        try {
            copyArtifacts projectName: '/' + job, selector: selector(), filter: run.history, target: folder, optional: true
        } catch (IOException failure) {
            // That is also what it says of a job that has not given its permission.
            if (!failure.message?.startsWith('Unable to find project')) {
                throw failure
            }
            run.refusals.add(job)
            return null
        }
        return fileExists(file) ? [file] : []
    }
}

// Of main and master one is usually missing, which is worth no word if the other is this job or had a history.
def advise(List refusals, List files) {
    def readers = '/' + (env.BRANCH_NAME ? env.JOB_NAME.replaceFirst('[^/]*$', '*') : env.JOB_NAME)
    def remedy = "Add copyArtifactPermission('${readers}') to that job's 'options' or 'properties', or give credentialsId."
    if (refusals.contains(env.JOB_NAME)) {
        echo "resilientTests: Copy Artifact may not read this job's own history. ${remedy}"
    } else if (refusals && !files && !['main', 'master'].contains(env.BRANCH_NAME)) {
        echo "resilientTests: Copy Artifact finds no job ${refusals.join(' or ')} that it may read. ${remedy}"
    }
}

def hand(Map run, Map here) {
    if (travels(run)) {
        stash name: "jr${run.suffix}.history", includes: run.history, allowEmpty: true
        here.has.add('history')
    }
}

def receive(Map run, Map here) {
    if (travels(run) && !here.has.contains('history')) {
        unstash "jr${run.suffix}.history"
    }
}

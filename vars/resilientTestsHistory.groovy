// A part of resilientTests: carries the history file from build to build.

// Otherwise it lies on a shared path, or is not wanted.
def travels(Map run) {
    return run.options.history == null
}

// Trouble with history never fails a build, but its description tells of it.
def restore(Map run, Map here) {
    if (!travels(run)) {
        return
    }
    def own = run.scratch + '/own.db'
    if (run.again && unarchived(run.history, own)) {
        resilientTestsAgent.jr(run, here, ['history', 'merge', '--history=' + run.history, own])
    }
    if (run.options.credentialsId) {
        run.lacksHistory = !pull(run, here)
    } else {
        restoreWithoutCredential(run, here)
    }
}

// By Copy Artifact, or else by anonymous access.
def restoreWithoutCredential(Map run, Map here) {
    def copied = copy(run, here)
    def mayPull = !copied.found && env.JENKINS_URL
    run.lacksHistory = copied.failed && !(mayPull && pull(run, here))
    if (run.lacksHistory) {
        advise(copied.refused)
    } else if (mayPull && !copied.failed) {
        // Test reports may yet seed a history. Nothing is missing if Jenkins refuses, so that is not shown.
        resilientTestsAgent.invoke(run, here, pulling(run) + ['--optional'], [returnStdout: true, label: 'jr history'])
    }
    if (!copied.found && !fileExists(run.history)) {
        echo 'resilientTests: there is no history yet, so shards are split by count and no test is known to be flaky.'
    }
}

// For a call that has published nothing. Else a build discarder would in time delete the last build with a history.
def passOn(Map run, Map machine) {
    def program = attempt('finding jr') { resilientTestsAgent.findJr(run, machine, [run.scratch + '/copied']) }
    def here = machine + [program: program]
    def folder = null
    if (here.program) {
        restore(run, here)
    } else if (!run.again) {
        // Only jr can merge files, but the newest is better than none.
        def own = resilientTestsCopies.search(run, here, env.JOB_NAME, run.history, 1)
        folder = own.newest
        run.lacksHistory = own.refused || own.broken
    }
    if (!run.keptHistory && (here.program || folder)) {
        resilientTestsAgent.within(folder) { archiveArtifacts artifacts: run.history, allowEmptyArchive: true }
    }
}

// Whether this build had archived the file.
def unarchived(String artifact, String target) {
    try {
        unarchive mapping: [(artifact): target]
        return true
    } catch (IOException ignored) {
        return false
    }
}

// A pull request, or a branch other than the main one.
def isSideBranch() {
    def isMain = env.BRANCH_IS_PRIMARY == 'true' || ['main', 'master'].contains(env.BRANCH_NAME)
    return env.CHANGE_TARGET || (env.BRANCH_NAME && !isMain)
}

// The jobs whose history every build adds. A side branch has none, or their passes would excuse its own regression.
def sharedJobs(Map run) {
    return isSideBranch() ? [] : [run.options.fallbackJob].findAll { it && it != env.JOB_NAME }
}

// A job that has never had a history starts from the first of these that has one.
def fallbackJobs(Map run) {
    def jobOf = { branch -> branch ? env.JOB_NAME.replaceFirst('[^/]*$', '') + jobName(branch) : null }
    def target = jobOf(env.CHANGE_TARGET)
    def trunks = env.BRANCH_NAME || target ? ['main', 'master'].collect { jobOf(it) } : []
    def jobs = [target] + ([run.options.fallbackJob] - [target]) + (trunks - [target, run.options.fallbackJob])
    return jobs.findAll { it && it != env.JOB_NAME } - sharedJobs(run)
}

// The rule of Jenkins' NameEncoder. jr has it too, and a test holds the two together.
def jobName(String branch) {
    return branch.replace('%', '%25').replace('#', '%23').replace('/', '%2F').replace('?', '%3F')
        .replace('[', '%5B').replace(']', '%5D').replace('\\', '%5C')
}

// Null if the steps failed.
def attempt(String what, Closure steps) {
    try {
        return steps()
    } catch (InterruptedException abort) {
        throw abort
    } catch (Exception failure) {
        echo "resilientTests: ${what} failed: ${failure.message}"
    }
    return null
}

def pulling(Map run) {
    return ['history', 'pull', '--history=' + run.history, '--artifact=' + run.history] +
        fallbackJobs(run).collect { '--fallback-job=' + it } + sharedJobs(run).collect { '--shared-job=' + it }
}

// By Jenkins' REST interface. Says whether that went well.
def pull(Map run, Map here) {
    def jr = { resilientTestsAgent.jr(run, here, pulling(run)) }
    return attempt('history pull') { resilientTestsAgent.authenticated(run, jr) } == 0
}

// By Copy Artifact, with the rules of `jr history pull`. Says whether any history was `found`, whether some `failed`
// to come, and which jobs `refused` it.
def copy(Map run, Map here) {
    // A test's record has 150 runs, so older files can add nothing.
    def search = { String job -> resilientTestsCopies.search(run, here, job, run.history, 150) }
    def own = search(env.JOB_NAME)
    def starts = []
    def jobs = own.lacking ? [] : fallbackJobs(run)
    for (int index = 0; index < jobs.size() && !starts.any { it.files }; index++) {
        starts.add(search(jobs[index]))
    }
    def shared = sharedJobs(run).collect { search(it) }
    def found = ([own] + starts + shared).findAll { it.files }
    // Of main and master one is usually missing, which Copy Artifact does not tell from a job that it may not read.
    def needed = [own] + shared + (isSideBranch() && !found && starts.every { it.refused } ? starts : [])
    def refused = needed.findAll { it.refused }.collect { it.job }
    def broken = own.refused || ([own] + starts + shared).any { it.broken }
    def note = broken ? [] : ['--below=' + currentBuild.number] + own.running.collect { '--running=' + it }
    def arguments = ['jenkins', 'step', 'take', '--history=' + run.history] + note
    for (int index = 0; index < found.size(); index++) {
        arguments += ['--copies', found[index].job, found[index].folder]
    }
    def merged = !found || resilientTestsAgent.jr(run, here, arguments) == 0
    return [found: found.size() > 0, failed: broken || !merged || refused, refused: refused]
}

def advise(List refused) {
    if (refused) {
        def readers = '/' + (env.BRANCH_NAME ? env.JOB_NAME.replaceFirst('[^/]*$', '*') : env.JOB_NAME)
        echo "resilientTests: Copy Artifact is not installed, or finds no job ${refused.join(' or ')} that it may " +
            "read. Add copyArtifactPermission('${readers}') to that job's 'options' or 'properties', or give " +
            'credentialsId.'
    }
}

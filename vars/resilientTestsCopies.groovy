// A part of resilientTests: gets one artifact from the builds of a job, newest first, with Copy Artifact.
//
// A history notes which builds it lacks: those from some number on, and a few older ones that were still running. The
// first copy with such a note therefore ends the search but for those, however old the job is.

// Copies up to `most` files into `folder`, each under its build's number. The result has that, the count of `files`,
// the folder of the `newest`, the builds that are `running`, and whether the search was `refused` or is `broken` off.
def search(Map run, Map here, String job, String artifact, int most) {
    def folder = run.scratch + '/copied/' + resilientTestsName.digest(job + '\n' + artifact)
    def state = [job: job, artifact: artifact, most: most, folder: folder, files: 0, misses: 0, running: []]
    state.broken = !resilientTestsHistory.attempt('Copy Artifact') {
        job == env.JOB_NAME ? searchOwn(run, here, state) : searchOther(run, here, state)
        return true
    }
    return state
}

def searchOwn(Map run, Map here, Map state) {
    def build = currentBuild
    while (build.nextBuild) {
        build = build.nextBuild
    }
    for (; build && goesOn(state, build.number); build = build.previousBuild) {
        if (build.number != currentBuild.number && lacks(state, build.number)) {
            // The sandbox has no plainer way to ask whether a build has ended.
            def ended = build.nextBuild?.previousCompletedBuild?.number == build.number
            if (!ended) {
                state.running.add(build.number)
            }
            // A build that never called the step has none of its files.
            if (build.buildVariables.JR_CALLS) {
                ask(run, here, state, build.number, ended)
            }
        }
    }
}

// The sandbox shows no build of another job. Only the name of the folder that a copy makes tells its number.
def searchOther(Map run, Map here, Map state) {
    if (copyFrom(state) { lastWithArtifacts() } && copyFrom(state) { specific('lastBuild') }) {
        def newest = resilientTestsAgent.answer(run, here, ['newest', state.folder])
        for (int number = Integer.parseInt(newest[0]); number > 0 && goesOn(state, number); number--) {
            if (lacks(state, number)) {
                ask(run, here, state, number, true)
            }
        }
    }
}

def lacks(Map state, int number) {
    return !state.lacking || number >= state.lacking[0] || state.lacking.contains(number)
}

// Each miss costs three lines in the console. After 50 in a row, the job is taken to have begun there with this file.
def goesOn(Map state, int number) {
    def mayLack = !state.lacking || number >= state.lacking[-1]
    return mayLack && !state.refused && state.files < state.most && state.misses < 50
}

def ask(Map run, Map here, Map state, int number, boolean ended) {
    def folder = state.folder + '/' + number
    if (!copyFrom(state) { specific(number.toString()) } || !fileExists(folder + '/' + state.artifact)) {
        state.misses += ended ? 1 : 0
        return
    }
    state.putAll([files: state.files + 1, misses: 0, newest: state.newest ?: folder])
    if (!state.lacking && state.files < state.most) {
        def question = ['lacking', '--job=' + state.job, '--artifact=' + state.artifact, state.folder]
        state.lacking = resilientTestsAgent.answer(run, here, question).collect { Integer.parseInt(it) }
    }
}

// Says whether the job can be read.
def copyFrom(Map state, Closure selector) {
    try {
        copyArtifacts projectName: '/' + state.job, selector: selector(), filter: state.artifact, target: state.folder,
                      includeBuildNumberInTargetPath: true, optional: true, fingerprintArtifacts: false
    } catch (NoSuchMethodError ignored) {
        state.refused = true
    } catch (IOException failure) {
        // That is also what it says of a job that has not given its permission.
        if (!failure.message?.startsWith('Unable to find project')) {
            throw failure
        }
        state.refused = true
    }
    return !state.refused
}

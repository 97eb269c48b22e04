// A part of resilientTests: keeps two calls from using one name. A call's report and history go by its `name` alone, or
// by its having none, so they are the same in every build, restart and retry.
//
// Each script that calls the step has its own instance of it, so the calls meet in the build's variable JR_CALLS. That
// has "build/name=traits:state" for each; the number is there because "Restart from stage" copies the variables. No
// step, loop, closure or method of ours may stand between reading it and changing it.

// Calls `body`, unless another call has the name. One that has ended with the same traits was an earlier try of this.
def holding(Map options, Closure body) {
    def key = ' ' + currentBuild.number + entryOf(options.name)
    def entry = key + digest(traitsOf(options).join('\n'))
    def calls = env.JR_CALLS ?: ''
    if (calls.contains(key) && !calls.contains(entry + ':ended')) {
        refuse(options.name)
    }
    env.JR_CALLS = calls.replace(entry + ':ended', '') + entry + ':running'
    try {
        if (calls.contains(key)) {
            echo 'resilientTests: this is another try of an earlier call. If it is not meant as one, give each a name.'
        }
        return body()
    } finally {
        env.JR_CALLS = env.JR_CALLS.replace(entry + ':running', entry + ':ended')
    }
}

// Letter case is left out, since some file systems ignore it.
def entryOf(String name) {
    return '/' + (name ?: '').toLowerCase() + '='
}

// Whether this build, or the one that it restarts, has made a call of this name.
def wasCalled(String name) {
    return (env.JR_CALLS ?: '').contains(entryOf(name))
}

def traitsOf(Map options) {
    def folder = env.NODE_NAME && env.WORKSPACE ? pwd().replace(env.WORKSPACE, '').replace('\\', '/') : null
    def setup = options.setup instanceof Closure ? null : options.setup
    return [
        env.STAGE_NAME, folder, options.name, options.dir, options.paths, options.label, options.args, options.python,
        options.framework, options.command, options.listCommand, options.workerJob, setup,
    ].collect { it ? it.toString() : '' }
}

def refuse(String name) {
    def shared = name ? "has the name '${name}', in some letter case" : 'has no name either'
    error "resilientTests: another call in this build ${shared}, and the two would share a report and a history. " +
        'Give each call a name of its own; in a matrix, make it of the axes, as in name: "${PLATFORM}-${BROWSER}".'
}

def digest(String text) {
    return Integer.toString(text.hashCode(), 36).replace('-', '_')
}

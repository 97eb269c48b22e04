// A part of resilientTests: names a call. The name keeps its report and its history apart from those of other calls, so
// it must be unique in the build, and must not depend on which parallel branch comes first.
//
// The sandbox shows no enclosing branch and no axis of a matrix. A call is therefore known by an id, made of its stage
// and its arguments. Two variables of the build hold what calls share, since each script that calls this step has its
// own instance of it: JR_CALLS has "id:state" for each call, and JR_NAMES, which later builds read, has "id=name".
// No step, loop, closure or method of ours may stand between reading one of them and changing it.

// Calls `body` with the name, which is empty for a lone call.
def holding(Map options, Closure body) {
    def traits = options.name ? [] : traitsOf(options)
    def id = options.name ? 'named/' + options.name.toLowerCase()
                          : digest(env.STAGE_NAME ?: '') + '/' + digest(traits.join('\n'))
    begin(id, options.name)
    def returned = false
    try {
        def result = body(options.name ? claim(id, options.name, []) : choose(id, traits))
        returned = true
        return result
    } finally {
        // A call that threw may be made again, as `retry` does.
        env.JR_CALLS = env.JR_CALLS.replace(" ${id}:running ", returned ? " ${id}:returned " : ' ')
    }
}

// What tells the call from others in its stage. The first four may show in a name; the rest could hold a secret.
def traitsOf(Map options) {
    def folder = env.NODE_NAME && env.WORKSPACE ? pwd().replace(env.WORKSPACE, '').replace('\\', '/') : null
    def setup = options.setup instanceof Closure ? null : options.setup
    return [
        folder, options.dir, options.paths, options.label,
        options.args, options.python, options.framework, options.command, options.listCommand, options.workerJob, setup,
    ].collect { it ? it.toString() : '' }
}

def digest(String text) {
    return Integer.toString(text.hashCode(), 36).replace('-', '_')
}

def begin(String id, String given) {
    def calls = env.JR_CALLS ?: ' '
    if (!calls.contains(" ${id}:")) {
        env.JR_CALLS = calls + id + ':running '
    } else if (given) {
        error "resilientTests: another call in this build has the name '${given}', and the two would share a report " +
            'and a history. Give each call a name of its own; letter case does not tell names apart.'
    } else {
        error 'resilientTests: another call in this build has the same stage and arguments, so the next build could ' +
            'not tell whose history is whose. Give each call a name; in a matrix, make it of the axes, as in ' +
            'name: "${PLATFORM}-${BROWSER}".'
    }
}

def choose(String id, List traits) {
    def earlier = earlierNames()
    if (earlier[id] != null) {
        return claim(id, earlier[id], [])
    }
    // Branches that start together have all begun after this.
    sleep time: 1, unit: 'SECONDS'
    def ids = [] + earlier.keySet()
    def names = ids.collect { earlier[it] }
    if (env.JR_CALLS.tokenize().findAll { it.endsWith(':running') && !it.startsWith('named/') }.size() > 1) {
        def words = ([env.STAGE_NAME ?: ''] + traits.take(4)).join('-').replaceAll('\\W+', '-')
        return claim(id, (words.take(30).tokenize('-') + [digest(id)]).join('-'), names)
    }
    // The only call of a job, or of a stage, is still that call when its arguments have changed.
    def stage = id.tokenize('/')[0] + '/'
    def former = names.size() == 1 ? names : ids.findAll { it.startsWith(stage) }.collect { earlier[it] }
    return former.size() == 1 ? claim(id, former[0], []) : claim(id, '', names)
}

// The names of unnamed calls by id. Not only the last build's, which may have skipped a stage or ended early.
def earlierNames() {
    def names = [:]
    def build = currentBuild.previousBuild
    for (int age = 0; build && age < 20; age++) {
        def entries = (build.buildVariables.JR_NAMES ?: '').tokenize()
        for (int index = 0; index < entries.size(); index++) {
            def id = entries[index].tokenize('=')[0]
            def name = entries[index].substring(id.length() + 1)
            if (!id.startsWith('named/') && names[id] == null && !names.containsValue(name)) {
                names[id] = name
            }
        }
        build = build.previousBuild
    }
    return names
}

// The wanted name, with a number after it if it is reserved or taken.
def claim(String id, String wanted, List reserved) {
    for (int number = 1; true; number++) {
        def name = number == 1 ? wanted : (wanted ? wanted + '-' : '') + number
        def taken = env.JR_NAMES ?: ''
        if (!reserved.contains(name) && !taken.toLowerCase().contains("=${name.toLowerCase()} ")) {
            env.JR_NAMES = taken + id + '=' + name + ' '
            return name
        }
    }
}

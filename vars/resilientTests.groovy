// Gets agents and calls jr on them; jr decides everything about the tests. docs/jenkins.md is the manual.
//
// Each agent has a parallel branch. Besides the queue, they share in `run` their states, their failures, the commit and
// the outcome. resilientTestsQueue says where Jenkins may switch between them.

def call(given = [:]) {
    def options = resilientTestsArguments.checked(given)
    def run = newRun(options)
    refuseContainer(run)
    return options.why ? execute(run) : resilientTestsName.holding(options) { execute(run) }
}

// A `node` inherits the container that it is asked for in, so its commands would run there and not on the new agent.
def refuseContainer(Map run) {
    if (env.NODE_NAME && (!run.held || run.options.agents > 1) && getContext(hudson.LauncherDecorator)) {
        error "resilientTests cannot use other agents from inside a container, since Jenkins would send their " +
            "commands into it. Call the step outside the container, as under 'agent none', and enter one on each " +
            "agent with setup: { tests -> docker.image('IMAGE').inside { tests() } } or with container('NAME'). " +
            "Or leave out 'agents' and 'label', to run the tests in this container."
    }
}

def execute(Map run) {
    if (run.held) {
        // First, so that the other agents follow the caller's commit.
        resilientTestsAgent.adopt(run)
    }
    try {
        if (run.options.agents == 1) {
            enlist(run, 1)
        } else if (run.options.within) {
            parallel('agent 1': { enlist(run, 1) }, 'more agents': { reinforce(run) }, failFast: true)
        } else {
            enlistAll(run, 1, run.options.agents)
        }
    } catch (Exception failure) {
        if (failure instanceof InterruptedException || !run.dismissing) {
            run.failures.add(failure)
        }
    }
    if (resilientTestsQueue.isPlanned(run.queue) && !run.queue.finished && !interruption(run)) {
        // Every agent has failed, but what the shards delivered is still worth a report.
        resilientTestsQueue.giveUp(run.queue)
        run.putAll([states: [:], rescuing: true, dismissing: false])
        enlist(run, 1)
    }
    return conclude(run)
}

def enlistAll(Map run, int first, int last) {
    def branches = [failFast: true]
    for (int index = first; index <= last; index++) {
        def number = index
        branches['agent ' + number] = { enlist(run, number) }
    }
    parallel branches
}

// Only the plan says how many agents meet `within`.
def reinforce(Map run) {
    try {
        waitFor { resilientTestsQueue.isPlanned(run.queue) || isOver(run) }
    } catch (InterruptedException abort) {
        note(run, abort)
        passOnAbort(run, 0)
    }
    if (!isOver(run) && run.shards > 1) {
        enlistAll(run, 2, run.shards)
    }
}

// Each look of waitUntil would add two nodes to the build's graph, and it looks four times in the first second.
def waitFor(Closure condition) {
    for (int pause = 1000; !condition(); pause = Math.min(10000, pause + 500)) {
        sleep time: pause, unit: 'MILLISECONDS'
    }
}

def note(Map run, Throwable failure) {
    if (!run.dismissing) {
        run.failures.add(failure)
    }
}

def newRun(Map options) {
    def name = options.name ?: ''
    def suffix = name ? '-' + name : ''
    def scratch = '.jr/' + (options.why ? 'why' + resilientTestsName.digest(options.why) : 'step') + suffix
    def history = options.history == false ? scratch + '/history.db' : options.history ?: '.jr/history' + suffix + '.db'
    return [
        options: options, name: name, suffix: suffix, again: resilientTestsName.wasCalled(name),
        scratch: scratch, results: 'jr-results' + suffix, history: history,
        reportUrl: env.BUILD_URL ? env.BUILD_URL + 'artifact/jr-results' + suffix + '/report.html' : null,
        held: env.NODE_NAME && env.WORKSPACE && resilientTestsArguments.fits(options.label, env.NODE_LABELS),
        queue: resilientTestsQueue.create(options.why ? 'why' : options.agents > 1 ? 'plan' : 'run'),
        states: [:], present: 0, failures: [],
    ]
}

def interruption(Map run) {
    return run.failures.find { it instanceof InterruptedException }
}

def isOver(Map run) {
    return run.queue.finished || (run.failures && !run.rescuing)
}

// A failure is kept rather than thrown, or failFast would interrupt the agents that are still publishing.
def enlist(Map run, int number) {
    try {
        if (number == 1 && run.held) {
            visit(run, number, true) { machine -> resilientTestsAgent.setUp(run, machine) { here -> serve(run, here) } }
        } else {
            resilientTestsAgent.retrying([agent(), nonresumable()]) {
                if (!isOver(run)) {
                    run.states[number] = 'queued'
                    node(run.options.label) {
                        try {
                            visit(run, number, false) { machine -> arrive(run, machine) }
                        } catch (hudson.AbortException failure) {
                            // It is never retried. Noted now, or the next branch could set up on the freed executor.
                            note(run, failure)
                            throw failure
                        }
                    }
                }
            }
        }
    } catch (Throwable failure) {
        note(run, failure)
    }
    run.states[number] = 'gone'
    dismiss(run)
    passOnAbort(run, number)
}

// Calls `body` on the agent. If the call ends with no history archived, the last agent to leave passes that on.
def visit(Map run, int number, boolean callers, Closure body) {
    run.states[number] = 'working'
    def machine = [unix: resilientTestsAgent.runsUnix(), callers: callers, number: number]
    def isEnd = true
    run.present += 1
    try {
        body(machine)
        isEnd = run.queue.finished || run.failures
    } finally {
        def owes = resilientTestsHistory.travels(run) && !run.options.why
        run.present -= 1
        if (owes && isEnd && !run.present && !run.keptHistory && !run.passedOn) {
            run.states[number] = 'saving'
            def folder = [callers ? null : run.subfolder, run.options.dir].findAll { it }.join('/')
            salvage {
                resilientTestsAgent.within(folder) { resilientTestsHistory.passOn(run, machine) }
                run.passedOn = true
            }
        }
    }
}

// Jenkins aborts the steps that were running at one moment, one after another, so a branch that has gone on to its
// next step meanwhile is missed. The last branch to end fails, for failFast to interrupt it. That waits until the
// others are no longer saving their results, and longer than the 20 s that an aborted `sh` may take to end.
def passOnAbort(Map run, int number) {
    run.lastGone = number
    def isMissed = {
        interruption(run) && !run.dismissing && run.lastGone == number && !run.states.containsValue('saving') &&
            run.states.containsValue('working')
    }
    for (int waited = 0; isMissed(); waited++) {
        if (waited == 25) {
            throw interruption(run)
        }
        sleep time: 1, unit: 'SECONDS'
    }
}

def followAbort(Map run) {
    if (interruption(run)) {
        throw interruption(run)
    }
}

// Nothing is checked out or set up for a task that another agent has taken meanwhile.
def arrive(Map run, Map machine) {
    def isNeeded = { !isOver(run) && resilientTestsQueue.needsAnother(run.queue) }
    if (!isNeeded()) {
        return
    }
    resilientTestsAgent.checkOut(run, machine)
    if (isNeeded()) {
        resilientTestsAgent.within(run.subfolder) {
            resilientTestsAgent.setUp(run, machine) { here -> serve(run, here) }
        }
    }
}

// Only a failing branch can take the others out of Jenkins' queue. That looks bad, so they get a moment to pass through
// the executor that has just come free.
def dismiss(Map run) {
    def onlyQueued = {
        !run.dismissing && run.states.containsValue('queued') && !run.states.containsValue('working') &&
            !run.states.containsValue('saving')
    }
    for (int waited = 0; waited < 5 && run.queue.finished && !run.held && !run.failures && onlyQueued(); waited++) {
        sleep time: 1, unit: 'SECONDS'
    }
    if (isOver(run) && onlyQueued()) {
        run.dismissing = true
        echo 'resilientTests: cancelling the agents that are still queued. This branch shows as failed only for that.'
        error 'the agents that are still queued are not needed'
    }
}

def serve(Map run, Map here) {
    def callers = here.callers
    // The caller's agent makes the plan, so that shards are checked against its workspace.
    def mayPlan = { callers || !run.held || run.states[1] == 'gone' }
    def task = null
    resilientTestsQueue.join(run.queue)
    try {
        while (task != 'leave') {
            followAbort(run)
            task = resilientTestsQueue.take(run.queue, callers, mayPlan())
            if (task == 'wait') {
                waitFor { resilientTestsQueue.offer(run.queue, callers, mayPlan()) != 'wait' || interruption(run) }
            } else if (task != 'leave') {
                work(run, here, task)
            }
        }
    } catch (Throwable failure) {
        run.states[here.number] = 'saving'
        if (resilientTestsQueue.dropOut(run.queue, failure instanceof InterruptedException)) {
            salvage { perform(run, here, 'report') }
            resilientTestsQueue.reported(run.queue)
        }
        throw failure
    }
}

def work(Map run, Map here, String task) {
    def done = false
    try {
        done = perform(run, here, task)
    } catch (InterruptedException abort) {
        run.states[here.number] = 'saving'
        salvage {
            task.startsWith('shard') ? deliver(run, here, task, []) : resilientTestsResults.publish(run, here, false)
        }
        throw abort
    } finally {
        resilientTestsQueue.settle(run.queue, task, done)
    }
}

// After an abort the agent is still ours. After its removal, which arrives in the same way, nothing can be saved.
def salvage(Closure steps) {
    try {
        steps()
    } catch (Exception failure) {
        echo 'resilientTests: nothing more could be saved on this agent: ' + (failure.message ?: '').find('.*')
    }
}

def outFolder(Map run, Map here, String task) {
    return task.startsWith('shard') ? run.scratch + '/' + task : here.results
}

def arguments(Map run, Map here, String task) {
    def options = run.options
    def plan = run.scratch + '/plan.json'
    def out = '--out=' + outFolder(run, here, task)
    def selection = resilientTestsArguments.selection(options, run.history)
    def jobs = options.jobs ? ['--jobs=' + options.jobs] : []
    def link = run.reportUrl ? ['--report-url=' + run.reportUrl] : []
    if (task == 'run') {
        def command = options.workerJob ? ['jenkins', 'run', '--job=' + options.workerJob] : ['run']
        return command + out + link + jobs + selection
    } else if (task == 'plan') {
        def shared = options.sharedEnvironment ? ['--shared-environment'] : []
        def within = options.within ? ['--within=' + options.within] + jobs : []
        return ['plan', '--shards=' + options.agents, '--output=' + plan, '--count'] + shared + within + selection
    } else if (task.startsWith('shard')) {
        return ['run', '--plan=' + plan, '--' + task.replace('-', '='), out] + jobs
    }
    def folders = run.queue.delivered.findAll { it.startsWith('shard') }.collect { run.scratch + '/' + it }
    def ending = task != 'report' ? [] : run.rescuing ? ['--no-retries'] : ['--no-retries', '--aborted']
    return ['merge', '--plan=' + plan, out, '--history=' + run.history] + link + ending + folders
}

// Says whether the task is done. If jr was killed or its shell vanished, the machine is to blame and no test is.
def perform(Map run, Map here, String task) {
    if (task == 'why') {
        resilientTestsResults.diagnose(run, here)
        resilientTestsQueue.finish(run.queue)
        return true
    }
    if (run.queue.tries[task] != 1) {
        // The agent began without results, but an earlier try may have left some.
        dir(outFolder(run, here, task)) { deleteDir() }
    }
    if (task == 'plan' || task == 'run') {
        resilientTestsHistory.restore(run, here)
    } else if (task.startsWith('shard')) {
        fetch(run, here, ['plan'])
    } else {
        fetch(run, here, run.queue.delivered + (resilientTestsHistory.travels(run) ? ['history'] : []))
    }
    if (task != 'report') {
        followAbort(run)
    }
    def jr = { resilientTestsAgent.jr(run, here, arguments(run, here, task)) }
    def status = run.options.workerJob ? resilientTestsAgent.authenticated(run, jr) : jr()
    // A merge also passes on the signal that ended a shard.
    def killed = status < 0 || (status > 128 && (task == 'run' || !fileExists(here.results + '/summary.json')))
    if (killed && resilientTestsQueue.mayRepeat(run.queue, task)) {
        echo "resilientTests: jr was killed (status ${status}), so '${task}' runs again; no test is blamed"
        return false
    }
    if (task.startsWith('shard')) {
        deliver(run, here, task, [])
    } else if (task == 'plan' && status == 0) {
        if (resilientTestsHistory.travels(run)) {
            hand(run, here, 'history', run.history)
        }
        run.shards = Integer.parseInt(readFile(file: run.scratch + '/plan.json.count', encoding: 'UTF-8').trim())
        def shards = []
        for (int number = 1; number <= run.shards; number++) {
            shards.add('shard-' + number)
        }
        deliver(run, here, task, shards)
    } else {
        run.status = status
        resilientTestsResults.publish(run, here, task != 'report' && status <= 1)
        resilientTestsQueue.finish(run.queue)
    }
    return true
}

def deliver(Map run, Map here, String task, List following) {
    hand(run, here, task, run.scratch + '/' + (task == 'plan' ? 'plan.json' : task + '/**'))
    resilientTestsQueue.deliver(run.queue, task, following)
}

// Stashes files for another agent to `fetch`. Tests choose the names of their own, so Ant must not leave any out.
def hand(Map run, Map here, String name, String files) {
    stash name: "jr${run.suffix}.${name}", includes: files, allowEmpty: true, useDefaultExcludes: false
    here.has.add(name)
}

def fetch(Map run, Map here, List names) {
    // By index, here and wherever a loop calls steps: not every Jenkins can serialise an iterator.
    for (int index = 0; index < names.size(); index++) {
        if (!here.has.contains(names[index])) {
            unstash "jr${run.suffix}.${names[index]}"
            here.has.add(names[index])
        }
    }
}

def conclude(Map run) {
    if (run.options.why && !run.failures && run.diagnosis) {
        return run.diagnosis
    }
    def summary = run.summary
    def failure = interruption(run) ?: run.failures[0]
    def wanted = run.options.why ? 'diagnosis' : 'test results'
    def text = summary?.description ?: run.status == 5 ? 'NO TESTS' : 'ERROR: no ' + wanted
    if (interruption(run) && !text.startsWith('ABORTED')) {
        text = 'ABORTED: ' + (summary ? text : 'no ' + wanted)
    } else if (summary?.green && (failure || run.status != 0)) {
        text = 'ERROR on an agent; ' + text
    }
    text = (run.name ? run.name + ': ' : '') + text + (run.lacksHistory ? '; could not get its history' : '')
    resilientTestsResults.describe(run, text, summary?.report)
    if (failure) {
        throw failure
    }
    if (!summary || (summary.green && run.status != 0)) {
        def cause = run.status == null ? 'three agents were lost' : 'jr ended with status ' + run.status
        error "resilientTests: ${text}; ${cause}"
    } else if (!summary.green && run.options.stopOnFailure == false) {
        catchError(buildResult: 'FAILURE', stageResult: 'FAILURE', catchInterruptions: false) { error text }
    } else if (!summary.green) {
        error text
    } else if (summary.flaked && run.options.unstableOnFlaky) {
        unstable text
    }
    return summary
}

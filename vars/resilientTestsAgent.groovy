// A part of resilientTests: makes an agent ready, and calls jr on it. `here` is what is known about the agent.

import groovy.json.JsonOutput

def version() {
    return '0.3.0'
}

// Jenkins is asked only where there is any sign of Windows, since the question is a step.
def runsUnix() {
    return (env.WORKSPACE.startsWith('/') && !env.SystemRoot) || isUnix()
}

def quoted(value) {
    return "'" + value.toString().replace("'", "'\\''") + "'"
}

// Whatever varies reaches a command in variables, and is never traced. cmd.exe has no safe quoting, so there they are
// set by withEnv, at the price of four more nodes in the build's graph.
def shell(Map here, String command, Map variables, Map how) {
    def names = [] + variables.keySet()
    if (here.unix) {
        def settings = names.collect { it + '=' + quoted(variables[it]) + '\n' }.join('')
        return sh(how + [script: '#!/bin/sh\n' + settings + command, encoding: 'UTF-8'])
    }
    def script = '@' + command.replaceAll('\\$(JR_\\w+)', '%$1%').replace('/dev/null', 'nul').replace('\n', '\n@')
    def step = { bat(how + [script: script]) }
    return names ? withEnv(names.collect { it + '=' + variables[it] }, step) : step()
}

def ask(Map here, String command, Map variables) {
    return shell(here, command + ' 2>/dev/null || exit 0', variables, [returnStdout: true]).trim()
}

// The commit and its content; empty where there is no git.
def head(Map here) {
    return ask(here, 'git rev-parse HEAD "HEAD^{tree}"', [:]).tokenize().findAll { it.matches('[0-9a-f]{40,64}') }
}

// The caller may stand in a subfolder of its checkout; the other agents then work in the same one.
def adopt(Map run) {
    def here = [unix: runsUnix()]
    def folder = pwd()
    def below = folder.startsWith(env.WORKSPACE) && !fileExists('.git') && fileExists(env.WORKSPACE + '/.git')
    run.subfolder = below ? folder.substring(env.WORKSPACE.length() + 1).replace('\\', '/') : null
    // A workspace may hold an earlier build's commit. Only a Declarative pipeline tells that it has just checked out.
    def mine = env.GIT_COMMIT && run.options.checkout == null ? head(here) : []
    if (mine && mine[0] == env.GIT_COMMIT) {
        run.head = mine
    } else {
        within(below ? env.WORKSPACE : null) { checkOut(run, here) }
    }
}

def within(String folder, Closure body) {
    return folder ? dir(folder, body) : body()
}

// Only `retry` can tell a lost agent or a restart from an abort. It adds four nodes and four lines to the build, so it
// is entered only once there is a failure to judge.
def retrying(List conditions, Closure body) {
    try {
        body()
    } catch (Exception failure) {
        def unjudged = [failure]
        retry(count: 6, conditions: conditions) {
            if (unjudged) {
                throw unjudged.remove(0)
            }
            body()
        }
    }
}

// Only a multibranch job pins `scm` to one commit. The content is compared, since for a pull request each agent makes
// a merge commit of its own.
def checkOut(Map run, Map here) {
    def how = run.options.checkout
    if (how == false) {
        return
    }
    // Jenkins lists the changes once for each checkout that reports them.
    def first = !run.checkingOut && !run.head
    def fetch = how instanceof Closure ? how : { checkout scm: scm, changelog: first, poll: first }
    run.checkingOut = true
    fetch()
    if (run.options.agents == 1) {
        return
    }
    def mine = head(here)
    run.head = run.head ?: mine
    for (int tries = 0; mine && mine[1] != run.head[1]; tries++) {
        if (tries == 2) {
            error "resilientTests: ${env.NODE_NAME} cannot check out ${run.head[0]}, which the other agents test"
        } else if (tries == 1) {
            fetch()
        }
        ask(here, "git checkout -q -f --detach ${run.head[0]} && git submodule -q update --recursive", [:])
        mine = head(here)
    }
}

// Runs `work` in the project's folder, after or inside the user's set-up, with a matching jr.
def setUp(Map run, Map machine, Closure work) {
    def setup = run.options.setup
    def worked = false
    def before = setup instanceof Closure ? digests(getContext(hudson.EnvVars)) : null
    def tests = {
        // What the caller keeps in its own workspace, earlier results included, is not ours to replace.
        def results = (machine.callers ? run.scratch + '/' : '') + run.results
        def here = machine + [results: results, has: []]
        here.program = findJr(run, here, [run.scratch, results])
        before ? masking(run, here, before) { work(here) } : work(here)
        worked = true
    }
    def body = setup instanceof Closure ? { setup.call(tests) } : {
        def how = [script: setup, returnStatus: true, label: 'Set up']
        def status = !setup ? 0 : machine.unix ? sh(how) : bat(how)
        status == 0 ? tests() : error("resilientTests: setup ended with status ${status} on ${env.NODE_NAME}")
    }
    within(run.options.dir, body)
    if (!worked) {
        error 'resilientTests: the setup closure must call its argument and let errors pass: { tests -> tests() }'
    }
}

// No earlier build's results may be taken for this one's. Returns a command that does what no step has done.
def clear(Map here, List folders) {
    if (here.unix) {
        return "[ -e .jr ] || { mkdir .jr && echo '*' >.jr/.gitignore; }\n" +
            'rm -rf ' + folders.collect { quoted(it) }.join(' ') + ' || exit\n'
    }
    if (!fileExists('.jr')) {
        writeFile file: '.jr/.gitignore', text: '*\n', encoding: 'UTF-8'
    }
    for (int index = 0; index < folders.size(); index++) {
        dir(folders[index]) { deleteDir() }
    }
    return ''
}

def starting(String program, String variable) {
    return '"$' + variable + '"' + (program == 'jr' ? '' : ' -P -m jenkins_resilient')
}

// The place in `programs` of the first that has a jr, and its version. Null if none has.
def probe(Map here, List programs, String before) {
    def variables = [:]
    def command = before
    for (int index = 0; index < programs.size(); index++) {
        variables['JR_' + index] = programs[index]
        command += starting(programs[index], 'JR_' + index) + " --version 2>/dev/null && echo at:${index} && exit 0\n"
    }
    def said = shell(here, command + 'exit 0', variables, [returnStdout: true, label: 'Find jr']).tokenize('\r\n')
    if (!said || !said[-1].startsWith('at:')) {
        return null
    }
    return [index: Integer.parseInt(said[-1].substring(3).trim()), version: said.size() > 1 ? said[-2].trim() : '']
}

// Returns the program that runs a matching jr. To save a step, its first command also clears the `stale` folders.
def findJr(Map run, Map here, List stale) {
    def before = clear(here, stale)
    def local = { List paths -> paths.collect { here.unix ? it : it.replace('/', '\\') } }
    def installed = local(resilientTestsInstall.pythons(run, here))
    def programs = local([run.options.python, 'jr', 'python3', 'python'].findAll { it }) + installed
    def mayInstall = run.options.install && !run.cannotInstall
    def other = 'none'
    while (programs) {
        def found = probe(here, programs, before)
        before = ''
        if (found?.version == 'jr ' + version()) {
            return programs[found.index]
        }
        other = found?.version ?: other
        programs = found ? programs.drop(found.index + 1) : []
        if (!programs && mayInstall) {
            resilientTestsInstall.install(run, here)
            mayInstall = false
            programs = installed
        }
    }
    error "resilientTests needs jr ${version()} on ${env.NODE_NAME}, and found ${other}. Name this library's " +
        "repository and version, as in install: 'git+https://HOST/jenkins-resilient.git@TAG' or in the global " +
        "variable JR_INSTALL, or 'pip install' that address in setup. The agent needs Python 3.11 or newer with " +
        'venv. jr is not on PyPI, so never install it by name.'
}

// Returns the exit status.
def jr(Map run, Map here, List arguments) {
    return invoke(run, here, arguments, [returnStatus: true, label: 'jr ' + arguments[0]])
}

// The words that a command of `jr jenkins step` prints.
def answer(Map run, Map here, List question) {
    return invoke(run, here, ['jenkins', 'step'] + question, [returnStdout: true, label: 'jr jenkins']).tokenize()
}

def invoke(Map run, Map here, List arguments, Map how) {
    def words = arguments.collect { quoted(it) }.join(' ')
    if (!here.unix) {
        def file = run.scratch + '/arguments.json'
        def json = '[' + arguments.collect { JsonOutput.toJson(it.toString()) }.join(',') + ']'
        writeFile file: file, text: json, encoding: 'UTF-8'
        words = '@' + file
    }
    return shell(here, starting(here.program, 'JR_PROGRAM') + ' ' + words, [JR_PROGRAM: here.program], how)
}

def authenticated(Map run, Closure body) {
    def id = run.options.credentialsId
    def names = [credentialsId: id, usernameVariable: 'JENKINS_USER_ID', passwordVariable: 'JENKINS_API_TOKEN']
    return id ? withCredentials([usernamePassword(names)], body) : body()
}

// A digest of each variable, since the build's saved state must hold no secret.
@NonCPS
def digests(Map environment) {
    return environment.collectEntries { name, value -> [name, value.hashCode()] }
}

// Calls `body` with JR_SECRETS naming the variables that have changed since `before`, but for paths. Jenkins masks only
// its console, and the sandbox does not show which variables hold credentials.
def masking(Map run, Map here, Map before, Closure body) {
    def now = digests(getContext(hudson.EnvVars))
    // Jenkins and the step set these themselves, to words that are sure to be in a report.
    def plain = 'STAGE_NAME|POD_CONTAINER|JR_CALLS|JR_SECRETS'
    def changed = ([] + now.keySet()).findAll { now[it] != before[it] && !it.matches(plain) }
    def secrets = changed ? answer(run, here, ['secrets', '--'] + changed) : []
    return secrets ? withEnv(['JR_SECRETS=' + ([env.JR_SECRETS].findAll { it } + secrets).join(',')], body) : body()
}

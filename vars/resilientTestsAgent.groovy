// A part of resilientTests: makes an agent ready, and calls jr on it. `here` is what is known about the agent.

import groovy.json.JsonOutput

def version() {
    return '0.1.0'
}

// Commands are constants. Whatever varies reaches them in quoted variables or in a file, and is never traced.
def shell(Map here, String command, List variables, Map how) {
    def script = here.unix ? '#!/bin/sh\n' + command
                           : '@' + command.replaceAll('\\$(JR_\\w+)', '%$1%').replace('/dev/null', 'nul')
    def step = { here.unix ? sh(how + [script: script]) : bat(how + [script: script]) }
    return variables ? withEnv(variables, step) : step()
}

def ask(Map here, String command, List variables) {
    return shell(here, command + ' 2>/dev/null || exit 0', variables, [returnStdout: true]).trim()
}

// The commit and its content; empty where there is no git.
def head(Map here) {
    return ask(here, 'git rev-parse HEAD "HEAD^{tree}"', []).tokenize().findAll { it.matches('[0-9a-f]{40,64}') }
}

// The caller may stand in a subfolder of its checkout; the other agents then work in the same one.
def adopt(Map run) {
    def here = [unix: isUnix()]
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
    def mine = head(here)
    run.head = run.head ?: mine
    for (int tries = 0; mine && mine[1] != run.head[1]; tries++) {
        if (tries == 2) {
            error "resilientTests: ${env.NODE_NAME} cannot check out ${run.head[0]}, which the other agents test"
        } else if (tries == 1) {
            fetch()
        }
        ask(here, "git checkout -q -f --detach ${run.head[0]} && git submodule -q update --recursive", [])
        mine = head(here)
    }
}

// Runs `work` in the project's folder, after or inside the user's set-up, with a matching jr.
def setUp(Map run, Map machine, Closure work) {
    def setup = run.options.setup
    def venv = pwd(tmp: true) + '/jr-venv' + run.suffix
    def worked = false
    def tests = {
        def here = findJr(run, machine, venv)
        if (!fileExists('.jr')) {
            writeFile file: '.jr/.gitignore', text: '*\n', encoding: 'UTF-8'
        }
        dir(run.scratch) { deleteDir() }
        work(here)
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

def probe(Map machine, String program) {
    def variables = ['JR_PROGRAM=' + (machine.unix ? program : program.replace('/', '\\'))]
    def command = '"$JR_PROGRAM"' + (program == 'jr' ? '' : ' -P -m jenkins_resilient')
    return machine + [jr: command, variables: variables, version: ask(machine, command + ' --version', variables)]
}

def findJr(Map run, Map machine, String venv) {
    def own = venv + (machine.unix ? '/bin/python' : '/Scripts/python.exe')
    // The last try follows an installation.
    def programs = [run.options.python, 'jr', 'python3', 'python', own, run.options.install ? own : null].findAll { it }
    def found = 'none'
    for (int index = 0; index < programs.size(); index++) {
        if (run.options.install && index == programs.size() - 1) {
            installJr(run, machine, venv, own)
        }
        def here = probe(machine, programs[index])
        if (here.version == 'jr ' + version()) {
            return here
        }
        found = here.version ?: found
    }
    error "resilientTests needs jr ${version()} on ${env.NODE_NAME}, and found ${found}. Name this library's " +
        "repository and version, as in install: 'git+https://HOST/jenkins-resilient.git@TAG' or in the global " +
        "variable JR_INSTALL, or 'pip install' that address in setup. The agent needs Python 3.11 or newer with " +
        'venv. jr is not on PyPI, so never install it by name.'
}

// Into an environment of its own, so that jr's dependencies cannot clash with those of the tests.
def installJr(Map run, Map machine, String venv, String own) {
    def pythons = [run.options.python].findAll { it } + ['python3', 'python', 'python3.12', 'python3.11', 'py']
    def places = ['JR_VENV=' + venv, 'JR_OWN=' + own, 'JR_FROM=' + run.options.install]
    def suitable = '"$JR_PROGRAM" -c "import sys; print(sys.version_info >= (3, 11))"'
    for (int index = 0; index < pythons.size(); index++) {
        def variables = places + ['JR_PROGRAM=' + pythons[index]]
        if (ask(machine, suitable, variables) == 'True') {
            def command = '"$JR_PROGRAM" -m venv --clear "$JR_VENV" && "$JR_OWN" -m pip install --quiet -- "$JR_FROM"'
            if (shell(machine, command, variables, [returnStatus: true, label: 'Install jr']) != 0) {
                error "resilientTests: installing jr failed on ${env.NODE_NAME}, as shown above. Check that Python " +
                    "has venv, and that pip can reach the address in 'install' or JR_INSTALL and a package index."
            }
            return
        }
    }
}

// Returns the exit status.
def jr(Map run, Map here, List arguments) {
    def file = run.scratch + '/arguments.json'
    def json = '[' + arguments.collect { JsonOutput.toJson(it.toString()) }.join(',') + ']'
    writeFile file: file, text: json, encoding: 'UTF-8'
    return shell(here, here.jr + ' @' + file, here.variables, [returnStatus: true, label: 'jr ' + arguments[0]])
}

def authenticated(Map run, Closure body) {
    def id = run.options.credentialsId
    def names = [credentialsId: id, usernameVariable: 'JENKINS_USER_ID', passwordVariable: 'JENKINS_API_TOKEN']
    return id ? withCredentials([usernamePassword(names)], body) : body()
}

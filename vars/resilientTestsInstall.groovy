// A part of resilientTests: installs jr into an environment of its own, so that its dependencies cannot clash with
// those of the tests. All of an agent's workspaces share one for each version and address.

// The shared folder, if there is one, and then the workspace's own.
def folders(Map run) {
    def name = resilientTestsAgent.version() + '-' + resilientTestsName.digest(run.options.install)
    def workspace = env.WORKSPACE.replace('\\', '/')
    def own = (env.WORKSPACE_TMP ?: workspace + '@tmp') + '/jr-' + name
    // A relative path means something else in each job. No job has @ in its name.
    def shares = workspace.contains('/workspace/') && run.options.install.matches('(/|.*:).*')
    return shares ? [workspace.replaceFirst('(.*/workspace/).*', '$1@jr/') + name, own] : [own]
}

def pythons(Map run, Map here) {
    return run.options.install ? folders(run).collect { it + (here.unix ? '/bin/python' : '/Scripts/python.exe') } : []
}

// With the first Python that can: one may lack venv, or be too new for a dependency's wheels.
def install(Map run, Map here) {
    def pythons = [run.options.python].findAll { it } +
        ['python3', 'python', 'python3.14', 'python3.13', 'python3.12', 'python3.11', 'py']
    def places = folders(run)
    def variables = [
        JR_SCRIPT: run.scratch + '/install.py', JR_VERSION: resilientTestsAgent.version(), JR_FROM: run.options.install,
        JR_SHARED: places[0], JR_OWN: places[-1],
    ]
    def identify = '"$JR_PROGRAM" -c ' +
        '"import os, sys; sys.version_info >= (3, 11) and print(os.path.realpath(sys.executable))"'
    def command = '"$JR_PROGRAM" -P "$JR_SCRIPT" "$JR_VERSION" "$JR_FROM" "$JR_SHARED" "$JR_OWN"'
    def tried = []
    for (int index = 0; index < pythons.size(); index++) {
        variables.JR_PROGRAM = pythons[index]
        def python = resilientTestsAgent.ask(here, identify, [JR_PROGRAM: pythons[index]])
        if (python && !tried.contains(python)) {
            tried.add(python)
            def installer = libraryResource('jenkins_resilient/install.py')
            writeFile file: variables.JR_SCRIPT, text: installer, encoding: 'UTF-8'
            if (resilientTestsAgent.shell(here, command, variables, [returnStatus: true, label: 'Install jr']) == 0) {
                return
            }
        }
    }
    if (tried) {
        // One failure is enough for a call, which would else try again to pass its history on.
        run.cannotInstall = true
        error "resilientTests: installing jr failed on ${env.NODE_NAME} with ${tried.join(' and ')}, as shown above. " +
            "Check that Python has venv, and that pip can reach the address in 'install' or JR_INSTALL and a " +
            'package index.'
    }
}

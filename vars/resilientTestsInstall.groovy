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

def install(Map run, Map here) {
    def pythons = [run.options.python].findAll { it } + ['python3', 'python', 'python3.12', 'python3.11', 'py']
    def places = folders(run)
    def variables = [
        JR_SCRIPT: run.scratch + '/install.py', JR_VERSION: resilientTestsAgent.version(), JR_FROM: run.options.install,
        JR_SHARED: places[0], JR_OWN: places[-1],
    ]
    def suitable = '"$JR_PROGRAM" -c "import sys; print(sys.version_info >= (3, 11))"'
    def command = '"$JR_PROGRAM" -P "$JR_SCRIPT" "$JR_VERSION" "$JR_FROM" "$JR_SHARED" "$JR_OWN"'
    for (int index = 0; index < pythons.size(); index++) {
        variables.JR_PROGRAM = pythons[index]
        if (resilientTestsAgent.ask(here, suitable, [JR_PROGRAM: pythons[index]]) == 'True') {
            writeFile file: variables.JR_SCRIPT, text: installer(), encoding: 'UTF-8'
            if (resilientTestsAgent.shell(here, command, variables, [returnStatus: true, label: 'Install jr']) != 0) {
                error "resilientTests: installing jr failed on ${env.NODE_NAME}, as shown above. Check that Python " +
                    "has venv, and that pip can reach the address in 'install' or JR_INSTALL and a package index."
            }
            return
        }
    }
}

def installer() {
    return '''\
import os, shutil, sqlite3, subprocess, sys
from pathlib import Path

version, source = sys.argv[1:3]
shared, own = map(Path, sys.argv[3:])

def python(folder):
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

def works(folder):
    command = [python(folder), "-P", "-m", "jenkins_resilient", "--version"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() == f"jr {version}"
    except OSError:
        return False

def lock(folder):
    # SQLite's lock works on every system, and ends with its process.
    folder.parent.mkdir(parents=True, exist_ok=True)
    held = sqlite3.connect(f"{folder}.lock", timeout=3600)
    held.execute("BEGIN EXCLUSIVE")
    return held

def install(folder):
    # Other builds look for jr without the lock, so the folder gets its name only once it is whole.
    print(f"resilientTests: installing jr {version} in {folder}", flush=True)
    draft = Path(f"{folder}.draft")
    pip = [python(draft), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--", source]
    if subprocess.call([sys.executable, "-P", "-m", "venv", "--clear", draft]) or subprocess.call(pip):
        sys.exit(1)
    if not works(draft):
        sys.exit(f"resilientTests: that address does not hold jr {version}, which is this library's version")
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)

held = sqlite3.connect(":memory:")
try:
    held = lock(shared)
    # A container that sees only its workspace would take the shared folder with it when it ends.
    lasts = shared.parent.stat().st_dev == os.stat(".").st_dev
except (OSError, sqlite3.Error):
    lasts = False
if lasts and not shared.exists():
    install(shared)
elif not works(shared):
    # Builds in another container may be using the shared one, so it is never replaced.
    held.close()
    held = lock(own)
    if not works(own):
        install(own)
'''
}

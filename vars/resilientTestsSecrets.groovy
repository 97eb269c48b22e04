// A part of resilientTests: has jr mask what the setup closure binds, since Jenkins masks only its console. The sandbox
// does not show which variables hold credentials, so all that the closure sets count, but for paths.

// A digest of each variable, since the build's saved state must hold no secret.
def variables() {
    return digests(getContext(hudson.EnvVars))
}

@NonCPS
def digests(Map environment) {
    return environment.collectEntries { name, value -> [name, value.hashCode()] }
}

// Calls `body` with JR_SECRETS naming the variables that have changed since `before`.
def masking(Map run, Map here, Map before, Closure body) {
    def now = variables()
    // Jenkins and the step set these themselves, to words that are sure to be in a report.
    def plain = 'STAGE_NAME|POD_CONTAINER|JR_CALLS|JR_SECRETS'
    def changed = ([] + now.keySet()).findAll { now[it] != before[it] && !it.matches(plain) }
    def secrets = changed ? resilientTestsAgent.answer(run, here, ['secrets', '--'] + changed) : []
    return secrets ? withEnv(['JR_SECRETS=' + ([env.JR_SECRETS].findAll { it } + secrets).join(',')], body) : body()
}

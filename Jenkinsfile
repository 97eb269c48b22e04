// Builds this project, and runs its example suite through its own step. Agents need Debian and Python 3.11 or newer.

// The library at this very commit, so that a change to vars/ is tested by the build that brings it.
library identifier: 'jenkins-resilient-under-test@checkout', retriever: legacySCM(scm)

properties([
    buildDiscarder(logRotator(daysToKeepStr: '30')),
    copyArtifactPermission('*'),
    pipelineTriggers([cron('H 2 * * *')]),
])

timeout(time: 60, unit: 'MINUTES') {
    stage('Lint and test') {
        node('linux') {
            checkout scm
            sh '.ci/run'
        }
    }
    stage('Example suite') {
        def summary = resilientTests(
            dir: 'docs/example',
            agents: 2,
            label: 'linux',
            setup: 'make -C ../.. .venv/.demo',
            python: '../../.venv/bin/python',
            tier: 'auto',
        )
        echo "Each test had up to ${summary.maxAttempts} attempts; ${summary.flaky} needed more than one."
    }
}

// Jest's own runner, which here also notes how each file has ended.
'use strict';

const coverage = require('./coverage.cjs');
const {ended, failure, note, order} = require('./journal.cjs');
const project = require('./project.cjs');
const sequencer = require('./sequencer.cjs');

/** Whether an unused snapshot has no test that is yet to pass. A retry of single tests checks only theirs. */
function isObsolete(key, tests, isWhole) {
  const owns = name => key.startsWith(name) && /^(: .*)? \d+$/s.test(key.slice(name.length));
  const owners = tests.filter(test => owns(test.fullName));
  return (isWhole || owners.length > 0) && owners.every(test => test.status === 'passed');
}

/** What fails a file apart from its tests, as Jest's scheduler judges it. */
function faults(result, isWhole) {
  if (result.testExecError) return [failure([result.testExecError])];
  if (result.testResults.length === 0) return [failure(['Your test suite must contain at least one test.'])];
  if (result.leaks) return [failure(['Your test suite is leaking memory.'])];
  const unused = project.globalConfig.updateSnapshot === 'all' ? [] : result.snapshot.uncheckedKeys;
  const obsolete = unused.filter(key => isObsolete(key, result.testResults, isWhole));
  if (obsolete.length === 0) return [];
  return [{...failure([`obsolete snapshots, which 'jest -u' removes: ${obsolete.join(', ')}`]), final: true}];
}

function close(test, faultsOf) {
  const unit = sequencer.found.get(test);
  for (const fault of faultsOf(order.wanted[unit].length === 0)) note({kind: 'fault', unit, ...fault});
  note({kind: 'close', unit});
}

module.exports = class Runner extends require(project.usualRunner).default {
  async runTests(tests, watcher, options) {
    this.on('test-file-start', ([test]) => note({kind: 'open', unit: sequencer.found.get(test)}));
    this.on('test-file-failure', ([test, error]) => close(test, () => [failure([error])]));
    this.on('test-file-success', ([test, result]) => {
      if (result.coverage || result.v8Coverage)
        coverage.keep({coverage: result.coverage, v8Coverage: result.v8Coverage});
      close(test, isWhole => faults(result, isWhole));
    });
    // After an abort or at a limit, Jest is to go on to globalTeardown.
    Runner.wasEnded = await Promise.race([super.runTests(tests, watcher, options), ended().then(() => true)]);
    if (Runner.wasEnded) await watcher.setState({interrupted: true});
  }
};

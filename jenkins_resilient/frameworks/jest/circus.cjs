// Stands between Jest and the project's test runner, jest-circus, to pick one test exactly and to note each as it ends.
'use strict';

const {createHash} = require('node:crypto');
const {handOver} = require('./artifacts.cjs');

const RETRY_TIMES = Symbol.for('RETRY_TIMES');
const MATCHERS = Symbol.for('$$jest-matchers-object');

function* testsIn(block) {
  for (const child of block.children) {
    if (child.type === 'test') yield child;
    else yield* testsIn(child);
  }
}

function namesOf(test) {
  return test.parent ? [...namesOf(test.parent), test.name] : [];
}

/** Whether the source says so, in which case no failure can be the reason for a skip. */
function isLeftOut(test, focused) {
  if (test.mode === 'todo' || (focused && !test.mode)) return true;
  for (let node = test; node; node = node.parent) if (node.mode === 'skip') return true;
  return false;
}

/** A key finds a test again in another process. Tests of one name go by their order, while there are as many. */
function describe(tests) {
  const counts = new Map();
  const entries = tests.map((test, order) => {
    const names = namesOf(test);
    const digest = createHash('sha256').update(JSON.stringify(names)).digest('hex').slice(0, 20);
    counts.set(digest, (counts.get(digest) ?? 0) + 1);
    return [test, {names, order, digest, place: counts.get(digest)}];
  });
  const keyed = ({digest, place, ...rest}) => ({...rest, key: `${digest}-${place}-${counts.get(digest)}`});
  return new Map(entries.map(([test, about]) => [test, keyed(about)]));
}

function keepOnly(key, tests, snapshots) {
  const wanted = [...tests.values()].find(about => about.key === key);
  const title = wanted?.names.join(' ');
  // Tests of one title number their snapshots in turn, so alone it would be compared with an earlier twin's.
  const numbered = Object.keys(snapshots ?? {[title]: ''}).some(name => name.startsWith(title));
  for (const [test, about] of tests) {
    const earlierTwin = wanted && numbered && about.order < wanted.order && about.names.join(' ') === title;
    if (about !== wanted && !earlierTwin) test.mode = 'skip';
  }
}

function watch(environment, job, aftermath) {
  const global = environment.global;
  aftermath.watch(job, global);
  let tests = new Map();
  let circus;

  // jr makes the attempts, each in a new process, and shows them all.
  Object.defineProperty(global, RETRY_TIMES, {configurable: true, get: () => 0, set() {}});
  // Left alone it would end the file's other tests, and status 0 would pass for success.
  global.process.exit = function exit(...status) {
    const error = new Error(`process.exit(${status.join(', ')}) was called`);
    Error.captureStackTrace(error, exit);
    (circus.currentlyRunningTest?.errors ?? circus.unhandledErrors).push(error);
    throw error;
  };

  const theirs = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = (event, state) => {
    const about = tests.get(event.test);
    circus = state;
    if (event.name === 'run_start') {
      state.describeRetryOptions &&= new WeakMap();
      tests = describe([...testsIn(state.rootDescribeBlock)]);
      for (const [test, each] of tests) {
        each.deselected = state.testNamePattern?.test(each.names.join(' ')) === false;
        each.static = isLeftOut(test, state.hasFocusedTests);
      }
      if (job.alone) keepOnly(job.test, tests, global[MATCHERS]?.state?.snapshotState?._snapshotData);
    } else if (event.name === 'error') {
      aftermath.stray(event);
    } else if (event.name === 'test_start' && about) {
      about.from = job.written();
      if (event.test.errors.length > 0) about.phase = 'setup';
    } else if (event.name === 'test_started' && about) {
      job.note({started: about});
    } else if (event.name === 'test_fn_failure' && about) {
      about.phase ??= 'call';
    } else if (event.name === 'hook_failure' && about) {
      about.phase ??= event.hook.type === 'beforeEach' ? 'setup' : 'teardown';
    } else if (event.name === 'test_done' && about) {
      about.to = job.written();
      about.files = handOver();
      const errors = event.test.errors.map(each => (Array.isArray(each) ? each[0] : each));
      const said = errors.map(error => (typeof error === 'string' ? error : `${error?.stack ?? 'it threw a value'}`));
      about.stray = errors.some(error => job.strays.some(stray => stray.error === error));
      const status = errors.length > 0 ? 'failed' : 'passed';
      job.note({ended: {...about, status, ms: event.test.duration, errors: said}});
    } else if (event.name === 'run_finish') {
      // In the order of Jest's results, which --randomize changes.
      job.tests = [...testsIn(state.rootDescribeBlock)].map(test => tests.get(test));
      aftermath.testsEnded();
    }
    return theirs?.(event, state);
  };
}

module.exports = function adapter(globalConfig, config, environment, runtime, testPath) {
  const {job, aftermath} = adapter;
  watch(environment, job, aftermath);
  const runner = require(job.testRunner);
  return (runner.default ?? runner)(globalConfig, config, environment, runtime, testPath);
};

// Stands between Jest and its test runner, jest-circus, in each worker: it picks tests exactly, and notes each one.
'use strict';

const {lstatSync, mkdtempSync, readdirSync, readFileSync, renameSync} = require('node:fs');
const {basename, join} = require('node:path');
const {failure, identify, note, order} = require('./journal.cjs');
const project = require('./project.cjs');

const RETRY_TIMES = Symbol.for('RETRY_TIMES');
const MATCHERS = Symbol.for('$$jest-matchers-object');
const units = JSON.parse(readFileSync(`${process.env.JR_ORDER}.units`, 'utf8'));
const MOST_OUTPUT = 1 << 20; // It travels in the journal. A test that writes more gets all of the job's output.

// Each process that runs tests has its own slot's number, its own output, and a folder for the tests' files.
const shared = process.env.JR_ARTIFACTS;
const folder = (process.env.JR_ARTIFACTS = mkdtempSync(`${shared}-`));
process.env.JR_SLOT = String(order.slots[Number(process.env.JEST_WORKER_ID) - 1] ?? process.env.JR_SLOT);

let output = '';
for (const stream of [process.stdout, process.stderr]) {
  const write = stream.write.bind(stream);
  stream.write = (chunk, ...rest) => {
    if (output.length <= MOST_OUTPUT) output += chunk;
    return write(chunk, ...rest);
  };
}

/** What has been written since the last call. */
function takeOutput() {
  const taken = output;
  output = '';
  return taken.length > MOST_OUTPUT ? undefined : taken;
}

/** Move aside what a test has left in JR_ARTIFACTS, and name the folder that now has it. */
function takeFiles() {
  try {
    const names = readdirSync(folder);
    if (names.length === 0 || lstatSync(folder).isSymbolicLink()) return '';
    const taken = mkdtempSync(`${shared}-`);
    for (const name of names) renameSync(join(folder, name), join(taken, name));
    return basename(taken);
  } catch {
    return ''; // jr takes what is left when the job ends.
  }
}

const testsIn = block => block.children.flatMap(child => (child.type === 'test' ? [child] : testsIn(child)));
const titlesOf = test => (test.parent ? [...titlesOf(test.parent), test.name] : []);

/** Whether the source says so, in which case no failure can be the reason for a skip. */
function isLeftOut(test, focused) {
  if (test.mode === 'todo' || (focused && !test.mode)) return true;
  for (let node = test; node; node = node.parent) if (node.mode === 'skip') return true;
  return false;
}

/** The fields that name each test, with those that jest-junit gives it by default. */
function describe(unit, tests) {
  const titles = tests.map(titlesOf);
  const suite = titles[0]?.length > 1 ? titles[0][0] : 'undefined';
  return new Map(
    identify(titles).map((identity, at) => {
      const title = `${titles[at].slice(0, -1).join(' ')} ${titles[at].at(-1)}`;
      return [tests[at], {unit, ...identity, classname: title, title, suite}];
    }),
  );
}

/** Skip all but the wanted tests, and forget those and the ones that -t leaves out. */
function select(tests, keys, state, snapshots) {
  const snapshotNames = Object.keys(snapshots ?? {});
  const needed = new Set();
  for (const [test, {test: key}] of [...tests].reverse()) {
    const title = titlesOf(test).join(' ');
    const isWanted = keys.length === 0 || keys.includes(key);
    // Tests of one title number their snapshots in turn, so alone one would be compared with an earlier twin's.
    if (isWanted && keys.length > 0 && snapshotNames.some(name => name.startsWith(title))) needed.add(title);
    if (!isWanted && !needed.has(title)) test.mode = 'skip';
    if (!isWanted || state.testNamePattern?.test(title) === false) tests.delete(test);
  }
}

class Watcher {
  tests = new Map();
  #declaredSkips = new Set();
  #phases = new Map();
  #failed = new Set();

  constructor(unit, path, global) {
    Object.assign(this, {unit, path, global});
  }

  run_start(_event, state) {
    state.describeRetryOptions &&= new WeakMap();
    this.tests = describe(this.unit, testsIn(state.rootDescribeBlock));
    this.#declaredSkips = new Set([...this.tests.keys()].filter(test => isLeftOut(test, state.hasFocusedTests)));
    select(this.tests, order.wanted[this.unit], state, this.global[MATCHERS]?.state?.snapshotState?._snapshotData);
    if (this.retryTimes > 0) for (const names of this.tests.values()) names.attempts = this.retryTimes + 1;
  }

  /** jest-circus charges an uncaught error to whichever test is running, whose retry alone would escape it. */
  error({error, promise}) {
    const unit = project.ownerOf(error) ?? project.ownerOf(promise) ?? this.unit;
    note({kind: 'fault', unit, ...failure([error]), phase: 'teardown'});
  }

  test_started({test}) {
    if (test.errors.length > 0) this.#phases.set(test, 'setup');
    takeOutput();
    if (this.tests.has(test)) note({kind: 'start', ...this.tests.get(test)});
  }

  test_fn_failure({test}) {
    if (!this.#phases.has(test)) this.#phases.set(test, 'call');
  }

  hook_failure({test, hook}) {
    if (!this.#phases.has(test)) this.#phases.set(test, hook.type === 'beforeEach' ? 'setup' : 'teardown');
  }

  test_skip({test}) {
    this.#end(test, {outcome: 'skipped', static: this.#declaredSkips.has(test)});
  }

  test_todo({test}) {
    this.#end(test, {outcome: 'skipped', static: true, message: 'todo'});
  }

  test_done({test}) {
    // Each comes with an error that has the stack of the test's declaration.
    const errors = test.errors.map(each => (Array.isArray(each) ? (each[0] ?? each[1]) : each));
    const result =
      errors.length > 0 ? {...failure(errors, this.path), phase: this.#phases.get(test)} : {outcome: 'passed'};
    this.#end(test, {...result, seconds: (test.duration ?? 0) / 1000, output: takeOutput(), files: takeFiles()});
  }

  #end(test, result) {
    if (result.outcome === 'failed') this.#failed.add(test);
    if (this.tests.has(test)) note({kind: 'end', ...this.tests.get(test), ...result});
  }

  /** An environment may fail a test after its end. Jest's result has the last word. */
  confirm(results, state) {
    const tests = state ? testsIn(state.rootDescribeBlock) : [];
    results.forEach(({status, failureMessages}, at) => {
      if (status === 'failed' && !this.#failed.has(tests[at]))
        this.#end(tests[at], {...failure(failureMessages), seconds: 0});
    });
  }
}

module.exports = async function run(globalConfig, config, environment, runtime, path) {
  const {global} = environment;
  const watcher = new Watcher(units[`${config.id} ${path}`], path, global);
  project.setOwner(global, watcher.unit);
  // Jest starts a file again if its worker exits. The journal then knows that the test in hand has crashed.
  note({kind: 'open', unit: watcher.unit});
  // jr makes the attempts, each in a new process, and shows them all.
  const set = times => (watcher.retryTimes = Number(times));
  Object.defineProperty(global, RETRY_TIMES, {configurable: true, get: () => 0, set});
  const theirs = environment.handleTestEvent?.bind(environment);
  let circus;
  environment.handleTestEvent = (event, state) => {
    circus = state;
    watcher[event.name]?.(event, state);
    return theirs?.(event, state);
  };
  const runner = require(project.circus);
  const result = await (runner.default ?? runner)(globalConfig, config, environment, runtime, path);
  watcher.confirm(result.testResults, circus);
  return result;
};

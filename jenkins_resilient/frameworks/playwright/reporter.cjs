// Writes the journal from Playwright's reporter events. `order.tests` has the unit and the key of each test by its id.
'use strict';

const {spawnSync} = require('node:child_process');
const {mkdtempSync, readFileSync, writeFileSync} = require('node:fs');
const path = require('node:path');
const {pathToFileURL} = require('node:url');
const {failure, note, order} = require('./journal.cjs');

// Playwright makes no retry after these, and tells a reporter so only in these words.
const WROTE_A_SNAPSHOT = /A snapshot (doesn't exist at .*, writing actual|is not provided, generating new baseline)/;
const EXTENSIONS = {'application/json': '.json', 'image/jpeg': '.jpg', 'image/png': '.png', 'text/plain': '.txt'};
const cwd = process.cwd(); // globalSetup may change it.

function fileOf({name, path: file, body, contentType}) {
  if (file || !body) return file;
  const written = path.join(mkdtempSync(`${process.env.JR_ORDER}-`), name.replace(/[^\w.-]+/g, '_').slice(0, 100));
  const whole = `${written}${path.extname(written) ? '' : (EXTENSIONS[contentType] ?? '.data')}`;
  writeFileSync(whole, body);
  return whole;
}

const thrown = error => (error.stack ? error : (error.message ?? error.value));

function resultOf(test, result) {
  const {status, errors} = result;
  if (status === 'skipped') {
    const reason = [...test.annotations, ...(result.annotations ?? [])].find(
      ({type}) => type === 'skip' || type === 'fixme',
    );
    // A test that a failure has kept from running is not expected to be skipped.
    return {outcome: 'skipped', static: test.expectedStatus === 'skipped', message: String(reason?.description ?? '')};
  }
  if (status === test.expectedStatus) return {outcome: 'passed'};
  if (status === 'passed') return failure(['it was expected to fail, but passed']);
  const final = errors.some(error => WROTE_A_SNAPSHOT.test(error.message));
  return {
    ...failure(errors.map(thrown), test.location.file),
    outcome: status === 'timedOut' ? 'timed_out' : 'failed',
    final,
    retried: !final && result.retry < test.retries,
  };
}

/** Call back if the reporter in this module may fail the run. After a failed test, the status would not show it. */
async function watchReporter(module, onFailure) {
  const loaded = require.cache[module]?.exports ?? (await import(pathToFileURL(module)));
  const {prototype} = loaded.default ?? loaded;
  const {onEnd} = prototype;
  if (!onEnd) return onFailure(); // It may be a field of the instance, which we cannot watch.
  prototype.onEnd = async function (result) {
    const answer = await onEnd.call(this, result);
    if (answer?.status && answer.status !== 'passed') onFailure();
    return answer;
  };
}

/** The tests that --list shows now that globalSetup has run, in the environment that it has left. */
function listAgain() {
  const file = `${process.env.JR_ORDER}-list`;
  writeFileSync(file, JSON.stringify({step: 'list', root: order.root, args: order.listed}));
  spawnSync(process.execPath, [require.resolve('./main.cjs')], {cwd, env: {...process.env, JR_ORDER: file}});
  return JSON.parse(readFileSync(`${file}.answer`, 'utf8')).tests.map(test => ({id: test.key, title: test.id}));
}

module.exports = class Reporter {
  /** All the tests that were loaded, before those of other jobs were left out. Known from Playwright 1.62 on. */
  #loaded;
  /** The tests of each unit that have not had their last run. */
  #owed = new Map();
  #unclosed = new Set();
  #hasFailedTests = false;
  #mayBeGated = false;

  /** A test of a setup project also runs for the sake of others. jr then hears only of its failure. */
  #names(test) {
    const name = test.titlePath().filter(Boolean).join(' > ');
    return order.tests[test.id] ?? {unit: `unasked ${test.id}`, test: test.id, name};
  }

  async preprocess({suite, testRun}) {
    if (order.loadsListed) this.#loaded = suite.allTests();
    if (!order.chosen) return;
    // Setup and teardown projects always run in full.
    const served = suite.suites.flatMap(each => [...each.project().dependencies, each.project().teardown]);
    const tests = suite.suites.flatMap(each => (served.includes(each.project().name) ? [] : each.allTests()));
    const chosen = new Set(order.chosen);
    for (const test of tests) if (!chosen.has(test.id)) testRun.exclude(test);
  }

  /** Fail a job that has a part of the plan if there is a test that no part has. */
  #checkPlan() {
    try {
      const known = new Set(order.known);
      const unlisted = (this.#loaded ?? listAgain()).find(test => !known.has(test.id));
      if (unlisted) note({kind: 'fault', message: `--list does not show "${unlisted.title}"`, final: true});
    } catch (error) {
      note({kind: 'fault', message: `the tests cannot be listed after globalSetup: ${error.message}`});
    }
  }

  onBegin(config, suite) {
    if (order.known) this.#checkPlan();
    const suspect = () => (this.#mayBeGated = true);
    for (const [module] of config.reporter) {
      if (path.isAbsolute(module) && module !== __filename) watchReporter(module, suspect).catch(suspect);
    }
    const found = new Set(suite.allTests().map(test => test.id));
    for (const [id, {unit}] of found.size > 0 ? Object.entries(order.tests) : []) {
      if (!found.has(id)) note({kind: 'fault', unit, message: 'a test that --list shows is missing from the run'});
    }
    for (const test of suite.allTests()) {
      const {unit} = this.#names(test);
      this.#owed.set(unit, (this.#owed.get(unit) ?? new Set()).add(test));
    }
  }

  onTestBegin(test) {
    note({kind: 'start', ...this.#names(test)});
  }

  onTestEnd(test, result) {
    if (result.status === 'interrupted') return;
    const names = this.#names(test);
    const end = resultOf(test, result);
    this.#hasFailedTests ||= !['passed', 'skipped'].includes(end.outcome) && !end.retried;
    const output = [...result.stdout, ...result.stderr].join('');
    const attachments = result.attachments.map(fileOf).filter(Boolean);
    note({kind: 'end', ...names, ...end, seconds: Math.max(0, result.duration) / 1000, output, attachments});
    // A block that sets its own retries may run any of its tests again.
    const owed = this.#owed.get(names.unit);
    if (result.retry >= test.retries && owed.delete(test) && owed.size === 0) note({kind: 'close', unit: names.unit});
    else if (test.retries > 0) this.#unclosed.add(names.unit);
  }

  onError(error) {
    note({kind: 'fault', ...failure([thrown(error)])});
  }

  onEnd({status}) {
    if (status === 'interrupted') return;
    for (const unit of this.#unclosed) {
      const owed = [...this.#owed.get(unit)];
      if (owed.length > 0 && owed.every(test => test.results.length > 0)) note({kind: 'close', unit});
    }
    if (status === 'timedout') note({kind: 'fault', message: 'Playwright has reached its globalTimeout', final: true});
    if (this.#hasFailedTests) note({kind: 'unchecked', message: 'a reporter may have failed the run'});
    note({kind: 'done'});
  }

  /** Ours is the last reporter, so none of the others has ended the process. */
  onExit() {
    if (!this.#mayBeGated) note({kind: 'unchecked', message: ''});
  }

  printsToStdio() {
    return true;
  }
};

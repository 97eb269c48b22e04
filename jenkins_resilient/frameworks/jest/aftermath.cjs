// What a file's code does after its tests have ended: a forgotten `await`, a log, a `require`. Jest fails for these
// when it runs in band, since its process then lives until no work is left.
'use strict';

const {createHook, executionAsyncResource} = require('node:async_hooks');
const {writeFileSync} = require('node:fs');
const {join, relative} = require('node:path');
const {inspect} = require('node:util');
const {idle, LONGEST_WAIT_MS} = require('./link.cjs');

const {getPrototypeOf} = Object;
const now = performance.now.bind(performance);
const exit = process.exit.bind(process);
const LATE = 'after the tests had ended: ';
const GLANCE_MS = 10;
// Between files a process waits only so long in all, or a suite that leaves a server open in each file would crawl.
const PATIENCE_MS = 1500;
const LONGEST_TIMER_MS = 60_000;

/** Of those that keep the process alive. */
const timerCount = () => process.getActiveResourcesInfo?.().filter(kind => kind === 'Timeout').length ?? 0;

/** Node lists no timers, so an interval is known only once it has fired. */
function watchIntervals() {
  const intervals = new Set();
  function before() {
    const resource = executionAsyncResource();
    if (resource._repeat && resource.hasRef()) intervals.add(resource);
  }
  createHook({before}).enable();
  return intervals;
}

module.exports = class Aftermath {
  /** By the `Object.prototype` of its sandbox, which tells whose an error or a promise is. */
  #jobs = new WeakMap();
  #job;
  #begun = 0;
  #patience = PATIENCE_MS;
  #lastEnd = 0;
  /** Whether work that earlier files started is still going on. */
  busy = false;
  #folder;
  #forceExit;

  constructor(folder, forceExit) {
    this.#folder = folder;
    this.#forceExit = forceExit;
    // Jest's worker would exit. While tests run, jest-circus has its own listeners in place of this one.
    process.removeAllListeners('uncaughtException');
    process.on('uncaughtException', this.#uncaught);
  }

  #uncaught = error => {
    const text = inspect(error);
    console.error(text);
    this.#charge(this.#ownerOf(error), `${LATE}${text}`);
    if (this.#job && !this.#job.tests) exit(1);
  };

  #ownerOf(value) {
    let root = value;
    while (Object(root) === root && getPrototypeOf(root)) root = getPrototypeOf(root);
    return this.#jobs.get(root);
  }

  /** The file in hand fails and is retried. One that has been reported can only fail the run. */
  #charge(owner, text) {
    const job = owner ?? (this.busy ? undefined : this.#job);
    if (job && job === this.#job) job.late.push(text);
    else this.#failRun(job, text);
  }

  #failRun(job, text) {
    const whose = job ? relative('', job.path) : 'a test file';
    writeFileSync(join(this.#folder, `${process.pid}.late`), `${whose} failed ${text}\n`, {flag: 'a'});
  }

  #takeExitCode() {
    const code = Number(process.exitCode ?? 0);
    process.exitCode = undefined;
    return code && !this.#forceExit ? `${LATE}Jest set a failing exit status, as it does for a late require` : '';
  }

  #checkExitCode = () => {
    const text = this.#takeExitCode();
    if (text) this.#failRun(undefined, text);
  };

  begin(job) {
    this.#job = Object.assign(job, {late: [], strays: []});
    this.#begun += 1;
  }

  watch(job, global) {
    this.#jobs.set(global.Object.prototype, job);
    job.console = global.console;
  }

  /** An uncaught error while tests run. jest-circus may charge it to whichever test is running. */
  stray({error, promise}) {
    const owner = this.#ownerOf(error) ?? this.#ownerOf(promise);
    if (owner && owner !== this.#job) this.#failRun(owner, `${LATE}${inspect(error)}`);
    else this.#job.strays.push({error, sure: Boolean(owner) || !this.busy});
  }

  testsEnded() {
    // Nothing of this file can be late yet.
    if (this.#begun > 1) this.#checkExitCode();
  }

  #watchConsole(job) {
    const {console} = job;
    const refuse = console?._log;
    if (!refuse) return;
    console._log = (type, message) => {
      const before = process.exitCode;
      refuse.call(console, type, message);
      const refused = process.exitCode !== before;
      process.exitCode = before;
      if (refused && !this.#forceExit) this.#charge(job, `${LATE}it logged "${message}"`);
    };
  }

  /** Wait for the work that the file has left, and return how that failed. A `last` file has no other after it. */
  async end(job, {failed, last}) {
    // Jest 29 does not put the listener back: https://github.com/jestjs/jest/pull/16347
    process.off('uncaughtException', this.#uncaught).on('uncaughtException', this.#uncaught);
    this.#watchConsole(job);
    for (const {error, sure} of failed ? job.strays : []) {
      if (!sure) this.#failRun(undefined, `with an error that nothing caught: ${inspect(error)}`);
    }
    this.#lastEnd = now();
    const wanted = failed || last ? LONGEST_WAIT_MS : this.#patience;
    const done = await idle(this.#forceExit ? GLANCE_MS : Math.max(GLANCE_MS, wanted), job.beat);
    this.#patience -= Math.max(0, now() - this.#lastEnd - GLANCE_MS);
    const text = this.#takeExitCode();
    if (text) this.#charge(undefined, text);
    this.busy = !done;
    this.#job = undefined;
    return job.late.join('\n\n');
  }

  /** Before the process exits. */
  async finish(beat, inBand) {
    if (this.busy && !this.#forceExit) {
      const intervals = watchIntervals();
      await idle(Math.max(1, this.#lastEnd + LONGEST_WAIT_MS - now()), beat);
      // Jest would still be waiting. A server or an interval would keep it forever, but any other timer runs out.
      while (inBand && timerCount() > intervals.size && now() < this.#lastEnd + LONGEST_TIMER_MS) await idle(300, beat);
    }
    this.#checkExitCode();
    // An environment may keep its verdict for a listener of its own.
    process.on('exit', this.#checkExitCode);
  }
};

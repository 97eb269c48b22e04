// Writes the journal from Vitest's reporter events.
'use strict';

const path = require('node:path');
const coverage = require('./coverage.cjs');
const {failure, identify, note, order, unitOf} = require('./journal.cjs');

const unitOfModule = module => unitOf(module.moduleId, module.project.name);
const titlesOf = node => (node.type === 'module' ? [] : [...titlesOf(node.parent), node.name]);

/** Vitest's parsed frames have been through the source maps, unlike the stack. */
function mapped(error) {
  if (!error.stacks?.length) return error;
  const frames = error.stacks.map(
    ({method, file, line, column}) => `    at ${method || '<top>'} (${file}:${line}:${column})`,
  );
  return {...error, stack: [`${error.name}: ${error.message}`, ...frames].join('\n')};
}

module.exports = class Reporter {
  #names = new Map();
  #output = new Map();
  #told = new Set();
  #open = new Set();
  #hasFailed = false;
  #isFailedByOthers = false;

  onInit({config}) {
    this.pattern = config.testNamePattern;
    this.ignoresUnhandled = config.dangerouslyIgnoreUnhandledErrors;
  }

  #note(event) {
    this.#hasFailed ||= event.outcome === 'failed' && !event.retried;
    note(event);
  }

  onTestModuleQueued(module) {
    this.#open.add(unitOfModule(module));
    note({kind: 'open', unit: unitOfModule(module)});
  }

  onTestModuleCollected(module) {
    const unit = unitOfModule(module);
    const tests = [...module.children.allTests()];
    const file = path.relative(module.project.config.root, module.moduleId).replaceAll('\\', '/');
    identify(tests.map(titlesOf)).forEach(({test: key, name}, at) => {
      const test = tests[at];
      // Vitest's id of a test is its place in the file. The key has its name too, so no other test is taken for it.
      const names = {unit, test: `${key}@${test.id}`, name, classname: file, suite: file, title: test.fullName};
      const isChosen = !this.pattern || [titlesOf(test).join(' '), test.fullName].some(each => this.pattern.test(each));
      const keys = order.wanted[unit];
      const retries = test.options.retry?.count ?? test.options.retry;
      if (keys.length > 0 ? keys.includes(names.test) : isChosen) {
        this.#names.set(test.id, {names: {...names, attempts: retries > 0 ? retries + 1 : 0}, mode: test.options.mode});
      }
    });
  }

  onUserConsoleLog({taskId, content}) {
    if (this.#names.has(taskId)) this.#output.set(taskId, `${this.#output.get(taskId) ?? ''}${content}`);
  }

  onTestCaseReady(test) {
    if (this.#names.has(test.id)) note({kind: 'start', ...this.#names.get(test.id).names});
  }

  onTestCaseResult(test) {
    if (!this.#names.has(test.id)) return;
    this.#told.add(test.id);
    const {names, mode} = this.#names.get(test.id);
    const {state, errors = [], note: reason} = test.result();
    const {duration = 0, retryCount = 0} = test.diagnostic() ?? {};
    const end = {
      kind: 'end',
      ...names,
      seconds: duration / 1000 / (retryCount + 1),
      output: this.#output.get(test.id) ?? '',
    };
    const failed = some => failure(some.map(mapped), test.module.moduleId);
    // The errors of the test's own retries are in one list. A test that is meant to fail is tried again for failing.
    for (let run = 0; run < (test.options.fails ? 0 : retryCount); run++) {
      this.#note({...end, ...failed(errors.slice(run, run + 1)), retried: true});
    }
    const obsolete = test.meta().jrUnusedSnapshots ?? [];
    if (state === 'passed' && obsolete.length > 0 && order.wanted[names.unit].length > 0)
      this.#note({...end, ...failure([`obsolete snapshots: ${obsolete.join(', ')}`]), final: true});
    else if (state === 'failed') this.#note({...end, ...failed(errors.slice(Math.min(retryCount, errors.length - 1)))});
    else if (state === 'passed') this.#note({...end, outcome: 'passed'});
    else if (state === 'skipped')
      this.#note({...end, outcome: 'skipped', static: mode === 'skip' || mode === 'todo', message: reason ?? ''});
  }

  async onTestModuleEnd(module) {
    const unit = unitOfModule(module);
    if (['pending', 'queued'].includes(module.state())) return;
    const errors = [module, ...module.children.allSuites()].flatMap(suite => suite.errors());
    // A test can be failed without being run, as for a forbidden `.only`, and then has no event.
    const failed = order.wanted[unit].length > 0 ? [] : [...module.children.allTests('failed')];
    errors.push(...failed.filter(test => !this.#told.has(test.id)).flatMap(test => test.result().errors));
    for (const error of errors) this.#note({kind: 'fault', unit, ...failure([mapped(error)])});
    this.#open.delete(unit);
    note({kind: 'close', unit});
    await null; // The other reporters have now heard of it too, and Vitest has not set its own status yet.
    this.#isFailedByOthers ||= Boolean(process.exitCode);
  }

  onCoverage(map) {
    coverage.keep(map);
    // Vitest can get here even after jr has ended the job, which then has lost nothing.
    note({kind: 'unchecked', message: ''});
  }

  onTestRunEnd(modules, unhandledErrors) {
    for (const error of this.ignoresUnhandled ? [] : unhandledErrors) {
      const module = modules.find(each => each.moduleId === error.VITEST_TEST_PATH);
      const fault = {kind: 'fault', ...failure([mapped(error)]), phase: 'teardown'};
      // A test that failed may have left the error behind. Otherwise Vitest fails for it whatever is retried.
      if (module) this.#note({...fault, unit: unitOfModule(module), final: module.ok()});
      // A worker that has died leaves such an error, and its file is blamed for that.
      else if (this.#open.size === 0) this.#note(fault);
    }
    // From here on, a failing status is the doing of another reporter or of a teardown.
    if ((this.#hasFailed || this.#open.size > 0) && !this.#isFailedByOthers) process.exitCode = 0;
  }
};

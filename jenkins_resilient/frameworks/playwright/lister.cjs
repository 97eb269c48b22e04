// The reporter for `playwright test --list`: tells jr which tests there are, and which of them run together.
'use strict';

const {answer, failure, fromRoot, unitOf} = require('./journal.cjs');

/** The tests that `.only` leaves, which --list does not apply. Playwright has no public way to tell. */
function focused(suite) {
  return suite.entries().flatMap(entry => {
    if (entry.type === 'test') return entry._only ? [entry] : [];
    const inner = focused(entry);
    return inner.length > 0 || !entry._only ? inner : entry.allTests();
  });
}

const suitesAround = node => (node.parent?.type === 'root' ? [] : [...suitesAround(node.parent), node.parent]);
const isForRetries = option => /retry|retries/.test(option?.mode ?? option);

module.exports = class Lister {
  #errors = [];
  #modes;
  #found = {tests: []};

  async preprocess({suite, testRun}) {
    const within = each => [each, ...each.suites.flatMap(within)];
    if (testRun.mode) this.#modes = new Map(within(suite).map(each => [each, testRun.mode(each)]));
  }

  /** Versions before 1.65 keep it to themselves. */
  #mode(suite) {
    if (this.#modes?.has(suite)) return this.#modes.get(suite);
    return suite._parallelMode !== 'none' ? suite._parallelMode : suite.parent ? this.#mode(suite.parent) : 'default';
  }

  #describe(test) {
    const [projectSuite, fileSuite, ...blocks] = suitesAround(test);
    const project = projectSuite.project();
    const file = unitOf(fileSuite.location.file, project.name);
    const round = test.repeatEachIndex ? ` (repeat ${test.repeatEachIndex})` : '';
    const titlesOf = node => [...suitesAround(node).slice(2), node].map(each => each.title).filter(Boolean);
    const nameOf = node => (node === fileSuite ? file : `${file}::${titlesOf(node).join(' > ')}`) + round;
    // A block is told from a test or another block of the same title by its first test.
    const blockName = suite => (suite === fileSuite ? nameOf(suite) : `${nameOf(suite.allTests()[0])} and its block`);
    const suites = [fileSuite, ...blocks];
    const serial = suites.find(suite => this.#mode(suite) === 'serial');
    const firstParallel = suites.findIndex(suite => this.#mode(suite) === 'parallel');
    const ordered =
      firstParallel < 0 ? fileSuite : suites.slice(firstParallel).find(suite => this.#mode(suite) !== 'parallel');
    return {
      key: test.id,
      id: nameOf(test),
      file,
      path: fromRoot(fileSuite.location.file),
      project: project.name,
      classname: fileSuite.title,
      titles: titlesOf(test),
      tags: test.tags,
      ordered: ordered ? blockName(ordered) : '',
      serial: serial ? blockName(serial) : '',
      retries: test.retries,
    };
  }

  onBegin(config, suite) {
    const only = focused(suite);
    this.#found = {
      tests: (only.length > 0 ? only : suite.allTests()).map(test => this.#describe(test)),
      projects: config.projects.map(({name, dependencies, teardown = '', use: {trace, video}}) => {
        return {name, dependencies, teardown, tracesRetries: isForRetries(trace), filmsRetries: isForRetries(video)};
      }),
      configFile: config.configFile,
      workers: config.workers,
      maxFailures: config.maxFailures,
      failOnFlaky: Boolean(config.failOnFlakyTests),
    };
  }

  onError(error) {
    this.#errors.push({...failure([error]), file: error.location ? fromRoot(error.location.file) : ''});
  }

  onEnd() {
    answer({...this.#found, errors: this.#errors});
  }

  printsToStdio() {
    return true;
  }
};

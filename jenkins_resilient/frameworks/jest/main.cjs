// One run of the project's own Jest: to list the files, to run a job, or to report the coverage of all jobs.
'use strict';

const {availableParallelism} = require('node:os');
const path = require('node:path');
const coverage = require('./coverage.cjs');
const {answer, failure, fromRoot, locate, note, noteExit, order, refuse} = require('./journal.cjs');
const project = require('./project.cjs');
const reporters = require('./reporter.cjs');
const sequencer = require('./sequencer.cjs');

// Jest waits without end for what tests leave running, and fails if that does. A timer may run out, unlike a server.
const LEAST_WAIT_MS = 5000;
const LONGEST_WAIT_MS = 60_000;

const nameOf = module =>
  /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(module.replaceAll('\\', '/'))?.[1] ?? path.basename(module);

/** Have Jest find its files, which `sequencer.found` then holds. */
async function findFiles() {
  const {log} = console;
  console.log = () => {};
  await project.run({listTests: true, testSequencer: require.resolve('./sequencer.cjs')});
  console.log = log;
}

async function list() {
  await findFiles();
  const {argv, globalConfig} = project;
  for (const {config} of new Set([...sequencer.found.keys()].map(test => test.context))) {
    const custom = [config.runner, config.testRunner].find(
      each => each !== project.usualRunner && each !== project.circus,
    );
    if (custom) refuse(`jr cannot drive the custom Jest runner ${custom}; leave its project out, or use --command`);
  }
  const workers = argv.runInBand || globalConfig.detectOpenHandles ? 1 : globalConfig.maxWorkers;
  const isChosen = workers !== Math.max(1, availableParallelism() - 1) || (await project.setsWorkers());
  const files = [...sequencer.found].map(([test, unit]) => {
    return {unit, path: fromRoot(test.path), project: test.context.config.displayName?.name ?? ''};
  });
  const modules = [...reporters.custom().map(([module]) => module), globalConfig.testResultsProcessor];
  answer({
    files,
    workers,
    mostWorkers: isChosen || globalConfig.detectOpenHandles ? workers : 0,
    bail: globalConfig.bail,
    reporters: modules.filter(Boolean).map(nameOf),
  });
}

function changesForJob() {
  const changes = {
    runner: require.resolve('./runner.cjs'),
    testRunner: require.resolve('./circus.cjs'),
    testSequencer: require.resolve('./sequencer.cjs'),
    bail: 0,
    maxWorkers: order.workers,
    // With `verbose` the console is written at once, so that each line has its test and a crash loses none.
    verbose: true,
    passWithNoTests: true,
    // The step `cover` reports and judges the sum of all jobs.
    coverageReporters: ['none'],
    coverageThreshold: '{}',
  };
  if (order.retry) Object.assign(changes, {ci: true, updateSnapshot: false});
  if (!order.gates) changes.testResultsProcessor = '';
  return changes;
}

/** Jest's reasons to fail a run, other than those that have an event already. */
function noteGates(results) {
  const {filesRemovedList, failure: snapshotsFail} = results.snapshot;
  const obsolete = snapshotsFail && order.gates ? filesRemovedList : [];
  const complaints = [
    ...reporters.errors(),
    ...obsolete.map(file => `the snapshot file ${fromRoot(file)} is obsolete`),
  ];
  const isExplained =
    snapshotsFail || results.numFailedTests + results.numRuntimeErrorTestSuites + complaints.length > 0;
  if (!results.success && !isExplained) complaints.push("Jest's testResultsProcessor has failed the run");
  else if (!results.success && reporters.isOverruled(results))
    note({kind: 'unchecked', message: "Jest's testResultsProcessor may have failed the run"});
  for (const complaint of complaints) note({kind: 'fault', ...failure([complaint]), final: obsolete.length > 0});
}

function exitWhenIdle() {
  const since = performance.now();
  const look = () => {
    const mayRunOut = !order.retry && process.getActiveResourcesInfo().includes('Timeout');
    if (performance.now() - since > (mayRunOut ? LONGEST_WAIT_MS : LEAST_WAIT_MS)) process.exit();
  };
  setInterval(look, 200).unref();
}

async function run() {
  const {results, globalConfig} = await project.run({...changesForJob(), reporters: await reporters.hosted()});
  if (require('./runner.cjs').wasEnded) process.exit(1);
  noteGates(results);
  process.on('uncaughtException', error => {
    note({kind: 'fault', unit: project.ownerOf(error), ...failure([error]), phase: 'teardown'});
    console.error(error);
  });
  // The signals were taken for the sake of globalTeardown.
  for (const signal of ['SIGINT', 'SIGTERM']) process.removeAllListeners(signal);
  noteExit('Jest');
  if (globalConfig.forceExit) process.exit(0);
  exitWhenIdle();
}

/** As Jest reads a key of coverageThreshold: the start of a path, or else a glob whose files are judged one by one. */
function scope(name, limits, files) {
  const start = path.resolve(name) + (/[/\\]$/.test(name) ? path.sep : '');
  const below = files.filter(file => file.startsWith(start));
  if (below.length > 0) return {name, limits, files: new Set(below), each: false};
  const glob = require(locate('glob', locate('@jest/reporters', locate('@jest/core', project.manifest))));
  const matches = glob.sync(start, {windowsPathsNoEscape: true}).map(file => path.resolve(file));
  return {name, limits, files: new Set(matches), each: glob.hasMagic(name)};
}

/** Have Jest's own reporter write and judge the coverage of all jobs, or write that of all machines. */
async function cover() {
  await findFiles();
  // Their files that no test has loaded are added as uncovered.
  const contexts = new Set(order.merged ? [] : [...sequencer.found.keys()].map(test => test.context));
  const theirs = project.globalConfig;
  // V8 knows only the branches that ran, so the parts of several machines do not add up.
  const isPart = order.part && theirs.coverageProvider !== 'v8';
  const config = {...theirs, ...((isPart || order.merged) && {coverageThreshold: undefined})};
  const reporter = new (project.part('@jest/reporters').CoverageReporter)(config, {});
  for (const result of order.merged ? [{coverage: coverage.merged()}] : coverage.kept())
    reporter.onTestResult({}, result);
  const results = {};
  await reporter.onRunComplete(contexts, results);
  if (!results.coverageMap) throw new Error('Jest has not finished its coverage, so no threshold can be checked');
  if (reporter.getLastError()) process.exitCode = 1;
  if (!isPart) return;
  const {global = {}, ...named} = theirs.coverageThreshold ?? {};
  const scopes = Object.entries(named).map(([name, limits]) => scope(name, limits, results.coverageMap.files()));
  coverage.handOn(results.coverageMap, [{name: '', limits: global, files: new Set(), each: false}, ...scopes]);
}

async function main() {
  process.env.NODE_ENV ??= 'test';
  process.argv.splice(1, Infinity, path.join(path.dirname(project.manifest), 'bin', 'jest.js'), ...order.args);
  // Node queues what a pipe cannot take at once, and drops that at exit: https://github.com/nodejs/node/issues/6379
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  await project.read();
  await {list, run, cover}[order.step]();
  if (order.step !== 'run') process.exit();
}

main().catch(error => {
  console.error(error);
  if (order.step === 'run') note({kind: 'fault', ...failure([error])});
  process.exit(1);
});

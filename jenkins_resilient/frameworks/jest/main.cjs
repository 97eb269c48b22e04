// The project's own Jest, run once. It reads the configuration, finds the files, runs globalSetup and globalTeardown
// and reports coverage. Only the running of the files is taken from it: see sequencer.cjs and runner.cjs.
'use strict';

const {createRequire} = require('node:module');
const path = require('node:path');
const {intercept} = require('./configuration.cjs');
const coverage = require('./coverage.cjs');
const {ask, idle, LONGEST_WAIT_MS} = require('./link.cjs');
require('./output.cjs');

const OLDEST = 29;
const [store, slots, coveragePart, ...args] = process.argv.slice(2);

function dependency(from, name) {
  return createRequire(from).resolve(name);
}

async function main() {
  let manifest;
  try {
    manifest = dependency(path.resolve('package.json'), 'jest/package.json');
  } catch {
    return ask({unusable: `cannot find the package 'jest' in or above ${process.cwd()}`});
  }
  const {version} = require(manifest);
  if (Number.parseInt(version, 10) < OLDEST) return ask({unusable: `this project has Jest ${version}`});

  const cli = dependency(manifest, 'jest-cli');
  const core = dependency(cli, '@jest/core');
  const config = dependency(core, 'jest-config');
  Object.assign(exports, {
    store,
    environment: {...process.env},
    usualRunner: dependency(config, 'jest-runner'),
    facts: {},
    usualSequencer: dependency(config, '@jest/test-sequencer'),
    load: require(dependency(core, 'jest-util')).requireOrImportModule,
    emptyResult: () => require(dependency(core, '@jest/test-result')).createEmptyTestResult(),
  });
  process.env.NODE_ENV ??= 'test';
  // The project's reporters and processor would describe a run in which nothing happened.
  const ours = {reporters: [], testResultsProcessor: undefined, testSequencer: require.resolve('./sequencer.cjs')};
  const glob = () => dependency(dependency(core, '@jest/reporters'), 'glob');
  const forCoverage = theirs => coverage.takeOver(theirs, coveragePart, glob);
  intercept(require(config), {...ours, bail: 0, maxWorkers: Number(slots)}, exports.facts, forCoverage);
  process.argv.splice(1, Infinity, path.join(path.dirname(manifest), 'bin', 'jest.js'), ...args);
  await require(cli).run(args);
  // What globalSetup or globalTeardown has started may yet fail.
  await idle(LONGEST_WAIT_MS);
  process.exit();
}

main();

// Has Jest's own reporter write and judge the coverage of all jobs, or write that of all machines.
'use strict';

const path = require('node:path');
const coverage = require('./coverage.cjs');
const {locate, order} = require('./journal.cjs');
const project = require('./project.cjs');

/** As Jest reads a key of coverageThreshold: the start of a path, or else a glob whose files are judged one by one. */
function scope(name, limits, files) {
  const start = path.resolve(name) + (/[/\\]$/.test(name) ? path.sep : '');
  const below = files.filter(file => file.startsWith(start));
  if (below.length > 0) return {name, limits, files: new Set(below), each: false};
  const glob = require(locate('glob', locate('@jest/reporters', locate('@jest/core', project.manifest))));
  const matches = glob.sync(start, {windowsPathsNoEscape: true}).map(file => path.resolve(file));
  return {name, limits, files: new Set(matches), each: glob.hasMagic(name)};
}

/** The files of `contexts` that no test has loaded are added as uncovered. */
module.exports = async contexts => {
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
};

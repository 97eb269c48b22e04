// One run of the project's own Vitest: to list the files, to run a job, or to report the coverage of all jobs.
'use strict';

const {copyFileSync} = require('node:fs');
const {availableParallelism} = require('node:os');
const path = require('node:path');
const {pathToFileURL} = require('node:url');
const coverage = require('./coverage.cjs');
const journal = require('./journal.cjs');

const {answer, ended, failure, fromRoot, isAtLeast, locate, note, noteExit, order, unitOf} = journal;
const manifest = journal.installed('vitest', '3');
const PRINTING = ['default', 'agent', 'minimal', 'basic', 'verbose', 'dot', 'tree', 'github-actions'];
const unitOfSpecification = ({moduleId, project}) => unitOf(moduleId, project.name);

/** The Vite plugin that puts a reporter before those of the configuration. */
const prepending = reporter => ({
  name: 'jenkins-resilient',
  config(config) {
    const theirs = [config.test?.reporters ?? []].flat();
    const usual = process.env.GITHUB_ACTIONS === 'true' ? ['default', 'github-actions'] : ['default'];
    config.test = {...config.test, reporters: [reporter, ...(theirs.length > 0 ? theirs : usual)]};
  },
});

/** Vitest with the project's configuration, the arguments, and these changes. Also the files that it would run. */
async function open(changes = {}) {
  const {createVitest, parseCLI} = await import(pathToFileURL(locate('vitest/node')));
  const {filter, options} = parseCLI(['vitest', 'run', ...order.args]);
  if (options.exclude) Object.assign(options, {cliExclude: [options.exclude].flat(), exclude: undefined});
  if (filter.some(each => each.includes(':'))) options.includeTaskLocation ??= true;
  const settings = {...options, ...changes, run: true, watch: false};
  const ours = order.step === 'run' ? [require.resolve('./reporter.cjs')] : [];
  // The option replaces the reporters of the configuration.
  settings.reporter &&= [...ours, settings.reporter].flat();
  const vite = {plugins: ours.map(prepending)};
  const vitest = await (isAtLeast(manifest, '5') ? createVitest(settings, vite) : createVitest('test', settings, vite));
  return [vitest, () => vitest.getRelevantTestSpecifications(filter)];
}

const initialise = vitest => (vitest.standalone ? vitest.standalone() : vitest.init());

async function list() {
  const [vitest, find] = await open();
  const {bail = 0, maxWorkers, reporters} = vitest.config;
  const files = (await find()).map(each => {
    const retries = each.project.config.retry?.count ?? each.project.config.retry;
    const attempts = retries > 0 ? retries + 1 : 0;
    return {unit: unitOfSpecification(each), path: fromRoot(each.moduleId), project: each.project.name, attempts};
  });
  const isSerial = vitest.config.fileParallelism === false;
  const names = reporters.map(each => (Array.isArray(each) ? each[0] : each.constructor.name));
  answer({
    files,
    workers: isSerial ? 1 : maxWorkers || Math.max(1, availableParallelism() - 1),
    mostWorkers: isSerial ? 1 : maxWorkers || 0,
    bail: Number(bail),
    reporters: names.filter(name => !PRINTING.includes(name)),
  });
  await vitest.close();
}

/** Before 4.1 Vitest selects only by name, so a namesake runs along unreported. */
function narrowed(vitest, specifications) {
  const keysOf = each => order.wanted[unitOfSpecification(each)];
  if (isAtLeast(manifest, '4.1')) {
    const some = each =>
      each.project.createSpecification(each.moduleId, {testIds: keysOf(each).map(key => key.split('@')[1])}, each.pool);
    return specifications.map(each => (keysOf(each).length > 0 ? some(each) : each));
  }
  if (specifications.every(each => keysOf(each).length > 0)) {
    vitest.setGlobalTestNamePattern(new RegExp(`^ ?(${order.titles.join('|').replaceAll(' > ', ' (> )?')})$`));
  }
  return specifications;
}

/** Under CI, Vitest rewrites a file that has unused snapshots, and from version 4 on fails it. */
function watchSnapshots(vitest) {
  if (vitest.config.snapshotOptions.updateSnapshot !== 'none') return;
  if (order.retry && isAtLeast(manifest, '4')) process.env.JR_CHECKS_SNAPSHOTS = 'yes';
  // Outside of any node_modules, so that Vitest resolves its import.
  const setup = path.join(path.dirname(process.env.JR_ORDER), 'snapshots.mjs');
  copyFileSync(path.join(__dirname, 'snapshots.mjs'), setup);
  for (const {config, vite} of vitest.projects.filter(each => !each.config.browser?.enabled)) {
    config.setupFiles.push(setup);
    // For an environment such as jsdom, Vite loads only the files that it may serve.
    vite.config.server.fs.allow.push(path.dirname(setup).replaceAll('\\', '/'));
  }
}

async function run() {
  const changes = {retry: 0, bail: 0, ...(!order.gates && {reporter: ['default']})};
  if (order.workers !== order.usualWorkers) Object.assign(changes, {maxWorkers: order.workers, minWorkers: 1});
  const [vitest, find] = await open(changes);
  // The step `cover` reports and judges the sum of all jobs.
  const reportsDirectory = path.join(path.dirname(process.env.JR_ORDER), 'coverage');
  Object.assign(vitest.config.coverage, {reporter: [], thresholds: undefined, reportOnFailure: true, reportsDirectory});
  watchSnapshots(vitest);
  // After an abort or at a limit, the teardown of globalSetup is still to run. Vitest itself would exit at once.
  ended()
    .then(() => vitest.config.coverage.enabled && note({kind: 'unchecked', message: 'its job has lost its coverage'}))
    .then(() => vitest.close())
    .finally(() => process.exit(1));
  try {
    await initialise(vitest);
    const wanted = (await find()).filter(each => Object.hasOwn(order.wanted, unitOfSpecification(each)));
    // Coverage takes in the files that no test has loaded, unless this is a retry of single tests.
    const hasWholeFiles = Object.values(order.wanted).some(keys => keys.length === 0);
    await vitest.runTestSpecifications(narrowed(vitest, wanted), hasWholeFiles);
  } catch (error) {
    console.error(error);
    note({kind: 'fault', ...failure([error])});
  }
  noteExit('Vitest');
  await vitest.exit();
}

/** Vitest's thresholds, each with the files that it holds for. */
function scopes(provider, map, thresholds) {
  provider.options.thresholds = thresholds;
  const found = thresholds ? provider.resolveThresholds(map) : [];
  return found
    .filter(each => each.coverageMap.files().length > 0)
    .map(each => ({
      name: each.name === 'global' ? 'all files' : each.name,
      files: new Set(each.coverageMap.files()),
      limits: each.thresholds,
      each: Boolean(each.perFile ?? thresholds.perFile),
    }));
}

async function cover() {
  const [vitest] = await open({reporter: undefined, reporters: [{}]});
  await initialise(vitest);
  const provider = (await vitest.createCoverageProvider?.()) ?? vitest.coverageProvider;
  const {thresholds} = provider.options;
  if (order.part || order.merged) provider.options.thresholds = undefined;
  const map = provider.createCoverageMap();
  for (const each of order.merged ? [coverage.merged()] : coverage.kept()) map.merge(each);
  await provider.reportCoverage(map, {allTestsRun: true});
  if (order.part) coverage.handOn(map, scopes(provider, map, thresholds));
  await vitest.close();
}

Object.assign(process.env, {TEST: 'true', VITEST: 'true', NODE_ENV: process.env.NODE_ENV ?? 'test'});
({list, run, cover})[order.step]().then(
  () => order.step === 'run' || process.exit(),
  error => {
    console.error(error);
    process.exit(1);
  },
);

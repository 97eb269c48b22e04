// A job: Jest's own worker, which runs one file, or one test in it, and then any further files that jr gives it.
'use strict';

// Taken now, since tests share the core modules with us and may replace their functions.
const {closeSync, openSync, readFileSync, renameSync, writeFileSync, writeSync} = require('node:fs');
const {join} = require('node:path');
const {ask} = require('./link.cjs');
const {written} = require('./output.cjs');
const Aftermath = require('./aftermath.cjs');
const adapter = require('./circus.cjs');
const globals = require('./globals.cjs');

const exit = process.exit.bind(process);
// Code under test may parse the command line, which is empty in Jest's own workers.
const [setupFile, firstOrder] = process.argv.splice(2);
const setup = JSON.parse(readFileSync(setupFile, 'utf8'));
const retry = process.env.JR_RETRY === '1';
process.env.JEST_WORKER_ID = process.env.JR_SLOT;
// As globalSetup has left them.
process.chdir(setup.cwd);
for (const name of setup.unset) delete process.env[name];
const {names: copied, lost: uncopied} = globals.unpack(setup.globals);
const jest = require(setup.worker);
const aftermath = (adapter.aftermath = new Aftermath(setup.leftovers, setup.globalConfig.forceExit));

function keepLeftovers({testFilePath, testExecError, coverage, v8Coverage, snapshot}, whole) {
  const judged = whole && !testExecError && setup.globalConfig.updateSnapshot !== 'all';
  const obsolete = judged ? snapshot.uncheckedKeys : [];
  if (!coverage && !v8Coverage && obsolete.length === 0) return;
  const name = join(setup.leftovers, `${process.pid}-${process.hrtime.bigint()}`);
  writeFileSync(name, JSON.stringify({file: testFilePath, obsolete, coverage, v8Coverage}));
  renameSync(name, `${name}.json`);
}

function summary(result, job) {
  if (result.testResults.length === 0) return {tests: [], error: 'Your test suite must contain at least one test.'};
  if (!job.tests?.every((about, index) => about && about.names.at(-1) === result.testResults[index]?.title)) {
    return {tests: [], error: 'jr can follow only the default testRunner, jest-circus'};
  }
  const tests = result.testResults.map(({status, duration, failureMessages, invocations}, index) => ({
    ...job.tests[index],
    // Should a retry of Jest's own ever get past circus.cjs, the failure before it still counts.
    status: invocations > 1 ? 'failed' : status,
    ms: duration,
    errors: failureMessages,
  }));
  const outside = result.testExecError && (result.testExecError.stack || result.testExecError.message || 'an error');
  return {tests, error: outside || (result.leaks ? 'the test suite is leaking memory' : '')};
}

/** A journal that grows tells jr that the job is waiting on purpose, and is not hung. */
function beat(journal) {
  writeFileSync(journal, '{}\n', {flag: 'a'});
}

/** Say whether the file failed. */
async function run({path, project, test, alone, journal}) {
  const {config} = setup.projects[project];
  const file = openSync(journal, 'a');
  const job = (adapter.job = {
    path,
    test,
    alone,
    beat: () => beat(journal),
    testRunner: config.testRunner,
    note: entry => writeSync(file, `${JSON.stringify(entry)}\n`),
    written,
  });
  aftermath.begin(job);
  const updateSnapshot = retry ? 'none' : setup.globalConfig.updateSnapshot;
  let outcome;
  try {
    // With `verbose`, the console is written at once, so that a crash loses none of it.
    const result = await jest.worker({
      path,
      context: setup.context,
      config: {...config, verbose: true, testRunner: require.resolve('./circus.cjs')},
      globalConfig: {...setup.globalConfig, verbose: true, updateSnapshot},
    });
    keepLeftovers(result, !test);
    outcome = summary(result, job);
  } catch (error) {
    const {message = '', stack = ''} = error ?? {};
    outcome = {tests: [], error: (stack.includes(message) ? stack : `${message}\n${stack}`) || 'it threw a value'};
  }
  const failed = Boolean(outcome.error) || outcome.tests.some(each => each.status === 'failed');
  const late = await aftermath.end(job, {failed, last: retry});
  job.note({file: {...outcome, error: [outcome.error, late].filter(Boolean).join('\n\n'), uncopied}});
  job.note = () => {};
  closeSync(file);
  return failed || Boolean(late);
}

/** A retry or a repeat starts from what globalSetup left, and its changes stay here. */
const withGlobals = work => (retry ? work() : globals.sharing(setup.changedGlobals, copied, work));

async function main() {
  await jest.setup({serializableResolvers: setup.projects});
  const limit = setup.globalConfig.workerIdleMemoryLimit ?? Infinity;
  let last;
  let failures = 0;
  for (let order = JSON.parse(firstOrder); order.path; ) {
    last = order;
    failures = (await withGlobals(() => run(last))) ? failures + 1 : 0;
    // A failure that has left a server or a timer, or a second in a row, may spoil the files after it.
    const spoiled = failures > (aftermath.busy ? 0 : 1);
    order = await ask({more: !spoiled && process.memoryUsage().heapUsed < limit});
  }
  await aftermath.finish(() => beat(last.journal), setup.inBand);
  // Handles that a test left open must not keep the job alive.
  exit(0);
}

main().catch(error => {
  console.error(error);
  exit(1);
});

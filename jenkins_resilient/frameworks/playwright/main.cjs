// Starts the project's own `playwright test` with jr's reporter: to list the tests, or to run a job.
'use strict';

const {mkdirSync, writeFileSync} = require('node:fs');
const path = require('node:path');
const {parseArgs} = require('node:util');
const {installed, isAtLeast, order} = require('./journal.cjs');

const manifest = installed('@playwright/test', '1.48');
const output = `${process.env.JR_ORDER}-output`;
const reporter = require.resolve(order.step === 'list' ? './lister.cjs' : './reporter.cjs');
const args = [...order.args, order.step === 'list' ? '--list' : `--output=${output}`];
if (!order.gates) args.push('--reporter=null');

if (isAtLeast(manifest, '1.63')) {
  const {values} = parseArgs({args, strict: false, options: {'add-reporter': {type: 'string'}}});
  args.push(`--add-reporter=${[order.gates && values['add-reporter'], reporter].filter(Boolean).join(',')}`);
} else {
  // These versions have no public way to add a reporter, or to choose tests by their ids.
  const lastRun = path.join(output, '.last-run.json');
  Object.assign(process.env, {PW_TEST_REPORTER: reporter, PLAYWRIGHT_LAST_RUN_OUTPUT_FILE: lastRun});
  mkdirSync(output);
  writeFileSync(lastRun, JSON.stringify({failedTests: order.chosen}));
  if (order.chosen) args.push('--last-failed');
}

process.env.PLAYWRIGHT_HTML_OPEN = 'never';
const cli = path.join(path.dirname(manifest), 'cli.js');
process.argv.splice(1, Infinity, cli, 'test', ...args);
require(cli);

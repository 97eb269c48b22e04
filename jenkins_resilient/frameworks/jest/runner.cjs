// Writes down what Jest would send to a worker of its own, waits while jr runs the jobs, and then hands Jest what it
// judges a run by apart from its tests: coverage and obsolete snapshots.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const globals = require('./globals.cjs');
const {ask} = require('./link.cjs');
const main = require('./main.cjs');

module.exports = class Runner {
  constructor(globalConfig, context) {
    this.globalConfig = globalConfig;
    this.context = context;
  }

  async runTests(tests, _watcher, _onStart, onResult) {
    const leftovers = path.join(main.store, 'leftovers');
    fs.mkdirSync(leftovers);
    const inBand = main.facts.inBand(tests.length);
    const setup = {
      worker: path.join(path.dirname(main.usualRunner), 'testWorker.js'),
      globalConfig: this.globalConfig,
      context: this.context,
      projects: main.contexts.map(({config, moduleMap}) => ({config, serializableModuleMap: moduleMap.toJSON()})),
      leftovers,
      inBand,
      cwd: process.cwd(),
      unset: Object.keys(main.environment).filter(name => !(name in process.env)),
      globals: inBand ? globals.packNew(main.globalsBefore) : '',
      changedGlobals: path.join(leftovers, 'globals'),
    };
    const asLists = (_key, value) => (value instanceof Set ? [...value] : value);
    fs.writeFileSync(path.join(main.store, 'setup.json'), JSON.stringify(setup, asLists));

    // What the configuration and globalSetup have set, which Jest's workers would inherit.
    const changed = Object.entries(process.env).filter(([name, value]) => main.environment[name] !== value);
    const aborted = new Promise(resolve => process.once('SIGTERM', () => resolve({})));
    const {finish} = await Promise.race([ask({env: Object.fromEntries(changed)}), aborted]);
    const missing = globals.takeChanges(setup.changedGlobals);
    const configs = [this.globalConfig, ...setup.projects.map(({config}) => config)];
    if (missing && configs.some(config => config.globalTeardown)) {
      console.log(`globalTeardown cannot see ${missing}`);
      process.exitCode = 1;
    }

    for (const name of finish ? fs.readdirSync(leftovers).filter(each => each.endsWith('.json')) : []) {
      const {file, obsolete, ...covered} = JSON.parse(fs.readFileSync(path.join(leftovers, name), 'utf8'));
      const result = main.emptyResult();
      result.snapshot.unchecked = obsolete.length;
      for (const key of obsolete) console.log(`obsolete snapshot in ${path.relative('', file)}: ${key}`);
      // Jest takes a result that has no test for a failure.
      await onResult(tests[0], {...result, ...covered, testResults: [{status: 'passed'}]});
    }
  }
};

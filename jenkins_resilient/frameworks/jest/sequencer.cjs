// Tells jr which files Jest has found, and holds Jest before globalSetup until jr starts its first job.
'use strict';

const {ask} = require('./link.cjs');
const main = require('./main.cjs');
// Once it is loaded, Jest does not put it through the project's transformers.
require('./runner.cjs');

module.exports = class Sequencer extends main.UsualSequencer {
  async sort(tests) {
    const contexts = [...new Set(tests.map(test => test.context))];
    const projects = contexts.map(({config}) => ({
      name: config.displayName?.name ?? '',
      runner: config.runner === main.usualRunner ? '' : config.runner,
    }));
    const {wanted} = await ask({projects, files: tests.map(test => [test.path, contexts.indexOf(test.context)])});
    if (!wanted) process.exit(0);
    main.contexts = contexts;
    const runner = require.resolve('./runner.cjs');
    const ours = new Map(contexts.map(context => [context, {...context, config: {...context.config, runner}}]));
    return wanted.map(index => ({...tests[index], context: ours.get(tests[index].context)}));
  }

  cacheResults() {}
};

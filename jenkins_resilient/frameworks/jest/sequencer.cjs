// Tells jr which files Jest has found, and holds Jest before globalSetup until jr starts its first job.
'use strict';

const globals = require('./globals.cjs');
const {ask} = require('./link.cjs');
const main = require('./main.cjs');
// Once it is loaded, Jest does not put it through the project's transformers.
require('./runner.cjs');

module.exports = class Sequencer {
  constructor(options) {
    this.theirs = main.load(main.facts.sequencer).then(Theirs => new Theirs(options));
  }

  async shard(tests, options) {
    return (await this.theirs).shard(tests, options);
  }

  async sort(found) {
    const custom = main.facts.sequencer !== main.usualSequencer;
    // The project's own may leave files out.
    const tests = custom ? await (await this.theirs).sort(found) : found;
    const contexts = [...new Set(tests.map(test => test.context))];
    const projects = contexts.map(({config}) => ({
      name: config.displayName?.name ?? '',
      runner: config.runner === main.usualRunner ? '' : config.runner,
    }));
    const files = tests.map(test => [test.path, contexts.indexOf(test.context)]);
    const {wanted} = await ask({projects, files, facts: {...main.facts, sequencer: custom ? main.facts.sequencer : ''}});
    if (!wanted) process.exit(0);
    main.contexts = contexts;
    main.globalsBefore = globals.names();
    const runner = require.resolve('./runner.cjs');
    const ours = new Map(contexts.map(context => [context, {...context, config: {...context.config, runner}}]));
    return wanted.map(index => ({...tests[index], context: ours.get(tests[index].context)}));
  }

  cacheResults() {}
};

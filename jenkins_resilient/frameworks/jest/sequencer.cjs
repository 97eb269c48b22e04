// Names the files that Jest has found, and leaves a job only its own. The project's sequencer still orders them.
'use strict';

const {writeFileSync} = require('node:fs');
const {order, unitOf} = require('./journal.cjs');
const project = require('./project.cjs');

/** The unit of each. Projects of one name are numbered. */
function units(tests) {
  const counts = new Map();
  return new Map(
    tests.map(test => {
      const name = test.context.config.displayName?.name ?? '';
      const count = (counts.get(unitOf(test.path, name)) ?? 0) + 1;
      counts.set(unitOf(test.path, name), count);
      return [test, unitOf(test.path, count > 1 ? `${name} ${count}`.trim() : name)];
    }),
  );
}

module.exports = class Sequencer {
  static found = new Map();

  constructor(options) {
    this.theirs = project.load(project.globalConfig.testSequencer).then(Theirs => new Theirs(options));
  }

  async shard(tests, options) {
    return (await this.theirs).shard(tests, options);
  }

  async sort(tests) {
    const placeOf = test => `${test.context.config.id} ${test.path}`;
    const names = new Map([...units(tests)].map(([test, unit]) => [placeOf(test), unit]));
    this.sorter = await this.theirs;
    const sorted = await this.sorter.sort(tests);
    const wanted = sorted.filter(test => order.step !== 'run' || Object.hasOwn(order.wanted, names.get(placeOf(test))));
    Sequencer.found = new Map(wanted.map(test => [test, names.get(placeOf(test))]));
    writeFileSync(`${process.env.JR_ORDER}.units`, JSON.stringify(Object.fromEntries(names)));
    return wanted;
  }

  cacheResults(tests, results) {
    if (!order.retry) this.sorter.cacheResults?.(tests, results);
  }
};

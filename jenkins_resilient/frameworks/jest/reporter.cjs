// Runs the project's own reporters, and keeps them at hand: Jest does not say which of them has failed a run.
'use strict';

const {isAbsolute} = require('node:path');
const {order} = require('./journal.cjs');
const project = require('./project.cjs');

const classes = new Map();
const made = [];
let watched;
let verdicts = 0;

module.exports = class Host {
  constructor(globalConfig, {module, options}, context) {
    if (!module) return;
    made.push(new (classes.get(module))(globalConfig, options, context));
    return made.at(-1);
  }

  /** Jest itself sets `success` once more after this. */
  onRunComplete(_contexts, results) {
    let {success} = (watched = results);
    const set = value => ([success, verdicts] = [value, verdicts + 1]);
    Object.defineProperty(results, 'success', {enumerable: true, get: () => success, set});
  }

  /** Whether the testResultsProcessor has given a verdict of its own in these results. */
  static isOverruled = results => results !== watched || verdicts > 1;

  /** Jest's own reporters have no path. They only print, and jr does that. */
  static custom = () => (project.globalConfig.reporters ?? []).filter(([module]) => isAbsolute(module));

  /** The setting `reporters` for a job. It is never empty, which would stand for Jest's default. */
  static async hosted() {
    const theirs = order.gates ? Host.custom() : [];
    for (const [module] of theirs) classes.set(module, await project.load(module));
    return [[__filename, {}], ...theirs.map(([module, options]) => [__filename, {module, options}])];
  }

  static errors = () => made.map(reporter => reporter.getLastError?.()).filter(Boolean);
};

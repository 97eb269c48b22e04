// What the project's configuration and the arguments ask of the run as a whole, before jr's parts are put in.
'use strict';

const os = require('node:os');

const MANY_CPUS = 1000;

/** Jest does not say whether `maxWorkers` was set or is its default, so it is asked again as if on a huge machine. */
async function setsWorkers(read, given) {
  const {availableParallelism, cpus} = os;
  if (given !== Math.max(1, (availableParallelism?.() ?? cpus().length) - 1)) return true;
  Object.assign(os, {availableParallelism: () => MANY_CPUS, cpus: () => new Array(MANY_CPUS).fill(cpus()[0])});
  try {
    return (await read()).globalConfig.maxWorkers !== MANY_CPUS - 1;
  } finally {
    Object.assign(os, {availableParallelism, cpus});
  }
}

/** Have Jest run with `replacements` in its global configuration. `facts` is filled in from what it would have used. */
exports.intercept = (jestConfig, replacements, facts, forCoverage) => {
  const {readConfigs} = jestConfig;
  jestConfig.readConfigs = async (argv, projects) => {
    const read = () => readConfigs({...argv}, projects);
    const configs = await read();
    const theirs = configs.globalConfig;
    const serial = Boolean(argv.runInBand || theirs.runInBand || theirs.detectOpenHandles);
    const limit = serial ? 1 : (await setsWorkers(read, theirs.maxWorkers)) ? theirs.maxWorkers : 0;
    Object.assign(facts, {
      limit,
      bail: theirs.bail,
      reporters: (theirs.reporters ?? []).map(([name]) => name),
      processor: theirs.testResultsProcessor ?? '',
      sequencer: theirs.testSequencer,
      inBand: files => serial || (!theirs.workerIdleMemoryLimit && (theirs.maxWorkers <= 1 || files <= 1)),
    });
    const maxWorkers = Math.min(limit || Infinity, replacements.maxWorkers);
    // Jest would advise --detectOpenHandles while main.cjs waits for what is left.
    const ours = {...replacements, ...forCoverage(theirs), maxWorkers, openHandlesTimeout: 0};
    const globalConfig = Object.freeze({...theirs, ...ours});
    return {...configs, globalConfig};
  };
};

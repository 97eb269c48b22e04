// The project's own Jest, and what its configuration and the arguments ask for before jr's parts are put in.
'use strict';

const {installed, locate, order} = require('./journal.cjs');

const manifest = installed('jest', '29.7');
const cli = locate('jest-cli', manifest);
const core = locate('@jest/core', cli);
const config = locate('jest-config', core);

async function parseArguments() {
  const {buildArgv, yargsOptions} = require(cli);
  if (buildArgv) return buildArgv(order.args);
  // Jest 29 does not export its parser.
  const argv = await require(locate('yargs', cli))(order.args).options(yargsOptions).argv;
  const written = order.args.map(word => word.replace(/^--?/, ''));
  require(locate('jest-validate', cli)).validateCLIOptions(argv, yargsOptions, written);
  return Object.fromEntries(Object.entries(argv).filter(([name]) => !name.includes('-')));
}

Object.assign(exports, {
  manifest,
  /** A package of Jest's. */
  part: name => require(locate(name, core)),
  usualRunner: locate('jest-runner', config),
  circus: locate('jest-circus/runner', config),

  /** Fill in `argv`, `globalConfig` and `configs`. */
  async read() {
    exports.argv = await parseArguments();
    exports.projects = exports.argv.projects ?? [process.cwd()];
    Object.assign(exports, await require(config).readConfigs({...exports.argv}, exports.projects));
  },

  /** Whether `maxWorkers` is the project's own choice. Its resolved value does not tell. */
  async setsWorkers() {
    const {argv} = exports;
    if (argv.runInBand || argv.maxWorkers) return true;
    if (argv.config?.startsWith('{')) return 'maxWorkers' in JSON.parse(argv.config);
    const where = argv.config ?? (exports.projects.length === 1 ? exports.projects[0] : undefined);
    return 'maxWorkers' in (await require(config).readInitialOptions(where, {skipMultipleConfigError: true})).config;
  },

  run: changes => require(core).runCLI({...exports.argv, ...changes}, exports.projects),
  load: file => exports.part('jest-util').requireOrImportModule(file),
});

const owners = new WeakMap();

exports.setOwner = (global, unit) => owners.set(global.Object.prototype, unit);

/** The unit whose code has made an error or a promise, by the sandbox that it comes from. */
exports.ownerOf = value => {
  let root = value;
  while (Object(root) === root && Object.getPrototypeOf(root)) root = Object.getPrototypeOf(root);
  return owners.get(root);
};

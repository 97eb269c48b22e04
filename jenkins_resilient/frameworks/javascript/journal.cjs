// What the scripts for Jest, Vitest and Playwright Test share: jr's order, and the journal in which they answer.
'use strict';

// Taken now, since tests may share the core modules with us and replace their functions.
const {createHash} = require('node:crypto');
const {openSync, readFileSync, writeFileSync, writeSync} = require('node:fs');
const {createRequire} = require('node:module');
const path = require('node:path');
const {inspect} = require('node:util');

const {stringify} = JSON;
const order = JSON.parse(readFileSync(process.env.JR_ORDER, 'utf8'));
const journal = order.step === 'run' && openSync(process.env.JR_JOURNAL, 'a');
const LONE_SURROGATE = /\p{Surrogate}/gu;
const wellFormed = (_key, value) => (typeof value === 'string' ? value.replace(LONE_SURROGATE, '\ufffd') : value);

let isEnded = false;

function note(event) {
  if (!isEnded || event.kind === 'unchecked') writeSync(journal, `${stringify(event, wellFormed)}\n`);
}

/** Resolves when jr ends the job, at a limit or an abort. The workers die of that too, which is no test's doing. */
exports.ended = async () => {
  await new Promise(resolve => {
    for (const signal of ['SIGINT', 'SIGTERM']) process.removeAllListeners(signal).once(signal, resolve);
  });
  isEnded = true;
};

/** Tell jr what the step `list` has found. */
exports.answer = found => {
  writeFileSync(`${process.env.JR_ORDER}.answer`, stringify(found, wellFormed));
};

function refuse(message) {
  console.error(message);
  process.exit(2);
}

/** The path of a package's module, as the project, or else the file `from`, would find it. */
function locate(name, from = path.resolve('package.json')) {
  return createRequire(from).resolve(name);
}

/** The path of the project's copy of a tool's package.json. jr never downloads a tool. */
exports.installed = (name, oldest) => {
  let manifest;
  try {
    manifest = locate(`${name}/package.json`);
  } catch {
    refuse(`cannot find the package '${name}' in or above ${process.cwd()}`);
  }
  if (!isAtLeast(manifest, oldest)) refuse(`jr needs ${name} ${oldest} or newer, not ${require(manifest).version}`);
  return manifest;
};

function isAtLeast(manifest, version) {
  return require(manifest).version.localeCompare(version, 'en', {numeric: true}) >= 0;
}

const fromRoot = file => path.relative(order.root, file).split(path.sep).join('/');
exports.unitOf = (file, project) => (project ? `${fromRoot(file)}[${project}]` : fromRoot(file));

/** The key and the name of each test of a file. Namesakes go by their order, while there are as many. */
exports.identify = titlesOfTests => {
  const counts = new Map();
  const places = titlesOfTests.map(titles => {
    const name = titles.join(' > ');
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [name, counts.get(name)];
  });
  return places.map(([name, place]) => ({
    // A digest, since a name may hold a secret, which a key would lose on its way to another machine.
    test: `${createHash('sha256').update(name).digest('hex').slice(0, 20)}-${place}-${counts.get(name)}`,
    name: place > 1 ? `${name} #${place}` : name,
  }));
};

/** The fields of an event for what was thrown. The outermost frame in `file` is the test's body. */
exports.failure = (errors, file = '') => {
  const textOf = error => {
    if (typeof error === 'string') return error;
    const {message = '', stack, diff} = error ?? {};
    if (typeof stack !== 'string') return message || inspect(error);
    return [stack.includes(message) ? '' : message, stack, diff].filter(Boolean).join('\n');
  };
  const texts = [...new Set(errors.map(textOf))];
  const frames = file ? (texts[0] ?? '').split('\n').filter(line => /^\s+at /.test(line) && line.includes(file)) : [];
  const isOwn = line =>
    !/^\s+at .*(node_modules[/\\](@?jest|@?vitest|expect)|node:internal|\(<anonymous>\))/.test(line);
  return {
    outcome: 'failed',
    message: String(errors[0]?.message || texts[0] || 'it failed')
      .split(/\n +at /)[0]
      .trim(),
    detail: texts.join('\n\n').split('\n').filter(isOwn).join('\n'),
    error: typeof errors[0]?.name === 'string' ? errors[0].name : '',
    position: Number(/:(\d{1,9}):\d+\)?$/.exec(frames.at(-1) ?? '')?.[1] ?? 0),
  };
};

/** Call it once the tests are over. The process then has no reason left to fail but one that jr must hear of. */
exports.noteExit = tool => {
  process.on('exit', code => {
    const status = code || process.exitCode;
    if (status) note({kind: 'fault', message: `${tool} exited with status ${status} after its tests`});
    note({kind: 'done'});
  });
};

Object.assign(exports, {fromRoot, isAtLeast, locate, note, order, refuse});

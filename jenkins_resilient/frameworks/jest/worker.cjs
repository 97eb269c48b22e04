// What a process that runs tests has for itself: a slot's number, its output, and a folder for the tests' files.
'use strict';

const {lstatSync, mkdtempSync, readdirSync, renameSync} = require('node:fs');
const {basename, join} = require('node:path');
const {order} = require('./journal.cjs');

const MOST_OUTPUT = 1 << 20; // It travels in the journal. A test that writes more gets all of the job's output.
const shared = process.env.JR_ARTIFACTS;
const folder = (process.env.JR_ARTIFACTS = mkdtempSync(`${shared}-`));
process.env.JR_SLOT = String(order.slots[Number(process.env.JEST_WORKER_ID) - 1] ?? process.env.JR_SLOT);

let output = '';
for (const stream of [process.stdout, process.stderr]) {
  const write = stream.write.bind(stream);
  stream.write = (chunk, ...rest) => {
    if (output.length <= MOST_OUTPUT) output += chunk;
    return write(chunk, ...rest);
  };
}

/** What has been written since the last call. */
exports.takeOutput = () => {
  const taken = output;
  output = '';
  return taken.length > MOST_OUTPUT ? undefined : taken;
};

/** Move aside what a test has left in JR_ARTIFACTS, and name the folder that now has it. */
exports.takeFiles = () => {
  try {
    const names = readdirSync(folder);
    if (names.length === 0 || lstatSync(folder).isSymbolicLink()) return '';
    const taken = mkdtempSync(`${shared}-`);
    for (const name of names) renameSync(join(folder, name), join(taken, name));
    return basename(taken);
  } catch {
    return ''; // jr takes what is left when the job ends.
  }
};

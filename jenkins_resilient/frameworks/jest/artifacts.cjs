// Tests share their process's JR_ARTIFACTS folder, so what each one leaves there is moved aside as it ends.
'use strict';

const {lstatSync, mkdtempSync, readdirSync, renameSync} = require('node:fs');
const {basename, join} = require('node:path');

const folder = process.env.JR_ARTIFACTS;

/** The name of the folder that now has the files, if there were any. */
exports.handOver = function handOver() {
  try {
    const names = readdirSync(folder);
    if (names.length === 0 || lstatSync(folder).isSymbolicLink()) return '';
    const handed = mkdtempSync(`${folder}-`);
    for (const name of names) renameSync(join(folder, name), join(handed, name));
    return basename(handed);
  } catch {
    return ''; // jr takes what is left when the file ends.
  }
};

// This process's output is a pipe, which its keeper moves into a file: see SizeRequests in worker/spool.py.
'use strict';

const {openSync, readSync, statSync, writeSync} = require('node:fs');

const file = process.env.JR_OUTPUT;
const piped = process.platform !== 'win32';
const [ask, done] = piped ? [openSync(`${file}.ask`, 'w'), openSync(`${file}.done`, 'r')] : [];
const byte = Buffer.alloc(1);

// Node queues what a pipe cannot take at once, and drops that when it exits: https://github.com/nodejs/node/issues/6379
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);

/** How many bytes this process and its children have written so far. */
exports.written = () => {
  if (piped) {
    writeSync(ask, byte);
    readSync(done, byte, 0, 1, null);
  }
  return statSync(file).size;
};

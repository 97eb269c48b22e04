// In band, Jest's tests see what globalSetup has put on `globalThis`. Jobs are other processes, and get copies.
'use strict';

const {isDeepStrictEqual} = require('node:util');
const {deserialize, serialize} = require('node:v8');

function copyOf(name) {
  try {
    const bytes = serialize(globalThis[name]);
    return isDeepStrictEqual(deserialize(bytes), globalThis[name]) ? bytes.toString('base64') : null;
  } catch {
    return null;
  }
}

exports.names = () => new Set(Object.getOwnPropertyNames(globalThis));

/** The globals that are new since `before`. One that is not plain data, such as a server, has no copy. */
exports.pack = before => [...exports.names()].filter(name => !before.has(name)).map(name => [name, copyOf(name)]);

/** Define them here, and return the names of those that have no copy. */
exports.unpack = packed => {
  for (const [name, copy] of packed) if (copy) globalThis[name] = deserialize(Buffer.from(copy, 'base64'));
  return packed.filter(([, copy]) => !copy).map(([name]) => name);
};

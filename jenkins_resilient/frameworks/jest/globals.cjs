// In band, Jest's tests see what globalSetup has put on `globalThis` and `process`. Jobs are other processes, and get
// copies.
'use strict';

const {isDeepStrictEqual} = require('node:util');
const {deserialize, serialize} = require('node:v8');

const HOLDERS = {globalThis, process};

function isData(value) {
  try {
    return isDeepStrictEqual(deserialize(serialize(value)), value);
  } catch {
    return false;
  }
}

/** An object of functions alone is a polyfill, which an empty copy would keep from being installed. */
const hasData = value => value?.constructor?.name === 'Object' && Object.values(value).some(isData);

/** An object with those of the members that are plain data. The others, such as a server, are named in `lost`. */
function dataOf(holder, names, path, lost, above = []) {
  const data = {};
  for (const name of names) {
    const value = holder[name];
    if (isData(value)) data[name] = value;
    else if (!hasData(value) || above.includes(value)) lost.push(`${path}.${name}`);
    else data[name] = dataOf(value, Object.keys(value), `${path}.${name}`, lost, [...above, value]);
  }
  return data;
}

exports.names = () => Object.values(HOLDERS).map(holder => Object.getOwnPropertyNames(holder));

/** What is new since `before`. */
exports.pack = before => {
  const lost = [];
  const data = Object.entries(HOLDERS).map(([path, holder], index) => {
    const added = Object.getOwnPropertyNames(holder).filter(name => !before[index].includes(name));
    return dataOf(holder, added, path, lost);
  });
  return serialize({data, lost}).toString('base64');
};

/** Define it here, and return the names of what has no copy. */
exports.unpack = packed => {
  if (!packed) return [];
  const {data, lost} = deserialize(Buffer.from(packed, 'base64'));
  Object.values(HOLDERS).forEach((holder, index) => Object.assign(holder, data[index]));
  return lost;
};

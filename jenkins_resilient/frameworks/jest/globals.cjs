// In band, Jest's tests share what globalSetup has put on `globalThis` and `process`, with each other and with
// globalTeardown. Jobs are other processes, so they get copies, and hand their changes on through files.
'use strict';

const {existsSync, linkSync, readFileSync, renameSync, unlinkSync, writeFileSync} = require('node:fs');
const {inspect, types} = require('node:util');
const {deserialize, serialize} = require('node:v8');

const HOLDERS = {globalThis, process};
const IN_FULL = {depth: null, maxArrayLength: null, maxStringLength: null, customInspect: false};

/** Values are compared by this, since those from a test's sandbox have prototypes of their own. */
const shown = value => inspect(value, IN_FULL);
const isObject = value => value?.constructor?.name === 'Object';

function isData(value) {
  try {
    return shown(deserialize(serialize(value))) === shown(value);
  } catch {
    return false;
  }
}

/** An object of functions alone is a polyfill, which an empty copy would keep from being installed. */
const hasData = value => isObject(value) && Object.values(value).some(isData);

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

function pack(names, lostEarlier = []) {
  const lost = [...lostEarlier];
  const data = Object.entries(HOLDERS).map(([path, holder], index) => dataOf(holder, names[index], path, lost));
  return serialize({data, lost}).toString('base64');
}

/** Objects and collections change in place, since globalSetup's module may hold them too. */
function update(holder, data, path, lost, above = []) {
  for (const [name, value] of Object.entries(data)) {
    const old = holder[name];
    if (name in holder && shown(old) === shown(value)) continue;
    if (Array.isArray(old) && Array.isArray(value)) {
      old.length = 0;
      Object.assign(old, value);
    } else if (types.isSet(old) && types.isSet(value)) {
      old.clear();
      for (const member of value) old.add(member);
    } else if (types.isMap(old) && types.isMap(value)) {
      old.clear();
      for (const entry of value) old.set(...entry);
    } else if (isObject(old) && isObject(value) && !above.includes(value)) {
      const deleted = key => !(key in value) && isData(old[key]) && !lost.includes(`${path}.${name}.${key}`);
      for (const key of Object.keys(old).filter(deleted)) delete old[key];
      update(old, value, `${path}.${name}`, lost, [...above, value]);
    } else {
      holder[name] = value;
    }
  }
}

/** Define it here. `lost` are the names of what has no copy. */
function unpack(packed) {
  const {data, lost} = deserialize(Buffer.from(packed, 'base64'));
  Object.entries(HOLDERS).forEach(([path, holder], index) => update(holder, data[index], path, lost));
  return {names: data.map(Object.keys), lost};
}

exports.names = () => Object.values(HOLDERS).map(holder => Object.getOwnPropertyNames(holder));

/** What is new since `before`. */
exports.packNew = before =>
  pack(exports.names().map((names, index) => names.filter(name => !before[index].includes(name))));

exports.unpack = packed => (packed ? unpack(packed) : {names: [[], []], lost: []});

/** The number of the hand-over that this process's values come from. */
let held = 0;

/** Each hand-over is a file of its own, with the next number. */
function latest(prefix) {
  let count = held;
  while (existsSync(`${prefix}-${count + 1}`)) count += 1;
  return {count, packed: count ? readFileSync(`${prefix}-${count}`, 'ascii') : ''};
}

/** Take over what tests have changed. Say what is missing from that and how to mend it, if anything is. */
exports.takeChanges = prefix => {
  const lost = [...new Set(exports.unpack(latest(prefix).packed).lost)];
  if (lost.length > 0) return `what tests put in ${lost.join(', ')}: keep only plain data there`;
  return existsSync(`${prefix}-dropped`) ? 'what files changed in the globals side by side: set maxWorkers to 1' : '';
};

/** What other processes could not hand on stays lost, whatever this one does to its copy. */
let lostElsewhere = [];

/** Call `work` on the latest values, and hand on what it changes. */
exports.sharing = async (prefix, names, work) => {
  const {count, packed} = latest(prefix);
  if (count !== held) lostElsewhere = unpack(packed).lost;
  held = count;
  const before = pack(names, lostElsewhere);
  const result = await work();
  const after = pack(names, lostElsewhere);
  if (after !== before) {
    const draft = `${prefix}-draft-${process.pid}`;
    writeFileSync(draft, after);
    try {
      // Unlike a rename, this fails if another process has handed on its own changes meanwhile.
      linkSync(draft, `${prefix}-${count + 1}`);
      held += 1;
      unlinkSync(draft);
    } catch {
      renameSync(draft, `${prefix}-dropped`);
    }
  }
  return result;
};

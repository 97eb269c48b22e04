// Where other machines run the rest of the suite, coverage is handed on with its thresholds, to be judged as a whole.
'use strict';

const {writeFileSync} = require('node:fs');
const path = require('node:path');

const KINDS = ['statements', 'branches', 'lines', 'functions'];
let part;

function measure(counts) {
  const entries = Object.entries(counts).flatMap(([key, hits]) => [hits].flat().map((n, at) => [`${key}.${at}`, n]));
  return {total: entries.length, missed: entries.filter(([, hits]) => !(hits > 0)).map(([key]) => key)};
}

/** As Jest reads a key of coverageThreshold: the start of a path, or else a glob whose files are judged one by one. */
function scope(name, files) {
  const start = path.resolve(name) + (/[/\\]$/.test(name) ? path.sep : '');
  const below = files.filter(file => file.startsWith(start));
  if (below.length > 0) return {name, files: new Set(below), each: false};
  const matches = require(part.glob).sync(start, {windowsPathsNoEscape: true}).map(file => path.resolve(file));
  return {name, files: new Set(matches), each: require(part.glob).hasMagic(name)};
}

/** Jest calls this as its testResultsProcessor. */
module.exports = function save(results) {
  const map = results.coverageMap;
  if (!map) throw new Error('Jest has not finished its coverage, so the thresholds cannot be checked');
  const {global, ...named} = part.thresholds;
  const scopes = Object.keys(named).map(name => scope(name, map.files()));
  const files = map.files().map(file => {
    const found = map.fileCoverageFor(file);
    const counts = {statements: found.s, branches: found.b, lines: found.getLineCoverage(), functions: found.f};
    const measures = Object.fromEntries(KINDS.map(kind => [kind, measure(counts[kind])]));
    const ran = Object.values(measures).some(({total, missed}) => missed.length < total);
    const own = scopes.filter(each => each.files.has(file)).map(each => each.name);
    return [path.relative('', file).split(path.sep).join('/'), {measures, ran, scopes: own}];
  });
  const thresholds = [{name: '', each: false}, ...scopes].flatMap(({name, each}) => {
    const limits = (name ? named[name] : global) ?? {};
    const kinds = KINDS.filter(kind => limits[kind] !== undefined);
    return kinds.map(kind => ({least: limits[kind], measure: kind, scope: name, each_file: each}));
  });
  writeFileSync(part.file, JSON.stringify({files: Object.fromEntries(files), thresholds}));
  return results;
};

/** What to replace in Jest's global configuration. V8 knows only the branches that ran, so its parts do not add up. */
module.exports.takeOver = (theirs, file, glob) => {
  if (!file || !theirs.collectCoverage || theirs.coverageProvider === 'v8') return {};
  part = {file, glob: glob(), thresholds: theirs.coverageThreshold ?? {}};
  return {coverageThreshold: undefined, testResultsProcessor: __filename};
};

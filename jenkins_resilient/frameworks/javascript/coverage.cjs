// Coverage over several jobs and machines. Where other machines run the rest of the suite, it is handed on unjudged.
'use strict';

const {mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync} = require('node:fs');
const path = require('node:path');
const {fromRoot, order} = require('./journal.cjs');

const KINDS = ['statements', 'branches', 'lines', 'functions'];
const FOLDER = path.join(__dirname, 'coverage');

/** Leave what a job has measured for the step `cover`. */
exports.keep = measured => {
  mkdirSync(FOLDER, {recursive: true});
  const name = path.join(FOLDER, `${process.pid}-${process.hrtime.bigint()}`);
  writeFileSync(name, JSON.stringify(measured));
  renameSync(name, `${name}.json`);
};

exports.kept = function* kept() {
  for (const name of readdirSync(FOLDER).sort()) {
    if (name.endsWith('.json')) yield JSON.parse(readFileSync(path.join(FOLDER, name), 'utf8'));
  }
};

/** Istanbul's data for the sum of all machines, with the paths that the files have here. */
exports.merged = () => {
  const files = Object.entries(order.merged).map(([name, data]) => ({...data, path: path.resolve(order.root, name)}));
  return Object.fromEntries(files.map(data => [data.path, data]));
};

function measure(counts) {
  const entries = Object.entries(counts).flatMap(([key, hits]) => [hits].flat().map((n, at) => [`${key}.${at}`, n]));
  return {total: entries.length, missed: entries.filter(([, hits]) => !(hits > 0)).map(([key]) => key)};
}

/** Write a `Measured`. Each scope has its `name`, its `files`, its `limits`, and whether they hold for `each` file. */
exports.handOn = (map, scopes) => {
  const files = map.files().map(file => {
    const found = map.fileCoverageFor(file);
    const counts = {statements: found.s, branches: found.b, lines: found.getLineCoverage(), functions: found.f};
    const measures = Object.fromEntries(KINDS.map(kind => [kind, measure(counts[kind])]));
    const ran = Object.values(measures).some(({total, missed}) => missed.length < total);
    const own = scopes.filter(scope => scope.files.has(file)).map(scope => scope.name);
    const {statementMap, fnMap, branchMap, s, f, b} = found.data;
    return [
      fromRoot(file),
      {measures, ran, scopes: own, istanbul: JSON.stringify({statementMap, fnMap, branchMap, s, f, b})},
    ];
  });
  const thresholds = scopes.flatMap(({name, limits, each}) => {
    const kinds = KINDS.filter(kind => limits[kind] !== undefined);
    return kinds.map(kind => ({least: limits[kind], measure: kind, scope: name, each_file: each}));
  });
  writeFileSync(order.part, JSON.stringify({files: Object.fromEntries(files), thresholds}));
};

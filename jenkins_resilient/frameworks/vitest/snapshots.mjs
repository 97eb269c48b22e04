// A setup file for CI. The snapshots that a failed test did not get to are left for its retry to check.
import {afterAll, beforeEach} from 'vitest';

const titlesOf = task => (task.suite && task.suite !== task.file ? [...titlesOf(task.suite), task.name] : [task.name]);
const testsIn = task => task.tasks?.flatMap(testsIn) ?? [task];
/** A key is a test's titles, perhaps a hint, and a number. */
const mayOwn = (name, key) => key.startsWith(name) && /^( > .*)? \d+$/s.test(key.slice(name.length));

let snapshots;
const ran = new Set();

/** The keys of the unused snapshots that only this test can have written. */
function unusedBy(test) {
  const isOf = (each, key) => mayOwn(titlesOf(each).join(' > '), key);
  const own = snapshots.getUncheckedKeys().filter(key => isOf(test, key));
  return own.filter(key => !testsIn(test.file).some(other => other !== test && isOf(other, key)));
}

beforeEach(({expect, onTestFinished, task}) => {
  snapshots = expect.getState().snapshotState;
  ran.add(task);
  // In a retry the other tests are skipped, for which Vitest takes nearly every snapshot as used.
  if (process.env.JR_CHECKS_SNAPSHOTS) onTestFinished(() => void (task.meta.jrUnusedSnapshots = unusedBy(task)));
});

afterAll(() => {
  const spared = [...ran].filter(test => test.result.state === 'fail').flatMap(unusedBy);
  ran.clear();
  // markSnapshotsAsCheckedForTest would also take those of other tests. Without this set, the file is retried whole.
  for (const key of spared) snapshots._uncheckedKeys?.delete(key);
});

// A setup file: the snapshots of a failed test count as used, as they do in Jest.
import {beforeEach, expect} from 'vitest';

const titlesOf = task => (task.suite && task.suite !== task.file ? [...titlesOf(task.suite), task.name] : [task.name]);

beforeEach(({task, onTestFailed}) => {
  onTestFailed(() => {
    // markSnapshotsAsCheckedForTest would also take those of other tests. Without this set, the file is retried whole.
    const unused = expect.getState().snapshotState?._uncheckedKeys ?? [];
    const name = titlesOf(task).join(' > ');
    for (const key of unused)
      if (key.startsWith(name) && /^( > .*)? \d+$/s.test(key.slice(name.length))) unused.delete(key);
  });
});

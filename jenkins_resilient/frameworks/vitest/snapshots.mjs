// A setup file: tells the reporter which snapshots of the file were still unused when a test ended.
import {beforeEach} from 'vitest';

beforeEach(({expect, onTestFinished, task}) => {
  onTestFinished(() => void (task.meta.jrUnusedSnapshots = expect.getState().snapshotState.getUncheckedKeys()));
});

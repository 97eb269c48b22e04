test('kills its process', () => {
  if (require('@shop').first) process.kill(process.pid, 'SIGKILL');
});
test('after the crash', () => {});

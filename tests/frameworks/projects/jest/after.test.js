afterAll(() => {
  if (require('@shop').first) throw new Error('cannot close');
});
test('before the error', () => {});

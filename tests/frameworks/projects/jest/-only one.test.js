test.only('focused', () => {});
test('unfocused', () => expect(1).toBe(2));

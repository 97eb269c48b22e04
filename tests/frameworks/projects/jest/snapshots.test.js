const {first} = require('@shop');

test('page', () => expect('front').toMatchSnapshot());
test('page', () => expect(first ? 'half loaded' : 'back').toMatchSnapshot());
test('new page', () => {
  expect(first).toBe(false);
  expect('unseen').toMatchSnapshot();
});

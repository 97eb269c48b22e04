const {first, ran} = require('@shop');

jest.retryTimes(3);

describe('cart', () => {
  jest.retryTimes(3, {entireDescribe: true});
  test('costs $1.50 (a+b) [x]* \\d?|^', () => {
    ran('pattern');
    console.log('adding up');
    expect(first).toBe(false);
  });
  test('COSTS $1.50 (A+B) [X]* \\D?|^', () => ran('upper case'));
  test('twin', () => ran('good twin'));
  test('twin', () => expect(1).toBe(2));
});

test.each([1, 2])('row %i', row => ran(`row ${row}`));
test(`at ${process.pid}`, () => expect(first).toBe(false));
test.skip('skipped', () => {});
test.todo('unwritten');
test.failing('known to fail', () => expect(1).toBe(2));
test.concurrent('concurrent', async () => ran('concurrent'));
test('sees the project', async () => {
  expect([process.env.FROM_CONFIG, process.env.NODE_ENV]).toEqual(['yes', 'test']);
  expect(await (await fetch(process.env.SHOP_URL)).text()).toBe('hello');
});
test(`logs in with ${process.env.SHOP_TOKEN}`, () => {});

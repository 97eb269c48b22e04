module.exports = async () => {
  require('fs').appendFileSync('hooks.log', 'setup\n');
  globalThis.server = require('http').createServer((_, response) => response.end('hello'));
  await new Promise(resolve => globalThis.server.listen(0, '127.0.0.1', resolve));
  process.env.SHOP_URL = `http://127.0.0.1:${globalThis.server.address().port}/`;
};

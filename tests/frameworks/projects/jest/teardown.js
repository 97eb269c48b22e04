module.exports = () => {
  globalThis.server.close();
  require('fs').appendFileSync('hooks.log', 'teardown\n');
};

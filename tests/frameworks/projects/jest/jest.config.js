process.env.FROM_CONFIG = 'yes';

module.exports = {
  bail: 1,
  globalSetup: './setup.js',
  globalTeardown: './teardown.js',
  moduleNameMapper: {'^@shop$': '<rootDir>/shop.js'},
  reporters: ['default', 'jest-junit'],
  testTimeout: 200000,
  transform: {},
  watchman: false,
};

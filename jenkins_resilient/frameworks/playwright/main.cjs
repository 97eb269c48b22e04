// Starts the project's own `playwright test`, with the arguments that jr has composed.
'use strict';

const path = require('node:path');
const {installed, order} = require('./journal.cjs');

const cli = path.join(path.dirname(installed('@playwright/test', '1.48')), 'cli.js');
process.argv.splice(1, Infinity, cli, 'test', ...order.args);
require(cli);

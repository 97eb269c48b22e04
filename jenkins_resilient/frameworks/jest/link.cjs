// This process's connection to jr: one JSON object a line, over loopback.
'use strict';

const net = require('node:net');
const {clearInterval, clearTimeout, setInterval, setTimeout} = require('node:timers');

const {parse, stringify} = JSON;
const [port, name] = process.env.JR_LINK.split(':');
delete process.env.JR_LINK;

const socket = net.connect({host: '127.0.0.1', port: Number(port), noDelay: true});
const write = socket.write.bind(socket);
let unread = '';
let answer = () => {};
let closed = false;

socket.setEncoding('utf8');
socket.on('data', text => {
  unread += text;
  if (unread.endsWith('\n')) {
    const message = parse(unread);
    unread = '';
    answer(message);
  }
});
socket.on('error', () => {});
socket.on('close', () => {
  closed = true;
  answer({});
});
write(`${stringify({name, pid: process.pid})}\n`);

/** Send a message and wait for the answer, which is {} if jr has gone. */
exports.ask = message =>
  new Promise(resolve => {
    answer = resolve;
    if (closed) resolve({});
    else write(`${stringify(message)}\n`);
  });

/** As long as Jest lets a test take by default. */
exports.LONGEST_WAIT_MS = 5000;

/** Wait until this connection is all that keeps the process alive, and say whether that came in time. */
exports.idle = (milliseconds, beat = () => {}) =>
  new Promise(resolve => {
    const drained = () => end(true);
    const limit = setTimeout(() => end(false), milliseconds).unref();
    const pulse = setInterval(beat, 250).unref();
    function end(result) {
      clearTimeout(limit);
      clearInterval(pulse);
      process.off('beforeExit', drained);
      socket.ref();
      resolve(result);
    }
    process.on('beforeExit', drained);
    socket.unref();
  });

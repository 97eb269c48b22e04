// Tells which file's code has made an error or a promise, by the sandbox that it comes from.
'use strict';

const owners = new WeakMap();

exports.setOwner = (global, unit) => owners.set(global.Object.prototype, unit);

exports.ownerOf = value => {
  let root = value;
  while (Object(root) === root && Object.getPrototypeOf(root)) root = Object.getPrototypeOf(root);
  return owners.get(root);
};

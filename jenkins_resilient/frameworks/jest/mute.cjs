// As a reporter it reports nothing, and as a results processor it changes nothing.
'use strict';

module.exports = function mute(results) {
  return new.target ? this : results;
};

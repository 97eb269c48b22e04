exports.first = process.env.JR_ATTEMPT === '1';
exports.ran = name => require('fs').appendFileSync('ran.log', `${process.env.JR_ATTEMPT} ${name}\n`);

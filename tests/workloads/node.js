// Usage: node node.js SECONDS CASE...  Each case runs for that much CPU time.
'use strict';
const fs = require('node:fs');
const vm = require('node:vm');
const { Worker, isMainThread, workerData } = require('node:worker_threads');

function mix(value) {
  return (Math.imul(value, 31) % 1000003) ^ (value >>> 3); // line: mix
}

// It varies, or under an emulator that counts instructions a round could keep step with the samples.
let turns;

function work(value) {
  for (let i = 0, count = turns; i < count; i++) value = mix(value + i); // line: work
  return value;
}

function heavy(value) {
  value += 1;
  value = work(work(work(value))); // line: heavy
  return value + 1;
}

const shapes = {};
shapes.light = function (value) {
  return work(value) + 1; // line: light
};

class Größe {
  constructor(text) {
    this.sorted = JSON.parse(text).sort((a, b) => mix(a) - mix(b));
  }
}

// Makes functions whose names, file and lines say which they are, runs them until they are compiled, and drops them.
function generate(family, number) {
  const id = `${family}${number}`;
  const source = `(function () {
    function inner_${id}(value) { for (let i = 0; i < 300; i++) value = (value * 31 + i) % 1000003; return value; }
    return function outer_${id}(value) { for (let i = 0; i < 1000; i++) value = inner_${id}(value); return value; };
  })()`;
  vm.runInThisContext('\r\n'.repeat(number) + source, { filename: `/made/${id}.js` })(number);
}

const numbers = JSON.stringify(Array.from({ length: 2000 }, (_, i) => i));
let made = 0;
const cases = {
  callers() {
    turns = 10000 + Math.floor(20000 * Math.random());
    shapes.light(heavy(1));
  },
  native() {
    new Größe(numbers);
    for (let i = 0; i < 200; i++) fs.statSync('/');
    /(a|b)*c/.test('ab'.repeat(150));
  },
  churn() {
    generate(workerData?.family ?? 'm', made++);
    if (made % 8 === 0) globalThis.gc();
  },
};

function spin(name, seconds) {
  const used = (usage = process.cpuUsage()) => (usage.user + usage.system) / 1e6;
  for (const end = used() + Number(seconds); used() < end; ) cases[name]();
}

if (isMainThread) {
  const [seconds, ...names] = process.argv.slice(2);
  for (const name of names) {
    if (name === 'workers') for (const family of 'ab') new Worker(__filename, { workerData: { family, seconds } });
    else spin(name, seconds);
  }
} else {
  spin('churn', workerData.seconds);
}

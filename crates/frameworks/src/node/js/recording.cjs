// What the hooks for Vitest, Jest and Playwright share.
const { randomUUID } = require("node:crypto");
const { readFileSync, writeFileSync } = require("node:fs");
const path = require("node:path");

const folder = path.dirname(__dirname);
const plan = JSON.parse(readFileSync(path.join(folder, "plan.json"), "utf8"));
const muted = plan.muted && new RegExp(plan.muted);

exports.plan = plan;

exports.isMuted = (file, name) => Boolean(muted) && muted.test(`${file}::${name}`);

// Gives the tests the environment that they would have had without flakelab.
exports.hideFrom = (variables) => {
  const without = (list = "") => list.split(":").filter((entry) => !entry.startsWith(folder));
  const own = `--require ${JSON.stringify(path.join(__dirname, "startup.cjs"))}`;
  const rest = {
    FLAKELAB_RECORDING: "",
    PATH: without(variables.PATH).join(":"),
    PYTHONPATH: without(variables.PYTHONPATH).join(":"),
    NODE_OPTIONS: (variables.NODE_OPTIONS ?? "").replace(own, "").trim(),
  };
  for (const [name, value] of Object.entries(rest)) {
    if (value) variables[name] = value;
    else delete variables[name];
  }
};

// Passes --retries on under the runner's own name for it, unless the command has that flag.
exports.addRetries = (flag) => {
  if (plan.retries === 0 || process.argv.some((word) => word.startsWith(flag))) return;
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, `${flag}=${plan.retries}`);
};

// Marks a call as begun, and returns the function that takes its report.
exports.beginCall = () => {
  const file = path.join(folder, "calls", randomUUID());
  writeFileSync(file, "");
  const wellFormed = (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
  return (report) => writeFileSync(file, JSON.stringify({ report }, wellFormed));
};

// The runner's own frames would crowd out the project's.
const LIBRARY_FRAME = /\n\s+at .*(\/node_modules\/|node:internal|<anonymous>\)).*/g;

exports.attempt = (status, millis = 0, message = "") => ({
  status,
  millis: Math.max(0, Math.round(millis)),
  message: status === "fail" ? String(message).replace(LIBRARY_FRAME, "").slice(0, 8000) : "",
});

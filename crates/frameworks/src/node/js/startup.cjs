// Every Node process of the command loads this first. It adds a hook if the process is a test runner.
const { realpathSync } = require("node:fs");
const Module = require("node:module");
const path = require("node:path");

function mainScript() {
  try {
    return realpathSync(require.resolve(process.argv[1]));
  } catch (_) {
    return process.argv[1] || "";
  }
}

// The shim has left the PATH, but the scripts that npm runs need it.
function restoreShim() {
  const shim = path.join(__dirname, "../shims/node");
  const entries = (process.env.PATH || "").split(":");
  const isActive = entries.some((entry) => entry.startsWith(path.dirname(shim)));
  if (isActive && !entries.includes(shim)) process.env.PATH = [shim, ...entries].join(":");
}

function addHook() {
  const script = mainScript();
  if (/\/vitest\/(vitest\.mjs|dist\/cli\.js)$/.test(script)) {
    const runMain = Module.runMain;
    const prepare = () => require("./vitest.cjs").prepare(script);
    Module.runMain = (...words) => prepare().then(() => runMain(...words));
  } else if (/\/(playwright|@playwright\/[^/]+)\/cli\.js$/.test(script)) {
    require("./playwright.cjs").prepare();
  } else {
    // Many programs start Jest, and it runs test files in workers too. All of them load this one module.
    const load = Module._load;
    Module._load = function (request, ...rest) {
      const loaded = load.call(this, request, ...rest);
      return /\/jest-circus\/(build\/)?runner\.js$/.test(request) ? require("./jest.cjs").wrap(loaded) : loaded;
    };
  }
}

restoreShim();
addHook();

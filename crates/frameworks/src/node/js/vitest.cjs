// Adds a reporter to Vitest, and a setup file that mutes inside its workers.
const { readdirSync } = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { addRetries, attempt, beginCall, hideFrom, plan } = require("./recording.cjs");

const setupFile = path.join(__dirname, "vitest-setup.mjs");

// Vitest does not export its main class, but has kept it in this chunk since version 3 at least.
async function mainClass(script) {
  const manifest = createRequire(script).resolve("vitest/package.json");
  if (Number.parseInt(require(manifest).version, 10) < 3) return null;
  const chunks = path.join(manifest, "../dist/chunks");
  const chunk = readdirSync(chunks).find((name) => /^cli-api\..*js$/.test(name));
  const exported = chunk ? Object.values(await import(pathToFileURL(path.join(chunks, chunk)))) : [];
  return exported.find((value) => value?.name === "Vitest");
}

exports.prepare = async (script) => {
  const Vitest = await mainClass(script);
  if (!Vitest) return;
  const start = Vitest.prototype.start;
  // By then the configuration is read, so the project's own reporters and setup files stay.
  Vitest.prototype.start = function (...filters) {
    Vitest.prototype.start = start;
    hideFrom(process.env);
    this.reporters.push(new Reporter());
    if (plan.muted) this.projects.forEach(addSetupFile);
    return start.apply(this, filters);
  };
  addRetries("--retry");
};

function addSetupFile(project) {
  project.config.setupFiles.unshift(setupFile);
  project.provide("flakelabMuted", plan.muted);
  for (const server of [project.vite, project.browser?.vite]) server?.config.server.fs.allow.push(__dirname);
}

class Reporter {
  endCall = beginCall();

  onTestRunEnd(modules, unhandledErrors) {
    const errors = unhandledErrors.map((error) => `unhandled: ${error.message}`);
    const cases = [];
    for (const module of modules) {
      for (const suite of [module, ...module.children.allSuites()]) {
        errors.push(...suite.errors().map((error) => `${module.moduleId}: ${error.message}`));
      }
      for (const test of module.children.allTests()) {
        if (test.result().state === "pending") continue;
        cases.push({
          place: { file: module.moduleId },
          name: test.fullName,
          environment: module.project.name,
          attempts: attempts(test),
          is_muted: Boolean(test.meta().flakelabMuted),
        });
      }
    }
    // In watch mode, later runs are of other code.
    this.endCall?.({ cases, errors });
    this.endCall = null;
  }
}

function attempts(test) {
  const {
    state,
    errors = [],
    retryCount = 0,
  } = test.meta().flakelabMuted ?? { ...test.diagnostic(), ...test.result() };
  if (state === "skipped") return [attempt("skip")];
  // Before version 5, Vitest retries a test that fails as it should.
  const count = test.options.fails ? 1 : retryCount + 1;
  const millis = (test.diagnostic()?.duration ?? 0) / (retryCount + 1);
  return Array.from({ length: count }, (_, nth) => {
    const error = errors[nth] ?? errors.at(-1);
    return attempt(nth === count - 1 && state === "passed" ? "pass" : "fail", millis, error?.stack ?? error?.message);
  });
}

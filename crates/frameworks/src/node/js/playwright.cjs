// A reporter beside Playwright's configured ones. It makes a muted failure the outcome that was expected.
const path = require("node:path");
const { addRetries, attempt, beginCall, hideFrom, isMuted } = require("./recording.cjs");

module.exports = class Reporter {
  static prepare() {
    if (process.argv[2] !== "test" || process.env.PW_TEST_REPORTER) return;
    process.env.PW_TEST_REPORTER = __filename;
    addRetries("--retries");
  }

  endCall = beginCall();
  errors = [];
  attempts = new Map();
  muted = new Set();

  constructor() {
    hideFrom(process.env);
    delete process.env.PW_TEST_REPORTER;
  }

  printsToStdio() {
    return false;
  }

  onBegin(config, root) {
    Object.assign(this, { config, root });
  }

  onError(error) {
    this.errors.push(error.message ?? String(error.value));
  }

  onTestEnd(test, result) {
    const hasRun = result.status !== "skipped" && result.status !== "interrupted";
    const status = !hasRun ? "skip" : result.status === test.expectedStatus ? "pass" : "fail";
    const message = result.error?.message ?? "expected to fail, but passed";
    this.attempts.set(test, [...(this.attempts.get(test) ?? []), attempt(status, result.duration, message)]);
    const { file, name } = this.identify(test);
    if (status === "fail" && test.results.length > test.retries && haveHooksPassed(result) && isMuted(file, name)) {
      this.muted.add(test);
      test.expectedStatus = result.status;
    }
  }

  onEnd({ status }) {
    const tests = this.root?.allTests() ?? [];
    this.endCall({ cases: this.cases(tests), errors: this.errors });
    // A failure in a serial group keeps the tests after it from running, whether it is muted or not.
    const leftOut = tests.find((test) => test.expectedStatus !== "skipped" && test.outcome() === "skipped");
    if (status !== "passed" || this.muted.size === 0 || !leftOut) return;
    process.stderr.write(`flakelab: a muted failure kept this test from running: ${this.identify(leftOut).name}\n`);
    return { status: "failed" };
  }

  identify(test) {
    const [, project, file, ...titles] = test.titlePath();
    const name = [...titles.slice(0, -1).filter(Boolean), test.title.trim()].join(" › ");
    return { project, file: path.resolve(this.config.rootDir, file), name };
  }

  // --repeat-each makes several tests of one.
  cases(tests) {
    const cases = new Map();
    for (const test of tests.filter((test) => this.attempts.has(test))) {
      const { project, file, name } = this.identify(test);
      const key = JSON.stringify([project, file, name]);
      if (!cases.has(key)) cases.set(key, { place: { file }, name, environment: project, attempts: [] });
      const found = cases.get(key);
      found.attempts.push(...this.attempts.get(test));
      found.every_attempt_counts ||= found.attempts.at(-1).status === "fail";
      found.is_muted ||= this.muted.has(test);
    }
    return [...cases.values()];
  }
};

// A worker that dies never gets to the hooks after the test.
function haveHooksPassed({ steps }) {
  const hooks = steps.filter((step) => step.category === "hook");
  return hooks.some((step) => step.title === "After Hooks") && !hooks.some(hasError);
}

function hasError(step) {
  return (
    Boolean(step.error) || step.steps.some((inner) => ["hook", "fixture"].includes(inner.category) && hasError(inner))
  );
}

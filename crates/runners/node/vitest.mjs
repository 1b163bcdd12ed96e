// Records a Vitest run for `flakelab run`, and everything other than a failed test that could have failed it.
import { realpathSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const output = process.env.FLAKELAB_RECORD_TO;

export default class Recorder {
  async onInit(vitest) {
    const { enabled, thresholds, reportOnFailure } = vitest.config.coverage;
    this.skipsThresholds = enabled && thresholds && !reportOnFailure;
    if (process.env.FLAKELAB_OWN_REPORTERS) await addConfiguredReporters(vitest);
  }

  onTestRunEnd(modules, unhandledErrors, reason) {
    const errors = unhandledErrors.map((error) => `unhandled: ${error.message}`);
    if (reason === "interrupted") errors.push("Vitest stopped before all tests had run");
    if (reason === "failed" && this.skipsThresholds) {
      errors.push("coverage thresholds were not checked after the failure; set coverage.reportOnFailure");
    }
    const cases = [];
    for (const module of modules) {
      for (const suite of [module, ...module.children.allSuites()]) {
        errors.push(...suite.errors().map((error) => `${module.moduleId}: ${error.message}`));
      }
      for (const test of module.children.allTests()) {
        if (test.result().state === "pending") errors.push(`${test.fullName} did not run`);
        else cases.push({ place: { file: module.moduleId }, name: test.fullName, attempts: attempts(test) });
      }
    }
    // A coverage threshold fails the run later, with the very status that a failed test has given it by now.
    const status = process.exitCode;
    if (status === 1) process.exitCode = 0;
    process.on("exit", (code) => {
      if (status === 1 && code !== 0) errors.push("something other than a test failed the run, as a coverage threshold does");
      process.exitCode = code || status;
      writeFileSync(output, JSON.stringify({ format: "vitest", cases, errors }, (_, value) => value?.toWellFormed?.() ?? value));
    });
  }
}

function attempts(test) {
  const { state, errors = [] } = test.result();
  if (state === "skipped") return [{ status: "skip", millis: 0 }];
  const { retryCount = 0, duration = 0 } = test.diagnostic() ?? {};
  const millis = Math.round(duration / (retryCount + 1));
  return Array.from({ length: retryCount + 1 }, (_, nth) => {
    const error = errors[nth] ?? errors.at(-1);
    if (nth === retryCount && state === "passed") return { status: "pass", millis };
    return { status: "fail", millis, message: String(error?.stack ?? error?.message ?? "").slice(0, 4000) };
  });
}

// Naming a reporter on the command line turns the configured ones off, so they are put back.
async function addConfiguredReporters(vitest) {
  const require = createRequire(realpathSync(process.argv[1]));
  const load = (name) => import(pathToFileURL(require.resolve(name)));
  const builtIn = (await load("vitest/node")).ReportersMap ?? (await load("vitest/reporters")).ReportersMap;
  const configured = [vitest.vite.config.test?.reporters ?? []].flat();
  const usual = process.env.GITHUB_ACTIONS === "true" ? ["default", "github-actions"] : ["default"];
  for (const entry of configured.length ? configured : usual) {
    const [name, options = {}] = [entry].flat();
    const Reporter =
      typeof name !== "string" ? null : (builtIn[name] ?? (await vitest.import(name === "html" ? "@vitest/ui/reporter" : name)).default);
    const reporter = Reporter ? new Reporter(options) : name;
    await reporter.onInit?.(vitest);
    vitest.reporters.unshift(reporter);
  }
}

// Turns the failure of a muted test's body into a skip, before Vitest counts it. An error in a hook stands.
import { afterEach, beforeEach, inject } from "vitest";

const muted = new RegExp(inject("flakelabMuted"));
const errorsAfterBody = new WeakMap();
const names = new WeakMap();

// A second test of one name is known as `name#2`.
function nameOf(test) {
  const seen = new Map();
  const visit = (suite, prefix) => {
    for (const task of suite.tasks) {
      const name = prefix + task.name;
      if (task.tasks) {
        visit(task, `${name} > `);
        continue;
      }
      seen.set(name, (seen.get(name) ?? 0) + 1);
      names.set(task, seen.get(name) > 1 ? `${name}#${seen.get(name)}` : name);
    }
  };
  if (!names.has(test)) visit(test.file, "");
  return names.get(test);
}

function mute(test) {
  const { result, retry } = test;
  const isLast = Boolean(retry?.condition) || result.retryCount >= (retry?.count ?? retry ?? 0);
  const haveHooksPassed = !Object.values(result.hooks ?? {}).includes("run");
  if (result.state !== "fail" || test.fails || !isLast || !haveHooksPassed) return;
  if (result.errors?.length !== errorsAfterBody.get(test)) return;
  const errors = result.errors.map(({ message, stack }) => ({ message, stack }));
  test.meta.flakelabMuted = { state: "failed", errors, retryCount: result.retryCount };
  test.mode = "skip";
  Object.assign(result, { state: "skip", errors: undefined, note: "failed, and muted by the quarantine" });
}

beforeEach(({ task, onTestFinished }) => {
  // The first of these to be added is the last to run.
  if (muted.test(`${task.file.filepath}::${nameOf(task)}`)) onTestFinished(() => mute(task));
});

afterEach(({ task }) => {
  errorsAfterBody.set(task, task.result.errors?.length);
});

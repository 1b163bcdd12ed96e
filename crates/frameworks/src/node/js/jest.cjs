// Wraps the function with which Jest runs one test file. A muted test's failure becomes a skip in its result.
const { attempt, beginCall, hideFrom, isMuted, plan } = require("./recording.cjs");

const RETRY_TIMES = Symbol.for("RETRY_TIMES");
const MATCHERS = Symbol.for("$$jest-matchers-object");

exports.wrap = (loaded) => {
  const runFile = loaded.default ?? loaded;
  return (...given) => {
    const [globalConfig, config, environment, , file] = given;
    // In watch mode, later runs are of other code.
    if (globalConfig.watch || globalConfig.watchAll) return runFile(...given);
    const endCall = beginCall();
    [process.env, environment.global.process.env].forEach(hideFrom);
    if (plan.retries) environment.global[RETRY_TIMES] ??= plan.retries;
    const observer = new Observer(environment);
    // With `await`, this function would show in each test's stack trace.
    return runFile(...given).then(
      (result) => {
        const errors = result.testExecError ? [`${file}: ${result.testExecError.stack}`] : [];
        endCall({ cases: settle(result, observer, file, config.displayName?.name), errors });
        return result;
      },
      (error) => {
        endCall({ errors: [`${file}: ${error?.message}`] });
        throw error;
      },
    );
  };
};

// Follows each test's attempts, and whether anything but its body has failed it.
class Observer {
  histories = new Map();
  byName = new Map();

  constructor(environment) {
    this.countMismatches = () => environment.global[MATCHERS]?.state.snapshotState?.unmatched ?? 0;
    const own = environment.handleTestEvent?.bind(environment);
    environment.handleTestEvent = (event, state) => {
      this.hear(event, state);
      return own?.(event, state);
    };
  }

  hear({ name, test }, state) {
    if (name === "run_start") this.list(state.rootDescribeBlock, []);
    const history = this.histories.get(test ?? state.currentlyRunningTest);
    if (!history) return;
    if (name === "test_start") history.isBodyAlone = test.errors.length === 0;
    if (name === "hook_failure" || name === "error") history.isBodyAlone = false;
    if (name === "test_fn_start") history.mismatchesBefore = this.countMismatches();
    if (name === "test_done") {
      history.mismatches = this.countMismatches() - history.mismatchesBefore;
      const error = [test.errors[0]].flat().find(Boolean);
      history.attempts.push(attempt(test.errors.length ? "fail" : "pass", test.duration ?? 0, error?.stack ?? error));
    }
  }

  list(block, titles) {
    for (const child of block.children) {
      if (child.children) {
        this.list(child, [...titles, child.name]);
        continue;
      }
      const name = nameOf([...titles, child.name]);
      this.histories.set(child, { attempts: [], isBodyAlone: false });
      if (!this.byName.has(name)) this.byName.set(name, []);
      this.byName.get(name).push(this.histories.get(child));
    }
  }
}

function nameOf(titles) {
  const shown = titles.filter((title, place) => title || place === titles.length - 1);
  return shown.map((title) => title.trim()).join(" > ");
}

function settle(result, observer, file, environment) {
  const seen = new Map();
  return result.testResults.map((test) => {
    const title = nameOf([...test.ancestorTitles, test.title]);
    const nth = (seen.get(title) ?? 0) + 1;
    seen.set(title, nth);
    const name = nth > 1 ? `${title}#${nth}` : title;
    const { attempts = [], isBodyAlone = false, mismatches = 0 } = observer.byName.get(title)?.[nth - 1] ?? {};
    const status = { passed: "pass", failed: "fail" }[test.status] ?? "skip";
    const last = attempt(status, test.duration ?? 0, test.failureMessages.join("\n"));
    const mutes = status === "fail" && isBodyAlone && isMuted(file, name);
    if (mutes) {
      test.status = "pending";
      result.numFailingTests -= 1;
      result.numPendingTests += 1;
      // A snapshot that does not match fails the run by itself.
      result.snapshot.unmatched = Math.max(0, result.snapshot.unmatched - mismatches);
    }
    return { place: { file }, name, environment, attempts: [...attempts.slice(0, -1), last], is_muted: mutes };
  });
}

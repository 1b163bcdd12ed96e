// Records a Playwright run for `flakelab run`, in the shape of Playwright's own JSON report. It is added beside the
// configured reporters, which the built-in one cannot be.
const { writeFileSync } = require("node:fs");

const output = process.env.FLAKELAB_RECORD_TO;

const describe = (suite) => ({
  title: suite.title,
  suites: suite.suites.map(describe),
  specs: suite.tests.map((test) => ({
    title: test.title,
    tests: [
      {
        expectedStatus: test.expectedStatus,
        projectName: suite.project().name,
        results: test.results.map(({ status, duration, error }) => ({ status, duration, error: error && { message: error.message ?? "" } })),
      },
    ],
  })),
});

module.exports = class Recorder {
  errors = [];

  printsToStdio() {
    return false;
  }

  onBegin(config, root) {
    Object.assign(this, { config, root });
  }

  onError(error) {
    this.errors.push(error.message ?? String(error.value));
  }

  onEnd({ status }) {
    if (status === "timedout" || status === "interrupted") this.errors.push(`the run ended as ${status}`);
    if (this.config?.failOnFlakyTests && this.root.allTests().some((test) => test.outcome() === "flaky")) {
      this.errors.push("failOnFlakyTests is set");
    }
    const suites = (this.root?.suites ?? []).flatMap((project) => project.suites.map(describe));
    const report = { suites, errors: this.errors.map((message) => ({ message })) };
    writeFileSync(output, JSON.stringify(report, (_, value) => value?.toWellFormed?.() ?? value));
  }
};

// Looks at the history that tests/cli/serve/browser.rs has recorded.
// Arguments: the path of Chromium, the server's address, and a token if it needs one.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");
const pages = require("./pages.cjs");
const quarantine = require("./quarantine.cjs");

const [executablePath, baseURL, token] = process.argv.slice(2);

(async () => {
  const browser = await chromium.launch({ executablePath });
  const context = await browser.newContext({ baseURL, ignoreHTTPSErrors: true });
  context.setDefaultTimeout(20_000);
  context.on("request", (request) => assert(request.url().startsWith(baseURL), request.url()));
  context.on("console", (message) => assert.doesNotMatch(message.text(), /Content Security Policy/));
  const page = await context.newPage();
  if (token) await signIn(page);
  await pages(page);
  await quarantine(page);
  await browser.close();
})();

async function signIn(page) {
  assert.equal((await page.goto("/sign-in?next=//example.com")).status(), 200);
  assert.equal(await page.locator("form").getAttribute("action"), "/sign-in?next=%2F");
  await page.goto("/runs?branch=main");
  for (const secret of ["flk_mistyped", token]) {
    await page.getByLabel("Token").fill(secret);
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  }
  assert.equal(page.url(), `${baseURL}/runs?branch=main`);
  assert((await page.context().cookies()).every((cookie) => cookie.secure && cookie.httpOnly));
}

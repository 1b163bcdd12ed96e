// Goes from the overview to a flaky test and quarantines it, by keyboard where a user would type.
// Arguments: the path of Chromium, the server's address, and a token if it needs one.
const { chromium } = require("playwright-core");

const [executablePath, url, token] = process.argv.slice(2);

(async () => {
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 390, height: 800 } });
  page.on("request", (request) => request.url().startsWith(url) || fail(`the page loaded ${request.url()}`));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && fail(message.text()));
  const fitsTheScreen = async () =>
    (await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)) ||
    fail(`${page.url()} is too wide`);

  await page.goto(url);
  if (token) {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  }
  await page.getByLabel("Search").fill("checkout");
  await page.keyboard.press("Enter");
  await page.waitForURL(/q=checkout/);
  await fitsTheScreen();
  await page.getByRole("link", { name: "test_checkout" }).press("Enter");
  await page.getByLabel("Reason").fill("slow payment mock");
  await fitsTheScreen();
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Release" }).waitFor();
  await page.getByRole("link", { name: "Quarantine" }).click();
  await page.getByRole("cell", { name: "slow payment mock" }).waitFor();
  await browser.close();
})();

function fail(reason) {
  console.error(reason);
  process.exit(1);
}

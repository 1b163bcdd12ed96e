const assert = require("node:assert/strict");

module.exports = async (page) => {
  const text = async (selector) => (await page.locator(selector).allInnerTexts()).join(" ").replace(/\s+/g, " ");
  const follow = (link) => Promise.all([page.waitForEvent("load"), link.click()]);
  const test = (name) => `/test?test=${name}`;

  for (const width of [390, 1100]) {
    await page.setViewportSize({ width, height: 800 });
    for (const path of ["/", "/runs", "/runs/31", "/quarantine", test("test_mixed"), test("test_the_failure")]) {
      await page.goto(path);
      assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${path} is too wide`);
    }
    await page.goto(test("test_mixed"));
    await page
      .locator(".timeline svg")
      .first()
      .evaluate((row) => {
        row.setAttribute("width", 3000);
        row.closest(".scroll").scrollLeft = 3000;
      });
    assert.match(await text(".row-name"), /3.13-linux .*3.13-mac$/);
    for (const name of await page.locator(".row-name").all()) {
      const box = await name.boundingBox();
      assert(box.x >= 0 && box.x + box.width <= width);
    }
  }
  assert.match(await text(".tiles"), /^m10 first bad commit 25% of its runs were flaky 5.4 s lost .* 24 runs$/);

  await page.goto("/");
  assert.match(await text("#failing"), /test_always/);
  assert.equal(await page.locator("svg.bars g").count(), 16, "each day, with or without runs");
  await follow(page.locator("#flaky").getByRole("link", { name: "Next" }));
  assert.match(await text("#flaky"), /Page 2 of 3/);

  await page.goto("/");
  await page.getByLabel("Branch").selectOption({ index: 1 });
  await follow(page.getByRole("button", { name: "Apply" }));
  assert.match(await text(".tiles"), / 1 runs? of 121 tests/);
  await follow(page.getByRole("link", { name: "test_0 " }));
  assert.match(await page.getByLabel("Branch").inputValue(), /^feature/);
  await page.goBack();
  await page.goBack();
  assert.match(await text(".tiles"), / 31 runs/);
  assert.equal(await page.getByLabel("Branch").inputValue(), "");

  await page.goto(test("test_always"));
  assert.equal(await text(".title .badge"), "failing");
  await page.goto(test("test_repeated"));
  assert.equal(await page.locator(".timeline g").count(), 6);
  await page.goto(test("test_checkout"));
  assert.match(await text("#messages"), /22× assert 503 == 200 .* 2× assert 401 == 200/);
  await follow(page.locator("#failed-runs").getByRole("link", { name: "Next" }));
  assert.match(await text("#failed-runs"), /Page 2 of 3/);

  await page.goto("/runs/31");
  assert.match(await text("#failures tr:first-child"), /test_the_failure/);
  await follow(page.locator("#failures").getByRole("link", { name: "Next" }));
  assert.equal(await page.locator("#failures tr").count(), 21);
};

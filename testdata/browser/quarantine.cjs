const assert = require("node:assert/strict");

module.exports = async (page) => {
  const text = async (selector) => (await page.locator(selector).allInnerTexts()).join(" ").replace(/\s+/g, " ");
  const loading = (tab, action) => Promise.all([tab.waitForEvent("load"), action]);
  const press = (name, tab = page) => loading(tab, tab.getByRole("button", { name }).click());
  const row = (nth) => page.locator("tbody tr").nth(nth);

  // The second half of a double click comes just after the next page has loaded, so time stands still there.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Animation.enable");
  await devtools.send("Animation.setPlaybackRate", { playbackRate: 0 });
  await page.goto("/quarantine");
  const before = await text("tbody");
  await loading(page, row(0).getByRole("button", { name: "Release" }).click());
  const reachable = await page.locator("main button").evaluateAll((buttons) => {
    return buttons.map((button) => getComputedStyle(button).pointerEvents !== "none");
  });
  assert.match(await text("[role=status]"), /^Released .*test_cases/);
  assert.equal(await page.locator("tbody tr").count(), 3);
  assert.deepEqual(reachable, [false, false, false, false]);
  await devtools.send("Animation.setPlaybackRate", { playbackRate: 1 });
  await press("Undo");
  assert.equal((await text("tbody")).length, before.length);

  // A tab that is out of date repeats a release.
  const stale = await page.context().newPage();
  for (const tab of [page, stale]) await tab.goto("/quarantine");
  for (const tab of [page, stale]) await loading(tab, tab.locator("[value='tests/test_c.py::test_x']").click());
  await page.reload();
  assert.match(await text("tbody"), /api\/tests\/test_c.py/);

  await loading(page, page.getByRole("link", { name: "test_cases test_a.py" }).click());
  assert.match(await text("#tests"), /test_cases\[a\] .*test_cases\[b\]/);
  await page.getByLabel("Last day").fill("2020-01-01");
  assert(!(await page.getByLabel("Last day").evaluate((input) => input.validity.valid)));
  await page.getByLabel("Last day").fill("2999-01-01");
  await press("Save");
  assert.match(await text("main"), /Changed the entry .* until 2999-01-01/);
  await page.goto("/test?test=test_cases[a]");
  assert.equal(await page.getByRole("button", { name: "Release" }).count(), 2);
  await loading(page, page.getByRole("button", { name: "Release" }).first().click());
  assert.match(await text("[role=status]"), /test_cases\[a\]\. The entry for .*test_cases still mutes it/);

  // By keyboard, on a phone. Someone else has the same form open.
  await stale.goto("/test?test=test_checkout");
  await page.setViewportSize({ width: 390, height: 800 });
  await page.goto("/");
  await page.getByLabel("Search").fill("checkout");
  await loading(page, page.keyboard.press("Enter"));
  await page.getByRole("link", { name: "test_checkout" }).press("Enter");
  await page.getByLabel("Reason").fill("slow payment mock");
  await loading(page, page.getByLabel("Reason").press("Enter"));
  assert.match(await text("[role=status]"), /^Quarantined/);
  await stale.getByLabel("Reason").fill("another reason");
  await press("Quarantine", stale);
  assert.match(await stale.locator("h1").innerText(), /someone else .* slow payment mock/);
};

// The pages that list memory, skills, schedules, runs and the audit log.
const assert = require("node:assert/strict");
const { look, button, linkTo, visit, text, signIn, switchLanguage } = require("./helpers.cjs");

/** The configured zone is 14 hours ahead of UTC, and the entries date from noon UTC on 1 March. */
async function resources(page, [adminCode], open) {
  const inChinese = async (locator) => {
    const texts = await locator.allInnerTexts();
    assert.ok(texts.length && texts.every((it) => /\p{Script=Han}/u.test(it)), texts.join());
  };
  const [buttons, receipt] = [page.locator("main button"), page.getByRole("status")];
  await signIn(page);
  await switchLanguage(page, "中文");

  await visit(page, "memory");
  await inChinese(buttons);
  assert.match(await text(page), /#buying · 2026-03-02/);
  await buttons.first().dblclick();
  await receipt.waitFor();
  await inChinese(receipt);
  assert.match(await receipt.innerText(), /1/);

  await visit(page, "schedules");
  await inChinese(buttons);
  assert.match(await text(page), /23:00 Pacific\/Kiritimati · 周一至周五 09:00（UTC 时间） · #buying/);
  await page.locator('[value^="schedules:pause"]').click();
  await receipt.waitFor();
  await inChinese(receipt);

  await visit(page, "skills");
  await inChinese(buttons);
  await page.locator('[value^="skill:offer"]').click();
  await receipt.waitFor();
  await inChinese(receipt);

  const admin = await open();
  await signIn(admin, adminCode);
  await visit(admin, "skills");
  assert.match(await text(admin), /Mei offers the team the skill tally[^]*Count every bolt/);
  await look(admin, "offer");
  await button(admin, "Promote").dblclick();
  await button(admin, "Take back").waitFor();
  assert.equal(await admin.getByRole("status").count(), 0);

  await switchLanguage(page, "English");
  await button(page, "Delete").dblclick();
  await page.getByText("cannot be undone").waitFor();
  await look(page, "delete");
  await linkTo(page, "Cancel").click();
  await button(page, "Delete").click();
  await button(page, "Delete all versions").click();
  await receipt.getByText("Deleted your skill").waitFor();
}

async function emptyOverview(page) {
  await signIn(page);
  await visit(page, "overview");
  assert.equal(await page.locator("figcaption", { hasText: "Success rate" }).locator("b").innerText(), "–");
  await look(page, "empty-overview");
}

/** There are 62 runs. Two have failed, one of them long ago. */
async function runsAndAudit(page) {
  const rows = page.locator("tbody tr");
  const follow = (name) => Promise.all([page.waitForEvent("load"), linkTo(page, name).click()]);
  const filter = () => Promise.all([page.waitForEvent("load"), button(page, "Filter").click()]);
  await signIn(page);
  await visit(page, "runs");
  await look(page, "many-runs");
  await follow("Older");
  assert.equal(await rows.count(), 12);
  await switchLanguage(page, "中文");
  assert.equal(await rows.count(), 12);
  await switchLanguage(page, "English");
  await follow("Newer");
  assert.equal(await rows.count(), 50);
  for (const [words, count] of [["bad request", 2], ["über", 1], ["ÜBER", 1]]) {
    await page.getByRole("searchbox").fill(words);
    await filter();
    assert.equal(await rows.count(), count, words);
  }

  await visit(page, "overview");
  assert.match(await page.locator("figure", { hasText: "Cost" }).innerText(), /–[^]*has no price: [1-9]/);
  await look(page, "unpriced");
  await follow("bad request");
  assert.equal(await rows.count(), 1);
  await look(page, "cause");

  await visit(page, "audit");
  assert.doesNotMatch(await page.locator("tbody").innerText(), /slack:U0/);
  await page.getByLabel("Person").fill("omar");
  await page.locator("[name=act]").selectOption({ label: "Approved" });
  await filter();
  assert.equal(await rows.count(), 1);
  assert.match(await rows.innerText(), /Approved\s+Omar\s+Mei/);
  await visit(page, "audit?person=m");
  await look(page, "audit-names");
  await follow("Omar");
  assert.equal(await page.getByLabel("Person").inputValue(), "slack:U0OMAR");
  for (const address of ["audit?since=2027-13-01", "audit-export?until=2027-13-01", "runs?since=2027-13-01"]) {
    await visit(page, address);
    assert.match(await page.getByRole("alert").innerText(), /“2027-13-01” is not a date/);
    assert.equal(await rows.count(), 0);
  }
}

module.exports = { resources, emptyOverview, runsAndAudit };

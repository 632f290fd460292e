// Approval requests, questions and their forms.
const assert = require("node:assert/strict");
const { folder, look, button, linkTo, visit, composer, text, signIn, say, switchLanguage } = require("./helpers.cjs");

/** Approves one of several requests with a slow double-click, whatever is under the pointer by then. */
async function doubleClick(page, [where, scripts]) {
  await signIn(page);
  await visit(page, where);
  const cards = page.locator("form.card");
  const count = await cards.count();
  const card = cards.nth(where === "chat" ? count - 1 : 0);
  const title = await card.getByRole("heading").innerText();
  const { x, y, width, height } = await card.getByRole("button", { name: "Approve", exact: true }).boundingBox();
  const shows = async (outcome) => {
    // A card in the chat is rewritten a moment later, which only the script shows by itself.
    const needsReload = where === "chat" && scripts === "without-scripts";
    for (let tries = 0; needsReload && tries < 100 && !(await outcome.count()); tries++) await page.reload();
    await outcome.waitFor({ timeout: 20_000 });
  };

  const answered = page.waitForResponse(where === "chat" && scripts === "with-scripts" ? "**/press" : new RegExp(`/${where}`));
  await page.mouse.click(x + width / 2, y + height / 2);
  await answered;
  await page.waitForTimeout(250);
  await page.mouse.click(x + width / 2, y + height / 2);
  console.error("it was clicked twice");

  await shows(card.getByText("Approved by"));
  assert.equal(await cards.count(), count);
  assert.equal(await card.getByRole("heading").innerText(), title);
  if (folder) await page.screenshot({ path: `${folder}/double-click-${where}-${scripts}.png` });
  // The other cards take clicks again.
  await page.getByRole("button", { name: "Reject", exact: true }).first().click();
  await page.waitForLoadState();
  await shows(page.getByText("Rejected by"));
}

/** An approver watches requests arrive, and rejects one with a reason. */
async function approver(page) {
  await signIn(page);
  const count = page.locator("nav .count");
  const other = await page.context().newPage();
  await visit(other, "memory");
  await visit(page, "approvals");
  await page.getByText("Nothing waits for you").waitFor();
  assert.ok(await count.isHidden());
  console.error("nothing waits");

  await count.getByText("2").waitFor();
  await other.locator("nav .count").getByText("2").waitFor();
  const [bolts, nuts] = ["bolts", "nuts"].map((item) => page.locator("#requests .card", { hasText: item }));
  assert.match(await bolts.locator(".caption").innerText(), /^In #buying · \d{4}-\d\d-\d\d \d\d:\d\d Asia\/Shanghai$/);
  // The approver cannot read the private channel that the second comes from.
  assert.match(await nuts.locator(".caption").innerText(), /^In another room · /);
  assert.ok(await page.getByText("Nothing waits for you").isHidden());
  await look(page, "two-requests");

  await linkTo(bolts, "Reject with a reason").click();
  await page.getByLabel("Reason").fill("We have enough in stock");
  assert.match(await text(page), /bolts/);
  await look(page, "reason");
  await button(page, "Reject").dblclick();
  await bolts.getByText("Rejected by").waitFor();
  assert.equal(await page.getByRole("status").count(), 0);
  await count.getByText("1").waitFor();
  console.error("one is rejected");

  await nuts.getByText("Approved by").waitFor();
  await page.getByText("Nothing waits for you").waitFor();
  await count.waitFor({ state: "hidden" });
}

/** The asker of a request that somebody else decides edits it, and then answers two questions. */
async function forms(page) {
  await signIn(page);
  await say(page, "order bolts");
  await button(page, "Edit").waitFor();
  assert.equal(await button(page, "Approve").count(), 0);

  await composer(page).fill("half a thought");
  await button(page, "Edit").click();
  await page.waitForURL(/\/form\?/);
  assert.match(await page.locator("#subject").innerText(), /Mei[^]*bolts/);
  const field = page.locator(".fields textarea").first();
  await field.fill("washers");
  await switchLanguage(page, "中文");
  assert.equal(await field.inputValue(), "washers");
  await page.emulateMedia({ colorScheme: "dark" });
  await look(page, "dark-form");
  await page.emulateMedia({ colorScheme: "light" });
  await switchLanguage(page, "English");
  await page.locator(".fields button").click();
  await page.locator(".post", { hasText: "washers" }).getByRole("button").first().waitFor();
  assert.equal(await composer(page).inputValue(), "half a thought");
  // The form's request is settled, so Back leads to the chat.
  await page.goBack();
  await composer(page).waitFor();
  await page.locator(".post", { hasText: "washers" }).getByRole("button", { name: "Reject" }).click();
  await page.getByText("Done.").waitFor();

  await say(page, "ask for details", "Where should it go?");
  await page.locator(".post", { hasText: "Where should it go?" }).locator("button.primary").click();
  await page.locator("#subject").getByText("Where should it go?").waitFor();
  await linkTo(page, "Cancel").click();
  await composer(page).waitFor();
  await page.goBack();
  await page.getByLabel("City").fill("Ningbo");
  await page.getByLabel("Street").fill("Harbour Road");
  await look(page, "question");
  await page.locator(".fields button").dblclick();
  await page.getByText("It goes to Ningbo.").waitFor();

  await say(page, "ask for a size", "Which size?");
  const question = page.locator(".post", { hasText: "Which size?" });
  await button(question, "M8").dblclick();
  await button(question, "M6").waitFor({ state: "detached" });
  assert.match(await question.innerText(), /M8[^]*Mei|Mei[^]*M8/);
  assert.equal(await page.locator(".post.notice").count(), 0);
}

/** The asker reads a batch's details, and approves two of its five calls with a double-click. */
async function batch(page) {
  await signIn(page);
  await say(page, "delete the stale orders");
  await button(page, "Details").click();
  await page.getByText("shop__order_delete").first().waitFor();
  await visit(page, "approvals");
  await page.locator("nav .count").getByText("1").waitFor();
  await look(page, "batch");

  await button(page, "Choose").click();
  for (const id of [102, 105]) await page.getByLabel(`ID: ${id}`).check();
  await look(page, "choose");
  await button(page, "Approve").dblclick();
  await page.getByText("1, 3, 4 · Rejected by").waitFor();
  await visit(page, "chat");
  await page.getByText("Two are gone.").waitFor();
}

module.exports = { batch, doubleClick, approver, forms };

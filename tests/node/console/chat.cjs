// The chat: tabs, attachments, Stop, conversations and sources.
const assert = require("node:assert/strict");
const { SIZES, folder, look, button, linkTo, visit, composer, text, signIn, say, switchLanguage, isInSight } = require("./helpers.cjs");

async function tabsAndFiles(page) {
  await signIn(page);
  const tabs = [];
  for (let count = 0; count < 7; count++) {
    tabs.push(await page.context().newPage());
    await visit(tabs.at(-1), "chat");
  }
  await page.bringToFront();
  await say(page, "see https://typed.example/a", "It is at");
  await tabs[6].getByText("It is at").waitFor();
  await Promise.all(tabs.map((tab) => tab.close()));
  // The typed address is a link in the question and in the answer. The one that the model made up is only text.
  const [typed, madeUp] = ["https://typed.example/a", "https://shop.example/bolts?size=6"];
  for (const nth of [0, 1]) assert.equal(await linkTo(page, typed).nth(nth).getAttribute("href"), typed);
  await page.locator("code").getByText(madeUp).waitFor();
  assert.equal(await linkTo(page, madeUp).count(), 0);

  const attach = (name, content) =>
    page.getByLabel("Attach files").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(content) });
  const refused = (words) => page.getByRole("alert").getByText(words).waitFor();
  for (const name of ["first", "second", "third"]) await attach(`${name}.txt`, `the ${name} file`);
  await button(page, "Remove second.txt").click();
  await attach("huge.txt", Buffer.alloc((20 << 20) + 1, "a"));
  await refused("huge.txt was not attached");
  await attach("blank.txt", "");
  await refused("blank.txt is empty");
  assert.deepEqual(await page.locator("#chosen span").allInnerTexts(), ["first.txt", "third.txt"]);

  let hold;
  const held = new Promise((resolve) => (hold = resolve));
  await page.route("**/chat", hold, { times: 1 });
  await composer(page).fill("read these");
  await button(page, "Send").dblclick();
  await page.getByRole("progressbar").waitFor();
  await look(page, "attachments");
  await (await held).continue();
  await page.getByText("Done.").waitFor();
  assert.ok(await page.getByRole("progressbar").isHidden());
  assert.deepEqual(await page.locator(".own .file").allInnerTexts(), ["first.txt", "third.txt"]);
  assert.equal(await page.locator("#chosen li").count(), 0);
}

async function stopping(page) {
  await signIn(page);
  await say(page, "write slowly");
  await page.locator(".draft").getByText("The first half").waitFor();
  await look(page, "streaming");
  await button(page, "Stop").dblclick();
  await page.locator(".post.notice").waitFor();
  await page.reload();
  assert.match(await page.locator(".answer:not(.draft)").innerText(), /^The first half/);
  assert.equal(await page.locator(".post.notice").count(), 1);
  await linkTo(page, "Timeline").click();
  const workingTime = page.locator(".figures dd").first();
  assert.match(await workingTime.innerText(), /^(\d{3} ms|[1-9][\d.]* s)$/);

  await visit(page, "chat");
  await say(page, "delegate");
  const card = page.locator(".card", { hasText: "count slowly" });
  await card.getByText("running").waitFor();
  assert.doesNotMatch(await card.innerText(), /\b0 s/);
  await visit(page, "runs");
  await linkTo(page, "delegate").click();
  assert.match(await page.locator("li.subagent .number").innerText(), /^[1-9].*…$/);
  await page.locator("li.subagent a").click();
  await page.getByRole("heading", { name: "count slowly" }).waitFor();
  assert.match(await workingTime.innerText(), /^[1-9]/);
  await visit(page, "chat");
  await button(card, "Cancel").click();
  await card.getByText(/cancelled · [1-9]\d* s/).waitFor();
  await page.getByText("Done.").waitFor();

  await say(page, "write a lot", "Line 60");
  await button(card, "View").click();
  await isInSight(page.locator(".post.notice", { hasText: "count slowly" }));
}

async function conversations(page) {
  const list = page.getByRole("navigation", { name: "Conversations" });
  await signIn(page);
  await page.getByText("written before the upgrade").waitFor();
  await say(page, "the first topic", "Done.");
  await composer(page).fill("unsent");

  await linkTo(page, "New conversation").dblclick();
  await linkTo(list, "Untitled").waitFor();
  assert.equal(await page.locator(".post").count(), 0);
  assert.equal(await composer(page).inputValue(), "");
  await say(page, "order bolts");
  await linkTo(list, "order bolts").waitFor();
  await button(page, "Approve").click();
  await page.getByText("Done.").waitFor();
  await say(page, "!pending");
  await page.locator(".post.notice").waitFor();
  assert.deepEqual(await list.getByRole("link").allInnerTexts(), ["Main conversation", "order bolts"]);
  await look(page, "conversations");

  await page.setViewportSize(SIZES.narrow);
  await button(page, "Conversations").click();
  if (folder) await page.screenshot({ path: `${folder}/conversation-list-narrow.png` });
  await linkTo(list, "Main conversation").click();
  await page.getByText("the first topic").waitFor();
  await page.waitForLoadState();
  assert.equal(await page.locator(".post").count(), 3);
  assert.equal(await composer(page).inputValue(), "unsent");
  await say(page, "back again");
  await page.getByText("Done.").nth(1).waitFor();
}

async function sources(page, [otherCode], open) {
  await signIn(page);
  await say(page, "how much leave?", "You get 25 days");
  await look(page, "sources");
  await linkTo(page, "handbook.md").click();
  assert.match(await page.locator("#passage").innerText(), /25 days of vacation/);
  assert.doesNotMatch(await page.locator("#passage").innerText(), /Laptops/);
  assert.match(await text(page), /Laptops are replaced/);
  await look(page, "source");

  const omar = await open();
  await signIn(omar, otherCode);
  assert.equal((await omar.goto(page.url())).status(), 404);
  assert.doesNotMatch(await omar.content(), /vacation|handbook/);
  await switchLanguage(page, "中文");
  await page.emulateMedia({ colorScheme: "dark" });
  await look(page, "dark-source");
}
sources.statuses = [404];

module.exports = { tabsAndFiles, stopping, conversations, sources };

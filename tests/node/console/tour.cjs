// A day's work in the console, and then every page in light and dark, in English and Chinese.
const assert = require("node:assert/strict");
const { link, look } = require("./helpers.cjs");

const PAGES = ["chat", "approvals", "runs", "memory", "skills", "schedules", "watches", "rooms", "accounts", "overview", "policy", "servers", "audit"];

async function tour(page) {
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  const open = (name) => page.getByRole("navigation").getByRole("link", { name, exact: true }).click();

  await page.goto(link.href);
  await look(page, "sign-in");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.waitForURL(/\/chat/);
  await look(page, "empty-chat");
  const file = { name: "drawing.txt", mimeType: "text/plain", buffer: Buffer.from("M6 x 20 mm, zinc plated") };
  await page.getByLabel("Attach files").setInputFiles(file);
  await page.keyboard.type("Find the cheapest M6 bolts and order 500");
  await page.keyboard.press("Enter");

  await button("Approve").waitFor();
  await page.getByText("Get a quote for M6 bolts in Ningbo").waitFor();
  await page.getByText("Order from the cheapest").waitFor();
  await look(page, "approval");
  await button("Edit").click();
  await page.waitForURL(/\/form\?/);
  await look(page, "form");
  await page.getByRole("link", { name: "Cancel", exact: true }).click();
  await page.waitForURL(/\/chat/);
  await button("Approve").press("Enter");
  await page.locator(".draft").getByText("500 M6 bolts").waitFor();
  console.error("the draft shows");
  await page.getByRole("cell", { name: "Shenzhen" }).waitFor();
  await button("Good").click();
  await page.getByRole("button", { name: "Good", pressed: true }).waitFor();
  assert.equal(await button("Approve").count(), 0);
  assert.equal(await page.getByText("which was the cheapest").count(), 1);

  await page.getByRole("link", { name: "Timeline" }).click();
  await page.waitForURL("**/run?id=*");
  const timeline = page.url();
  assert.equal(await page.locator("li.subagent").count(), 3);
  assert.match(await page.locator("li.wait").innerText(), /shop__order_create\s+Approved · Mei/);
  await page.locator("li.tool", { hasText: "shop__order_create" }).locator("summary").click();
  await page.getByText("is receipt 4").waitFor();
  await page.locator(".crumbs").scrollIntoViewIfNeeded();
  await look(page, "run");

  await open("Memory");
  const memory = page.locator(".card", { hasText: "prefers quotes in euros" });
  await button("Forget", memory).click();
  await page.getByRole("status").waitFor();
  assert.equal(await memory.count(), 0);
  await look(page, "forgotten");
  console.error("the memory is forgotten");

  for (const name of PAGES) {
    await page.goto(new URL(name, link).href);
    await look(page, name);
  }
  await button("中文").click();
  await page.getByRole("button", { name: "English" }).waitFor();
  await page.emulateMedia({ colorScheme: "dark" });
  for (const name of [...PAGES, timeline]) {
    await page.goto(new URL(name, link).href);
    assert.match(await page.title(), /^\p{Script=Han}/u);
    assert.doesNotMatch(await page.content(), /console\.[a-z]+\./, "a text has no translation");
    await look(page, `dark-${PAGES.includes(name) ? name : "run"}`);
  }
}

module.exports = { tour };

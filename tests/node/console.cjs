// Plays the person of tests/suite/console/browser.rs.
// usage: node console.cjs SIGN_IN_LINK [double-click PAGE with-scripts|without-scripts]
const assert = require("node:assert/strict");
const { chromium } = require(process.env.TEAMHAND_TEST_PLAYWRIGHT);

const link = new URL(process.argv[2]);
const [scene, where, scripts] = process.argv.slice(3);
const folder = process.env.TEAMHAND_SCREENSHOTS;
const SIZES = { wide: { width: 1280, height: 860 }, narrow: { width: 375, height: 760 } };
const PAGES = ["chat", "approvals", "runs", "memory", "skills", "schedules", "watches", "rooms", "accounts", "overview", "policy", "servers", "audit"];

/** No page may need scrolling sideways. */
async function look(page, name) {
  for (const size of ["narrow", "wide"]) {
    await page.setViewportSize(SIZES[size]);
    const overflow = await page.evaluate(() =>
      Math.max(...[...document.querySelectorAll("html, main, #scroller")].map((it) => it.scrollWidth - it.clientWidth)),
    );
    if (folder) await page.screenshot({ path: `${folder}/${name}-${size}.png` });
    assert.equal(overflow, 0, `${name} is too wide when ${size}`);
  }
}

async function play(page) {
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  const open = (name) => page.getByRole("navigation").getByRole("link", { name, exact: true }).click();

  await page.goto(link.href);
  await look(page, "sign-in");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.waitForURL("**/chat");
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
  await page.waitForURL("**/press");
  await look(page, "form");
  await page.getByRole("link", { name: "Cancel" }).click();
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
  assert.match(await page.locator("li.wait").innerText(), /shop__order_create\s+approve · Mei/);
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
    if (folder) await look(page, `dark-${PAGES.includes(name) ? name : "run"}`);
  }
}

/** Approves one of several requests with a slow double-click, whatever is under the pointer by then. */
async function doubleClick(page) {
  await page.goto(link.href);
  await page.getByRole("button").first().click();
  await page.waitForURL("**/chat");
  await page.goto(new URL(where, link).href);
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

  const answered = page.waitForResponse(where === "chat" && scripts === "with-scripts" ? "**/press" : `**/${where}`);
  await page.mouse.click(x + width / 2, y + height / 2);
  await answered;
  await page.waitForTimeout(250);
  await page.mouse.click(x + width / 2, y + height / 2);
  console.error("it was clicked twice");

  await shows(cards.filter({ hasText: title }).getByText("Approved by"));
  assert.equal(await cards.count(), count);
  assert.equal(await card.getByRole("heading").innerText(), title);
  if (folder) await page.screenshot({ path: `${folder}/double-click-${where}-${scripts}.png` });
  // The other cards take clicks again.
  await page.getByRole("button", { name: "Reject", exact: true }).first().click();
  await page.waitForLoadState();
  await shows(page.getByText("Rejected by"));
}

(async () => {
  const browser = await chromium.launch({
    executablePath: process.env.TEAMHAND_TEST_CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  try {
    const page = await browser.newPage({ viewport: SIZES.wide, javaScriptEnabled: scripts !== "without-scripts" });
    page.setDefaultTimeout(80_000);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).origin !== link.origin && faults.push(request.url()));
    await (scene === "double-click" ? doubleClick : play)(page);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
})();

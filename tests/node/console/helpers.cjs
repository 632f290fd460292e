// What the console's scenes share.
const assert = require("node:assert/strict");

const link = new URL(process.argv[2]);
const folder = process.env.TEAMHAND_SCREENSHOTS;
const SIZES = {
  narrow: { width: 375, height: 760 },
  tablet: { width: 1024, height: 768 },
  laptop: { width: 1160, height: 768 },
  wide: { width: 1280, height: 860 },
};

/** No page may need scrolling sideways. */
async function look(page, name) {
  for (const [size, viewport] of Object.entries(SIZES)) {
    await page.setViewportSize(viewport);
    const overflow = await page.evaluate(() =>
      Math.max(...[...document.querySelectorAll("html, main, #scroller")].map((it) => it.scrollWidth - it.clientWidth)),
    );
    if (folder && size !== "laptop") await page.screenshot({ path: `${folder}/${name}-${size}.png` });
    assert.equal(overflow, 0, `${name} is too wide when ${size}`);
  }
}

const button = (within, name) => within.getByRole("button", { name, exact: true });
const linkTo = (within, name) => within.getByRole("link", { name, exact: true });
const visit = (page, address) => page.goto(new URL(address, link).href);
const composer = (page) => page.locator("#composer textarea");
const text = (page) => page.locator("main").innerText();

async function signIn(page, code = link.searchParams.get("code")) {
  await visit(page, `sign-in?code=${code}`);
  await page.locator("button.primary").click();
  await page.waitForURL(/\/chat/);
}

/** Sends a message, and waits for the text `answer` if one is given. */
async function say(page, message, answer) {
  await page.waitForLoadState();
  await composer(page).fill(message);
  await composer(page).press("Enter");
  await page.waitForFunction(() => !document.querySelector("#composer textarea").value);
  if (answer) await page.locator(".post:not(.own, .draft)", { hasText: answer }).first().waitFor();
}

async function switchLanguage(page, to) {
  await button(page, to).click();
  await button(page, to === "English" ? "中文" : "English").waitFor();
  await page.waitForLoadState();
}

/** Waits until an element is within the part of the page that shows. */
async function isInSight(locator) {
  await locator.evaluate((element) => new Promise((resolve) => {
    new IntersectionObserver(([entry]) => entry.isIntersecting && resolve()).observe(element);
  }));
}

module.exports = { SIZES, link, folder, look, button, linkTo, visit, composer, text, signIn, say, switchLanguage, isInSight };

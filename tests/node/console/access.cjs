// Signing in and out, error pages, and the navigation on a phone.
const assert = require("node:assert/strict");
const { SIZES, link, folder, look, button, linkTo, visit, composer, signIn, say, switchLanguage } = require("./helpers.cjs");

/** The first click reaches the server, and its response never comes. */
async function slowSignIn(_, __, open) {
  const page = await open({ locale: "zh-CN", colorScheme: "dark" });
  await page.goto(link.href);
  await button(page, "登录").waitFor();
  await look(page, "dark-sign-in");
  await switchLanguage(page, "English");

  let resolve;
  const isUsedUp = new Promise((settle) => (resolve = settle));
  await page.route("**/sign-in", (route) => {
    const headers = { origin: link.origin, "content-type": "application/x-www-form-urlencoded" };
    resolve(fetch(route.request().url(), { method: "POST", headers, body: route.request().postData(), redirect: "manual" }));
  }, { times: 1 });
  const { x, y } = await button(page, "Sign in").boundingBox();
  await page.mouse.click(x + 20, y + 10);
  assert.equal((await isUsedUp).status, 303);
  await page.mouse.click(x + 20, y + 10);
  await composer(page).waitFor();

  const stranger = await open();
  await stranger.goto(link.href);
  await stranger.getByText("This link no longer works").waitFor();
}
slowSignIn.statuses = [401];

async function signedOutElsewhere(page, [otherCode], open) {
  const elsewhere = await open();
  await signIn(page);
  await signIn(elsewhere, otherCode);
  await say(page, "hello", "Done.");
  await composer(page).fill("a long and careful message");
  await composer(elsewhere).fill("typed on a shared computer");
  await button(elsewhere, "Sign out").click();
  await elsewhere.getByText("You are signed out").waitFor();
  assert.equal(await elsewhere.evaluate(() => localStorage.length), 0);

  await page.getByText("You are signed out").waitFor();
  assert.equal(await page.getByText("Done.").count(), 0);
  await look(page, "signed-out");
  console.error("it is signed out");
  await signIn(page, await nextCode());
  assert.equal(await composer(page).inputValue(), "a long and careful message");
}
signedOutElsewhere.statuses = [401];

/** Waits for the test to write a sign-in code to the file `code`. */
function nextCode() {
  const fs = require("node:fs");
  return new Promise((resolve) => {
    const read = () => {
      const code = fs.existsSync("code") && fs.readFileSync("code", "utf8");
      if (!code) return;
      watcher.close();
      resolve(code);
    };
    const watcher = fs.watch(".", read);
    read();
  });
}

async function errorsAndPhone(page) {
  await signIn(page);
  const errors = { "run?id=none": 404, "no-such-page": 404, overview: 403, "runs?skip=many": 400, press: 405, "chat?c=../x": 404 };
  for (const [address, status] of Object.entries(errors)) {
    assert.equal((await visit(page, address)).status(), status, address);
    await look(page, `error-${status}`);
    await linkTo(page, "Back to the chat").click();
    await composer(page).waitFor();
  }

  await page.setViewportSize(SIZES.narrow);
  assert.ok((await page.locator("header").boundingBox()).height < SIZES.narrow.height / 10);
  await button(page, "Menu").click();
  const name = page.getByText("Mei-Ling Featherstonehaugh-Cholmondeley");
  await name.waitFor();
  assert.ok(await name.evaluate((it) => it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right <= innerWidth));
  if (folder) await page.screenshot({ path: `${folder}/menu-narrow.png` });
  await linkTo(page, "Runs").click();
  await page.getByRole("heading", { name: "Runs" }).waitFor();
}
errorsAndPhone.statuses = [400, 403, 404, 405];

/** Mei was here before Slack went down, and Omar was not. */
async function platformDown(page, [cookie]) {
  assert.equal((await page.goto(link.href)).status(), 503);
  await linkTo(page, "Try again").waitFor();
  await look(page, "unavailable");

  const [name, value] = cookie.split("=");
  await page.context().addCookies([{ name, value, url: link.origin }]);
  await visit(page, "chat");
  await say(page, "order bolts");
  await button(page, "Approve").waitFor();
  await visit(page, "approvals");
  await button(page, "Approve").click();
  await page.getByText("Approved by").waitFor();
  await visit(page, "chat");
  await page.getByText("Done.").waitFor();
}
platformDown.statuses = [503];

module.exports = { slowSignIn, signedOutElsewhere, errorsAndPhone, platformDown };

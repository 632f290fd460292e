// Plays the person of tests/suite/console/browser. The scenes are in the folder `console`.
// usage: node console.cjs SIGN_IN_LINK SCENE [ARGUMENT...]
const assert = require("node:assert/strict");
const { chromium } = require(process.env.TEAMHAND_TEST_PLAYWRIGHT);
const { SIZES, link } = require("./console/helpers.cjs");

const [scene, ...rest] = process.argv.slice(3);
const scenes = Object.assign({}, ...["tour", "access", "chat", "requests", "lists"].map((file) => require(`./console/${file}.cjs`)));

(async () => {
  const browser = await chromium.launch({
    executablePath: process.env.TEAMHAND_TEST_CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const faults = [];
  /** The error statuses that the scene brings about on purpose. */
  const expected = scenes[scene].statuses ?? [];
  /** Opens a page in a browser profile of its own. */
  async function open(options) {
    const context = await browser.newContext({ viewport: SIZES.wide, javaScriptEnabled: !rest.includes("without-scripts"), ...options });
    context.setDefaultTimeout(45_000);
    context.on("weberror", (error) => faults.push(error.error().message));
    context.on("console", (message) => {
      const isExpected = expected.some((status) => message.text().includes(`status of ${status}`));
      if (message.type() === "error" && !isExpected) faults.push(message.text());
    });
    context.on("request", (request) => new URL(request.url()).origin !== link.origin && faults.push(request.url()));
    return context.newPage();
  }
  try {
    await scenes[scene](await open(), rest, open);
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
})();

// Keeps every page up to date, and guards its forms. The pages work without it too.

const { news, owner } = document.body.dataset;
const main = document.querySelector("main");
const list = document.querySelector("[data-parts]");
/** The pauses between two requests for news, in milliseconds. */
const PAUSE = { busy: 300, live: 1500, other: 5000, hidden: 20000 };
const DOUBLE_CLICK_MS = 1000;
const DRAFT_PREFIX = "teamhand-draft/";

let seen = document.body.dataset.seen;
let timer, guardTimer;
let isAsking = false, isBusy = Boolean(document.querySelector("#working:not([hidden])")), eagerUntil = 0;

/** Runs `use` on the browser's storage, which may be full or switched off. */
function stored(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

/** Unsent text. It outlasts a sign-in that has ended, but not Sign out or another person's sign-in. */
export const drafts = {
  key: (name) => `${DRAFT_PREFIX}${owner}/${name}`,
  get: (name) => stored(() => localStorage.getItem(drafts.key(name))) ?? "",
  set: (name, text) => stored(() => text ? localStorage.setItem(drafts.key(name), text) : localStorage.removeItem(drafts.key(name))),
  clear: (isKept = () => false) => stored(() => {
    for (const key of Object.keys(localStorage)) if (key.startsWith(DRAFT_PREFIX) && !isKept(key)) localStorage.removeItem(key);
  }),
};

/** Has cards ignore the pointer for a moment, since another may have moved under it. */
export function guardCards() {
  main.classList.add("guarded");
  clearTimeout(guardTimer);
  guardTimer = setTimeout(() => main.classList.remove("guarded"), DOUBLE_CLICK_MS);
}

function show({ parts, waiting }) {
  for (const { id, html } of parts) {
    const old = document.getElementById(id);
    const hadFocus = old?.contains(document.activeElement);
    if (old?.matches(".card")) guardCards();
    if (old) old.outerHTML = html;
    else list.insertAdjacentHTML("beforeend", html);
    if (hadFocus) (document.querySelector("#composer textarea") ?? main).focus({ preventScroll: true });
    if (!old) document.getElementById(id)?.dispatchEvent(new Event("added", { bubbles: true }));
  }
  if (waiting === null) return;
  for (const count of document.querySelectorAll(".count")) {
    count.textContent = waiting;
    count.hidden = waiting === 0;
  }
}

async function ask() {
  if (isAsking) return;
  isAsking = true;
  clearTimeout(timer);
  try {
    const options = { headers: { "x-in-place": "1" }, signal: AbortSignal.timeout(30000) };
    const response = await fetch(`${news}&seen=${seen}`, options);
    // The sign-in or the access has ended, as the page will say.
    if ([401, 403].includes(response.status)) return location.reload();
    if (response.status === 200) {
      const told = await response.json();
      show(told);
      [seen, isBusy, eagerUntil] = [told.seen, told.busy, Date.now() + 2000];
    }
  } catch {
    // The server cannot be reached now, and is asked again after the pause.
  }
  isAsking = false;
  askLater();
}

function askLater() {
  const isEager = isBusy || Date.now() < eagerUntil;
  timer = setTimeout(ask, PAUSE[document.hidden ? "hidden" : !list ? "other" : isEager ? "busy" : "live"]);
}

/** Asks for news now, and often for the next seconds. */
export function expectNews() {
  eagerUntil = Date.now() + 3000;
  ask();
}

/** Keeps what was typed into a form while the page is loaded in the other language. */
function keepInputAcrossLanguages() {
  const fields = [...document.querySelectorAll(":is(.fields, .filters) :is(textarea, select, input:not([type=hidden]))")];
  const key = `teamhand-input/${location.pathname}${location.search}`;
  const kept = stored(() => JSON.parse(sessionStorage.getItem(key)));
  stored(() => sessionStorage.removeItem(key));
  if (kept?.length === fields.length) fields.forEach((field, nth) => (field.value = kept[nth]));
  document.getElementById("language").addEventListener("submit", () => {
    if (fields.length) stored(() => sessionStorage.setItem(key, JSON.stringify(fields.map((field) => field.value))));
  });
}

// The second click of a double-click would replace the first one's receipt with a refusal.
let submittedAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.timeStamp - submittedAt < DOUBLE_CLICK_MS) event.preventDefault();
  else submittedAt = event.timeStamp;
});

document.getElementById("sign-out").addEventListener("submit", () => drafts.clear());
document.addEventListener("visibilitychange", () => document.hidden || ask());
drafts.clear((key) => key.startsWith(drafts.key("")));
keepInputAcrossLanguages();
askLater();

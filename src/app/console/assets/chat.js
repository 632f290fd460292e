// Keeps the chat up to date, and sends without leaving the page. Everything works without it too.
"use strict";

const [posts, busy, composer, trouble, chosen] =
  ["posts", "busy", "composer", "trouble", "chosen"].map((id) => document.getElementById(id));
const { text, file, nonce } = composer.elements;
// What each post was last drawn from, so that an unchanged one keeps its focus and selection.
const drawn = new Map();
let news, unpress;

function listen() {
  news?.close();
  news = new EventSource("news");
  news.onmessage = (event) => {
    const told = JSON.parse(event.data);
    busy.hidden = !told.busy;
    for (const { key, html } of told.posts) {
      if (drawn.get(key) === html) continue;
      drawn.set(key, html);
      const old = document.getElementById(`post-${key}`);
      if (!old) {
        posts.insertAdjacentHTML("beforeend", html);
        continue;
      }
      const hadFocus = old.contains(document.activeElement);
      old.outerHTML = html;
      if (hadFocus) text.focus({ preventScroll: true });
    }
  };
  // A browser gives up on a stream that a proxy or a sign-out has refused.
  news.onerror = () => news.readyState === EventSource.CLOSED && setTimeout(listen, 5000);
}

async function send(form, body) {
  const response = await fetch(form.action, { method: "POST", body, headers: { "x-in-place": "1" } })
    .catch(() => null);
  if (response?.status === 401) location.reload();
  trouble.hidden = Boolean(response?.ok);
  trouble.textContent = response?.status === 413 ? await response.text() : trouble.dataset.offline;
  if (response?.ok) listen();
  return response;
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (text.readOnly) return;
  text.readOnly = true;
  const response = await send(composer, new FormData(composer));
  text.readOnly = false;
  if (!response?.ok) return;
  composer.reset();
  chosen.value = "";
  nonce.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  document.getElementById("scroller").scrollTop = 0;
  text.focus();
});

text.addEventListener("keydown", (event) => {
  // While Chinese is being composed, Enter picks a word.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  composer.requestSubmit();
});

file.addEventListener("change", () => {
  chosen.value = [...file.files].map((it) => it.name).join(", ");
});

posts.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.dataset.leaves) return;
  event.preventDefault();
  // The style sheet has cards ignore the pointer for a moment.
  posts.classList.add("pressed");
  clearTimeout(unpress);
  unpress = setTimeout(() => posts.classList.remove("pressed"), 1000);
  const response = await send(form, new URLSearchParams(new FormData(form, button)));
  // The button opens a form, which has a page of its own.
  if (response?.status === 200) {
    form.dataset.leaves = "yes";
    form.requestSubmit(button);
  }
});

listen();

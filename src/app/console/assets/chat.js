// Sends messages and presses buttons in the chat without leaving the page.
import { drafts, expectNews, guardCards } from "./console.js";

const [scroller, composer, trouble, chosen, upload] =
  ["scroller", "composer", "trouble", "chosen", "upload"].map((id) => document.getElementById(id));
const { text, file, nonce, c: conversation } = composer.elements;
const settings = composer.dataset;
/** A post that comes this soon after a press is taken for its result. */
const RESULT_MS = 5000;

let files = [];
let pressedAt = -Infinity;

function report(problem) {
  trouble.textContent = problem;
  trouble.hidden = !problem;
}

const naming = (template, { name }) => template.replace("{}", () => name);

function setFiles(all) {
  files = all;
  chosen.replaceChildren(...files.map((it) => {
    const [item, name, remove] = ["li", "span", "button"].map((tag) => document.createElement(tag));
    name.textContent = it.name;
    Object.assign(remove, { type: "button", className: "quiet", textContent: "✕", ariaLabel: naming(settings.remove, it) });
    remove.addEventListener("click", () => {
      if (text.readOnly) return;
      setFiles(files.filter((other) => other !== it));
      text.focus();
    });
    item.append(name, remove);
    return item;
  }));
}

/** Why the file cannot be sent with those that are attached, if it cannot. */
function refusalOf(it) {
  if (it.size === 0) return naming(settings.emptyFile, it);
  const bytes = files.reduce((sum, { size }) => sum + size, it.size);
  const fits = it.size <= settings.maxFileBytes && bytes < settings.maxBytes && files.length < settings.maxFiles;
  return fits ? null : naming(settings.largeFile, it);
}

/** Posts a form, and returns the response if it was accepted. Unlike `fetch`, this can show progress. */
async function post(action, body, onProgress) {
  const request = new XMLHttpRequest();
  request.open("POST", action);
  request.setRequestHeader("x-in-place", "1");
  if (onProgress) request.upload.addEventListener("progress", onProgress);
  await new Promise((resolve) => {
    request.addEventListener("loadend", resolve);
    request.send(body);
  });
  if (request.status === 401) location.reload();
  const isAccepted = [200, 204].includes(request.status);
  report(isAccepted ? "" : [413, 422].includes(request.status) ? request.responseText : settings.offline);
  expectNews();
  return isAccepted ? request : null;
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (text.readOnly || (!text.value.trim() && !files.length)) return;
  const [body, sent] = [new FormData(composer), files];
  for (const it of sent) body.append("file", it);
  text.readOnly = true;
  report("");
  upload.hidden = !sent.length;
  upload.value = 0;
  const isSent = await post("chat", body, ({ loaded, total }) => (upload.value = total ? loaded / total : 0));
  text.readOnly = false;
  upload.hidden = true;
  if (!isSent) return;
  text.value = "";
  drafts.set(conversation.value, "");
  setFiles(files.filter((it) => !sent.includes(it)));
  nonce.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  scroller.scrollTop = 0;
  text.focus();
});

text.addEventListener("input", () => drafts.set(conversation.value, text.value));

text.addEventListener("keydown", (event) => {
  // While Chinese is being composed, Enter picks a word.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  composer.requestSubmit();
});

file.addEventListener("change", () => {
  const refusals = [];
  for (const it of file.files) {
    const refusal = refusalOf(it);
    if (refusal) refusals.push(refusal);
    else setFiles([...files, it]);
  }
  file.value = "";
  report(refusals.join("\n"));
  text.focus();
});

scroller.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  event.preventDefault();
  guardCards();
  if (!form.matches(".rating")) pressedAt = performance.now();
  const response = await post("press", new URLSearchParams(new FormData(form, button)));
  // The button opens a form, which has a page of its own.
  if (response?.status === 200) location.assign(JSON.parse(response.responseText).next);
});

// The result of a press is added at the end, which may be far from its card.
scroller.addEventListener("added", ({ target }) => {
  if (performance.now() - pressedAt > RESULT_MS) return;
  pressedAt = -Infinity;
  guardCards();
  target.scrollIntoView({ block: target.offsetHeight > scroller.clientHeight ? "start" : "nearest" });
});

// Without a conversation in the address, a reload would show whichever has the latest post.
const address = `chat?c=${conversation.value}`;
history.replaceState(null, "", address + location.hash);
document.querySelector("#language [name=back]").value = address;
text.value ||= drafts.get(conversation.value);

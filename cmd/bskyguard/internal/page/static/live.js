// Keeps a screen current, submits its forms in place, and counts the characters of an
// edit. The page works without it.
//
// It fetches the screen again and copies over what changed: the contents of each
// [data-live] element, and any new children of a [data-list], by their IDs.
"use strict";

const pollEvery = 2000;
const app = document.body.dataset;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// What the server last sent for each element. The element itself changes as it is used.
const served = new WeakMap();
const remember = (root) => all("[data-live]", root).forEach((el) => served.set(el, el.innerHTML));
remember(document);

// update reports whether el is current afterwards.
function update(el, fresh) {
  if (served.get(el) === fresh.innerHTML) return true;
  if (el.querySelector("details[open]")) return false;
  served.set(el, fresh.innerHTML);
  el.replaceChildren(...fresh.childNodes);
  return true;
}

// steadily calls change, and keeps what is on the screen where it was. No card or banner
// gets shorter, and the screen scrolls by as much as what is above the finger grew. A
// button that moves all the same takes no tap for a moment, like one that is new.
function steadily(change) {
  const boxes = all(".draft, .whole, .outcome, .steady").map((el) => [el, el.getBoundingClientRect()]);
  const buttons = all("main .button").map((el) => [el, el.getBoundingClientRect().top]);
  const visibleFrom = document.querySelector(".top").offsetHeight;
  const [anchor, was] = boxes.find(([el, box]) => !el.matches(".steady") && box.bottom > visibleFrom) ?? [];
  for (const [el, box] of boxes) if (!el.matches(".released")) el.style.minHeight = `${box.height}px`;
  change();
  const moved = anchor ? anchor.getBoundingClientRect().bottom - was.bottom : 0;
  if (moved >= 1) {
    document.body.style.minHeight = `${scrollY + moved + innerHeight}px`;
    scrollBy(0, moved);
  }
  for (const [el, top] of buttons) {
    if (Math.abs(el.getBoundingClientRect().top - top) < 2) continue;
    el.style.animation = "none";
    el.getAnimations(); // This applies the line above.
    el.style.animation = "";
  }
}

// Those heights were for one width.
let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) for (const el of all("[style]")) el.style.removeProperty("min-height");
  width = innerWidth;
});

function merge(doc) {
  let current = true;
  for (const el of all("[data-live]")) {
    const fresh = doc.getElementById(el.id);
    if (fresh) current = update(el, fresh) && current;
  }
  if (!doc.getElementById("none")) document.getElementById("none")?.remove();
  for (const list of all("[data-list]")) {
    for (const fresh of [...(doc.getElementById(list.id)?.children ?? [])]) {
      if (!document.getElementById(fresh.id)) remember(list.appendChild(fresh));
    }
  }
  const { waiting, version } = doc.body.dataset;
  if (+waiting > +app.waiting) document.getElementById("announce").textContent = `Something new has arrived. ${waiting} waiting.`;
  document.title = (+waiting ? `(${waiting}) ` : "") + document.title.replace(/^\(\d+\) /, "");
  app.waiting = waiting;
  if (current) app.version = version;
}

// ask returns the server's answer, and its screen if it has one.
async function ask(address, seen, options) {
  const shown = all("[data-batch]").map((el) => el.dataset.batch);
  const answer = await fetch(address, { ...options, headers: { "Bskyguard-Seen": seen, "Bskyguard-Shown": shown.join(" ") } });
  return [answer, new DOMParser().parseFromString(await answer.text(), "text/html")];
}

// leave clears the screen of a visit that has ended. An unfinished edit goes along to the sign-in.
function leave() {
  const text = document.getElementById("text");
  if (text && text.value !== text.defaultValue) return document.getElementById("keep").click();
  document.body.replaceChildren();
  location.reload();
}

let failures = 0;
let submitted = 0; // A poll that began before a form was answered would put back the old state.
async function refresh() {
  const before = submitted;
  try {
    const [answer, doc] = await ask(app.poll, app.version || "none", { signal: AbortSignal.timeout(15000) });
    if (answer.status === 401) return leave();
    if (answer.status === 200 && before === submitted) steadily(() => merge(doc));
    failures = answer.ok ? 0 : failures + 1;
  } catch {
    failures++;
  }
  document.getElementById("offline").hidden = failures < 2; // One failure is usual when a phone wakes.
}

(async () => {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, pollEvery));
    if (!document.hidden) await refresh();
  }
})();
addEventListener("visibilitychange", () => document.hidden || refresh());

function notify(words) {
  const notice = Object.assign(document.createElement("p"), { className: "banner", textContent: words });
  document.getElementById("notice").replaceChildren(...(words ? [notice] : []));
}

function select(checked) {
  for (const box of all(".select input")) box.checked = checked;
}

// submitInPlace leaves the owner where they are, and keeps what they have typed.
async function submitInPlace(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const [answer, doc] = await ask(button?.getAttribute("formaction") ?? form.action, "none", { method: "POST", body });
  if (answer.status === 401) {
    delete form.dataset.stay; // The sign-in says that it was not done.
    form.ariaBusy = null;
    return form.requestSubmit(button);
  }
  if (!answer.ok) return notify(all(".empty :is(h1, p)", doc).map((el) => el.textContent).join(". ") || "That did not work.");
  submitted++;
  for (const sheet of all(".sheet[open]")) sheet.open = false;
  if (form.id === "selection") select(false);
  // The owner who ends a pause expects its banner to go.
  const banners = form.closest(".steady");
  banners?.classList.add("released");
  banners?.style.removeProperty("min-height");
  steadily(() => merge(doc));
  banners?.classList.remove("released");
  notify(doc.getElementById("notice").textContent);
}

// A button shows that it was pressed, and a second tap does not abandon the first.
// The wait has an end, because the owner may stop a request that hangs.
addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), 8000);
  if (!("stay" in form.dataset)) return;
  event.preventDefault();
  try {
    await submitInPlace(form, event.submitter);
  } catch {
    notify("The server did not answer, so that may not have been done. The screen shows how it stands once the server is back.");
  }
  form.ariaBusy = null;
});
addEventListener("pageshow", (event) => {
  for (const form of all("form")) form.ariaBusy = null;
  // Back can restore a screen from memory, as it was. An editor keeps what was typed.
  if (event.persisted && !document.getElementById("text")) location.reload();
});

addEventListener("click", (event) => {
  const link = event.target.closest("[data-select]");
  if (!link) return;
  event.preventDefault();
  select(link.dataset.select === "all");
});

const text = document.getElementById("text");
if (text) {
  const count = () => {
    const counter = document.getElementById("counter");
    const length = [...new Intl.Segmenter().segment(text.value)].length;
    counter.textContent = `${length} of ${text.dataset.limit} characters`;
    counter.classList.toggle("too-long", length > +text.dataset.limit);
  };
  text.addEventListener("input", count);
  count();
}

// Keeps a screen current, and counts the characters of an edit. The page works without it.
//
// It fetches the screen again and copies over what changed: the contents of each
// [data-live] element, and the children of a [data-list], by their IDs.
"use strict";

const pollEvery = 2000;
const app = document.body.dataset;

// What the server last sent for each element. The element itself changes as it is used.
const served = new WeakMap();
for (const el of document.querySelectorAll("[data-live], [data-list] > *")) served.set(el, el.innerHTML);

const inUse = (el) =>
  el.querySelector("details[open]") || (el.contains(document.activeElement) && document.activeElement.matches(":focus-visible"));

// update reports whether el is current afterwards.
function update(el, fresh) {
  if (served.get(el) === fresh.innerHTML) return true;
  if (inUse(el)) return false;
  served.set(el, fresh.innerHTML);
  el.replaceChildren(...fresh.childNodes);
  return true;
}

// A draft that was decided elsewhere keeps its place. If the next one moved up,
// a finger that was on its way could approve the wrong draft.
function retire(el) {
  if (!el.matches(".group")) return el.remove();
  if (el.matches(".retired") || inUse(el)) return;
  el.classList.add("retired");
  for (const part of el.children) part.inert = true;
  el.append(Object.assign(document.createElement("a"), { className: "button", href: "/batch/" + el.id.slice(2), textContent: "Decided elsewhere" }));
}

function merge(doc) {
  let current = true;
  for (const el of document.querySelectorAll("[data-live]")) {
    const fresh = doc.getElementById(el.id);
    if (fresh) current = update(el, fresh) && current;
  }
  for (const list of document.querySelectorAll("[data-list]")) {
    for (const el of [...list.children]) if (!doc.getElementById(el.id)) retire(el);
    for (const fresh of [...doc.getElementById(list.id).children]) {
      const el = document.getElementById(fresh.id);
      if (el) current = update(el, fresh) && current;
      else served.set(list.appendChild(fresh), fresh.innerHTML);
    }
  }
  const { waiting, version } = doc.body.dataset;
  if (+waiting > +app.waiting) document.getElementById("announce").textContent = `A new draft has arrived. ${waiting} waiting.`;
  document.title = (+waiting ? `(${waiting}) ` : "") + document.title.replace(/^\(\d+\) /, "");
  app.waiting = waiting;
  if (current) app.version = version;
}

let failures = 0;
async function refresh() {
  let trouble = "This screen may be out of date: the server is not answering. Still trying.";
  try {
    const answer = await fetch(app.poll, { headers: { "Bskyguard-Seen": app.version || "none" }, signal: AbortSignal.timeout(15000) });
    if (answer.status === 401) trouble = "You have been signed out. Load the page again to sign in.";
    if (answer.status === 200) merge(new DOMParser().parseFromString(await answer.text(), "text/html"));
    failures = answer.ok ? 0 : failures + 1;
  } catch {
    failures++;
  }
  // One failure is usual when a phone wakes.
  const banner = document.getElementById("offline");
  banner.hidden = failures < 2;
  if (banner.textContent !== trouble) banner.textContent = trouble;
}

(async () => {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, pollEvery));
    if (!document.hidden) await refresh();
  }
})();

// A button shows that it was pressed, and a second tap does not abandon the first.
// The wait has an end, because the owner may stop a request that hangs.
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), 8000);
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));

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

  // Pause loads the screen again, which would lose what has been typed.
  addEventListener("submit", async (event) => {
    if (!event.target.closest("#pause, #banners")) return;
    event.preventDefault();
    document.activeElement.blur();
    await fetch(event.target.action, { method: "POST", body: new URLSearchParams(new FormData(event.target)) }).finally(refresh);
  });
}

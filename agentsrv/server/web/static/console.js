// Keeps a page up to date. The server renders everything: this fetches the page again and changes only what differs,
// so that focus, selection and scrolling stay as they are. Without it, every link and form still works.

const ANSWER_MS = 10_000;
const RETRY_MS = 3000;
const SLOW_MS = 400;
const TYPING_MS = 250;
const MOST_LINES = 5000;

const main = document.getElementById("main");
const keptForm = document.querySelector("form[data-keep]") ?? undefined;
const notice = document.getElementById("notice");
const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const formats = {
  clock: new Intl.DateTimeFormat(undefined, clock),
  moment: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" }),
};

let timer, typing, underWay;
let heldBack = false; // a change waits for the user to let go of something
let shown = location.search; // the query of what is on the screen, which lags if the server is away
let lastAnswer = new Date();

function localise(root) {
  for (const time of root.querySelectorAll("time[data-show]")) {
    time.textContent = formats[time.dataset.show].format(new Date(time.dateTime));
    time.title = time.dateTime;
  }
  for (const zone of root.querySelectorAll("[data-zone]")) zone.value ||= formats.clock.resolvedOptions().timeZone;
}

function say(text, kind = "") {
  if (notice.textContent !== text) notice.textContent = text;
  notice.className = kind;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

// With `gently`, what the user is selecting or has focused is left as it is.
function morph(old, fresh, gently) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue === fresh.nodeValue) return;
    if (gently && isSelected(old)) heldBack = true;
    else old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (fresh.hasAttribute("data-follows")) old.append(...fresh.childNodes);
  else morphChildren(old, fresh, gently);
}

function morphChildren(old, fresh, gently) {
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const inside = (node) => [...(node.nodeName === "TBODY" ? node.children : node.childNodes)];
  const spare = Map.groupBy(inside(old), key);
  const wanted = inside(fresh).map((node) => {
    const match = spare.get(key(node))?.shift();
    if (match) morph(match, node, gently);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) {
    // A row that has left its page stays while it is in use. A button that no longer applies must go.
    if (gently && node.nodeName === "TR" && isInUse(node)) heldBack = true;
    else node.remove();
  }
  // Moving a node would take its focus and selection away, so the others move around it.
  const isWanted = new Set(wanted);
  let next = old.firstChild;
  for (const node of wanted) {
    while (next && !isWanted.has(next)) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else if (node.parentNode === old && isInUse(node)) next = node.nextSibling;
    else old.insertBefore(node, next);
    isWanted.delete(node);
  }
}

const logLines = () => document.getElementById("lines");

function show(page, gently) {
  const before = logLines();
  const atEnd = before && before.scrollHeight - before.scrollTop - before.clientHeight < 8 && !isSelected(before);
  const firstLine = before?.querySelector("[id]")?.id;
  heldBack = false;
  const news = page.querySelector("[data-follows]");
  if (news?.firstChild && !atEnd && before.children.length > MOST_LINES) {
    // Lines that are being read cannot be trimmed, so new ones wait.
    news.replaceChildren();
    news.dataset.cursor = before.dataset.cursor;
    heldBack = true;
  }
  localise(page);
  document.title = page.title;
  morph(main, page.getElementById("main"), gently);
  const lines = logLines();
  if (!lines) return;
  if (!gently && (lines.querySelector(".hit") || firstLine !== lines.querySelector("[id]")?.id)) openLog();
  else if (atEnd && !lines.querySelector(".hit")) {
    trim(lines);
    lines.scrollTop = lines.scrollHeight;
  }
}

function openLog() {
  const lines = logLines();
  const hit = lines?.querySelector(".hit");
  if (hit) lines.scrollTop += hit.getBoundingClientRect().y - lines.getBoundingClientRect().y - lines.clientHeight / 2;
  else if (lines) lines.scrollTop = lines.hasAttribute("data-from-top") ? 0 : lines.scrollHeight;
}

function trim(lines) {
  if (lines.children.length <= MOST_LINES) return;
  while (lines.children.length > MOST_LINES / 2 || !lines.firstChild.id) lines.firstChild.remove();
  const gap = Object.assign(document.createElement("li"), { className: "gap" });
  const link = Object.assign(document.createElement("a"), { textContent: "↑ Earlier lines" });
  const address = new URL(location);
  address.searchParams.set("before", lines.firstChild.id.replace("line-", ""));
  link.href = address;
  link.dataset.stay = "";
  gap.append(link);
  lines.prepend(gap);
}

// Fetches the page at the address bar's URL. Resolves to whether it is now shown.
async function refresh({ asked = false } = {}) {
  clearTimeout(timer);
  underWay?.abort();
  const mine = (underWay = new AbortController());
  const address = new URL(location);
  const gently = !asked && shown === address.search;
  if (gently && logLines()) address.searchParams.set("seen", logLines().dataset.cursor);
  const slow = asked && setTimeout(() => say("Loading…", "busy"), SLOW_MS);
  const late = setTimeout(() => mine.abort(), asked ? 6 * ANSWER_MS : ANSWER_MS);
  let trouble = "The server cannot be reached.";
  try {
    const response = await fetch(address, { signal: mine.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (underWay !== mine) return false;
    if (response.ok) {
      show(page, gently);
      [shown, lastAnswer, trouble] = [location.search, new Date(), ""];
    } else if (response.status === 401) trouble = "You are signed out: reload the page to sign in.";
    else trouble = page.getElementById("cause")?.textContent ?? trouble;
  } catch {
    if (underWay !== mine) return false;
  } finally {
    clearTimeout(slow);
    clearTimeout(late);
  }
  say(trouble && `${trouble} This page is as it was at ${formats.clock.format(lastAnswer)}. Trying again…`, "trouble");
  plan(trouble ? RETRY_MS : undefined);
  return !trouble;
}

function plan(milliseconds = (heldBack ? 1 : main.dataset.live) * 1000) {
  if (milliseconds) timer = setTimeout(() => document.hidden || refresh(), milliseconds);
}

function go(address) {
  history.replaceState(null, "", address);
  return refresh({ asked: true });
}

function filter(form) {
  clearTimeout(typing);
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (!query.has("since") && !query.has("until")) query.delete("zone");
  go(location.pathname + (query.size ? `?${query}` : ""));
}

document.addEventListener("click", async (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
  const link = event.target.closest("a[data-stay]");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if ((await go(link.getAttribute("href"))) && link.dataset.stay === "step") {
    document.querySelector("#children h2")?.scrollIntoView({ block: "nearest" });
  }
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  const search = main.querySelector("#log-text") ?? main.querySelector("input[type=search]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  } else if (event.key === "/" && search && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.form === keptForm) sessionStorage.setItem(location.pathname, JSON.stringify([...new FormData(keptForm)]));
  const stay = target.form?.dataset.stay;
  if (stay === undefined) return;
  clearTimeout(typing);
  if (target.type !== "search" || !target.value) filter(target.form);
  else if (stay === "typing") typing = setTimeout(() => filter(target.form), TYPING_MS);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches(".who")) sessionStorage.clear();
  if (form.hasAttribute("data-stay")) {
    event.preventDefault();
    filter(form);
  } else if (event.submitter?.dataset.busy) {
    // A second click would start a second run.
    clearTimeout(timer);
    underWay = null;
    event.submitter.disabled = true;
    event.submitter.textContent = event.submitter.dataset.busy;
  }
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && (main.dataset.live || heldBack || notice.textContent)) refresh();
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

// What was typed into the start form comes back after Back, a reload or signing in again, but not on a new visit.
if (keptForm) {
  const from = document.referrer && new URL(document.referrer).pathname;
  const isReturn = performance.getEntriesByType("navigation")[0].type !== "navigate" || [location.pathname, "/sign-in"].includes(from);
  if (!isReturn) sessionStorage.removeItem(location.pathname);
  for (const [name, value] of JSON.parse(sessionStorage.getItem(location.pathname)) ?? []) {
    const field = [...keptForm.elements].find((each) => each.name === name);
    if (field) field.value = value;
    if (value) field?.closest("details")?.toggleAttribute("open", true);
  }
}

// A large diagram opens at what needs attention.
const canvas = document.getElementById("diagram");
const notable = canvas?.querySelector(".is-failed, .is-running") ?? canvas?.querySelector(".step");
if (notable) {
  const [box, frame] = [notable.getBoundingClientRect(), canvas.getBoundingClientRect()];
  canvas.scrollBy(box.x + box.width / 2 - frame.x - frame.width / 2, box.y + box.height / 2 - frame.y - frame.height / 2);
}
document.getElementById("days")?.scrollBy(1e6, 0); // a wide grid opens at its latest days
localise(document);
openLog();
plan();

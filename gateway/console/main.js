// Signing in, following the address, and refreshing.

const REFRESH_MS = 1000, LOADING_NOTE_MS = 300, LONGEST_REST_MS = 10_000;
const SECTIONS = { "": "Overview", groups: "Groups", topics: "Topics", queues: "Queues", clients: "Clients" };
const SECTION_OF = { group: "groups", topic: "topics", record: "topics" };

// The view that the address names, and what is loaded of it.
let current = null;
let isPressed = false, isSignedIn = true;

function parseAddress(address) {
  const [, page, query] = address.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page: Object.hasOwn(pages, page) ? page : "", view: Object.fromEntries(new URLSearchParams(query)) };
}

function drawFrame() {
  const section = SECTION_OF[current.page] ?? current.page;
  show(byId("pages"), Object.entries(SECTIONS).filter(([page]) => page !== "clients" || broker.summary?.may_monitor)
    .map(([page, title]) => h("a", { href: addressOf(page), "aria-current": page === section && "page" }, title)));
  show(byId("account"), broker.summary && [h("span", { class: "faint" }, broker.summary.user), h("button", { id: "sign-out" }, "Sign out")]);
  document.title = [current.view.name ?? (section && SECTIONS[section]), "Runnel"].filter(Boolean).join(" · ");
}

// Rows must not move under a click, and a selection would go with its text.
function hasSelection() {
  const selection = getSelection();
  return !selection.isCollapsed && byId("view").contains(selection.anchorNode);
}

function draw() {
  const isPaused = Boolean(current.drawn) && !current.drawn.isFinal && hasSelection() && !broker.isSilent;
  byId("paused").hidden = !isPaused;
  if (!current.draw || !broker.summary || current.drawn?.isFinal) return;
  if (current.drawn && (isPressed || isPaused)) return;
  show(byId("view"), current.draw());
  current.drawn = current.draw;
  if (document.activeElement === document.body && current.wantsFocus) byId("view").focus({ preventScroll: true });
  current.wantsFocus = false;
}

async function load() {
  const own = current;
  const start = performance.now();
  if (own.isLoading || own.isRefused || start < own.restsUntil) return;
  own.isLoading = true;
  try {
    own.draw = await pages[own.page](own.view, own.memory);
  } catch (error) {
    // The pulse tells of a broker that has gone or signed this browser out.
    if (!(error instanceof Refusal) || error.status === 401 || error.status > 500) return;
    own.isRefused = error.status === 403;
    own.draw = () => [h("h1", {}, "This cannot be shown"), h("p", { class: "bad" }, error.message)];
  } finally {
    own.isLoading = false;
    // A page that is costly must not keep the broker busy.
    const end = performance.now();
    own.restsUntil = broker.silentAt > start ? 0 : end + Math.min(4 * (end - start), LONGEST_REST_MS);
  }
  if (own === current && isSignedIn) draw();
}

function followAddress() {
  const before = current;
  const own = current = { ...parseAddress(location.hash), memory: {}, wantsFocus: Boolean(before) };
  const keeps = (...names) => before?.page === own.page && names.every(name => before.view[name] === own.view[name]);
  // Another form of the same record needs no download.
  if (own.page === "record" && keeps("name", "partition", "offset")) {
    own.memory = before.memory;
  } else {
    before?.memory.forget?.();
  }
  if (before && !keeps("after")) scrollTo(0, 0);
  if (!isSignedIn) return;
  if (!keeps("name", "offset")) {
    setTimeout(() => own === current && !own.drawn && isSignedIn && show(byId("view"), note("Loading…")), LOADING_NOTE_MS);
  }
  drawFrame();
  load();
}

function showSignIn(why) {
  isSignedIn = false;
  localStorage.removeItem("key_of_console");
  for (const id of ["view", "pages", "account", "trouble"]) byId(id).replaceChildren();
  byId("view").hidden = byId("paused").hidden = true;
  byId("sign-in").hidden = false;
  byId("sign-in-trouble").textContent = why;
}

// The token buys a link, and that a key which can only read.
async function signIn(token) {
  try {
    if (!/^[ -~]*$/.test(token)) throw new Error("that is not a token");
    const response = await fetch("/v1/console-links", { method: "POST", headers: { Authorization: "Bearer " + token } });
    const body = await response.json();
    if (!response.ok) throw new Error(body.error);
    sessionStorage.view_of_console = location.hash;
    location.replace("/console" + new URL(body.link).search);
  } catch (error) {
    byId("sign-in-trouble").textContent = `That did not work: ${error.message}.`;
  }
}

async function refresh() {
  let trouble;
  try {
    trouble = await takePulse();
  } catch {
    return isSignedIn && showSignIn("You are signed out: the broker has restarted, or the token has ended.");
  }
  if (!isSignedIn) return;
  show(byId("trouble"), trouble);
  document.body.classList.toggle("is-stale", broker.isSilent);
  drawFrame();
  draw();
  if (!broker.isSilent && !document.hidden) load();
  setTimeout(refresh, REFRESH_MS);
}

function addressFrom(fields) {
  const { page, view } = parseAddress(fields.dataset.goesTo);
  return addressOf(page, { ...view, ...Object.fromEntries(new FormData(fields)) });
}

addEventListener("hashchange", followAddress);
addEventListener("pointerdown", () => { isPressed = true; });
// The click comes after the button is let go. A menu takes the release for itself.
for (const event of ["pointerup", "pointercancel", "contextmenu", "change", "blur"]) {
  addEventListener(event, () => setTimeout(() => { isPressed = false; }));
}
addEventListener("submit", event => {
  event.preventDefault();
  if (event.target.id === "token-form") return signIn(event.target.token.value.trim());
  location.hash = addressFrom(event.target);
});
addEventListener("input", ({ target }) => {
  if (target.type !== "search" && target.name !== "partition") return;
  history.replaceState(null, "", addressFrom(target.form));
  followAddress();
});
addEventListener("click", ({ target }) => {
  if (target.id !== "sign-out") return;
  fetch("/console/sign-out", { method: "POST", headers: { Authorization: "Bearer " + localStorage.key_of_console } }).catch(() => {});
  showSignIn("");
});

const hasSpentLink = new URLSearchParams(location.search).has("code");
if (location.hash.startsWith("#console.")) {
  localStorage.key_of_console = location.hash.slice(1);
  history.replaceState(null, "", "/console" + (sessionStorage.view_of_console ?? ""));
  sessionStorage.removeItem("view_of_console");
}
if (hasSpentLink) history.replaceState(null, "", "/console" + location.hash);
if (!localStorage.key_of_console) showSignIn(hasSpentLink ? "That link has been used, or is from before the broker's last start." : "");
followAddress();
if (isSignedIn) refresh();

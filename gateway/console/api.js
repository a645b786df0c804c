// Asking the broker, and knowing whether it answers.

const PATIENCE_MS = 3000, CHART_POINTS = 60;
const broker = { summary: null, time: Date.now(), heardAt: null, isSilent: false, rates: [] };

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// The last answer from each address, so that the broker need only say that it has not changed.
const answers = new Map();
const MOST_KEPT_ANSWERS = 20;

// A long array comes in parts, with no rows in those that the last answer had. Returns them by their tags.
function joinParts(body, before) {
  const parts = new Map();
  for (const [name, field] of Object.entries(body)) {
    if (!field?.parts) continue;
    for (const { tag, rows } of field.parts) parts.set(tag, rows ?? before.get(tag));
    body[name] = field.parts.flatMap(({ tag }) => parts.get(tag));
  }
  return parts;
}

async function get(path, parameters = {}, { patience, isKept = true } = {}) {
  const address = path + addressOf("", parameters).slice(2);
  const known = answers.get(address);
  const headers = { Authorization: "Bearer " + localStorage.key_of_console, ...(known && { "If-None-Match": known.tag }) };
  if (isKept) headers["Known-Parts"] = ["none", ...known?.parts.keys() ?? []].join(" ");
  const response = await fetch(address, { headers, signal: patience && AbortSignal.timeout(patience) });
  if (response.status < 500) broker.time = Date.parse(response.headers.get("Date")) || Date.now();
  if (response.status === 304) return known.body;
  // A proxy's errors are not JSON.
  const body = await response.json().catch(() => ({ error: `the answer was ${response.status}` }));
  if (!response.ok || body.error) throw new Refusal(response.status, body.error);
  const parts = joinParts(body, known?.parts);
  answers.delete(address);
  if (isKept && response.headers.has("ETag")) answers.set(address, { tag: response.headers.get("ETag"), body, parts });
  if (answers.size > MOST_KEPT_ANSWERS) answers.delete(answers.keys().next().value);
  return body;
}

const named = (path, name) => path + "/" + encodeURIComponent(name ?? "");

// Returns what is wrong, or "".
async function takePulse() {
  let rate = null;
  try {
    const summary = await get("/console/summary", {}, { patience: PATIENCE_MS }), now = performance.now();
    // The totals fall when a topic is deleted.
    const perSecond = figure => Math.max(0, summary[figure] - broker.summary[figure]) * 1000 / (now - broker.heardAt);
    if (broker.summary && !broker.isSilent) rate = { records: perSecond("committed_records"), bytes: perSecond("committed_bytes") };
    Object.assign(broker, { summary, heardAt: now, isSilent: false });
    if (summary.trouble) return "The broker cannot store: " + summary.trouble;
    if (summary.cold_trouble) return "The cold tier has trouble: " + summary.cold_trouble;
    return summary.rewriting_trouble ? "A topic needs repair: " + summary.rewriting_trouble : "";
  } catch (error) {
    if (error.status === 401) throw error;
    Object.assign(broker, { isSilent: true, silentAt: performance.now() });
    const cause = error.name === "TimeoutError" ? "The broker is not answering: it is frozen or overloaded." :
      error instanceof Refusal ? `The broker cannot serve: ${error.message}.` : "The broker is stopped, or cannot be reached.";
    if (broker.heardAt === null) return cause;
    return `${cause} What you see is from ${new Date(broker.time).toISOString().slice(11, 19)} UTC.`;
  } finally {
    broker.rates = [...broker.rates, rate].slice(-CHART_POINTS);
  }
}

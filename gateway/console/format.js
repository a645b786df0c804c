// Numbers, times and bytes as people read them.

const count = number => Math.round(number).toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const alarming = number => h("span", { class: number > 0 && "bad" }, count(number));
const clockTime = text => text.slice(0, 23).replace("T", " ");

function size(bytes) {
  const step = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes || 1) / 10)));
  return (bytes / 1024 ** step).toFixed(step ? 1 : 0) + " " + ["B", "KiB", "MiB", "GiB", "TiB"][step];
}

function span(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [minutes, hours, days] = [60, 3600, 86400].map(unit => Math.floor(seconds / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

// By the broker's clock, since this one may be wrong.
const age = time => (time ? span(broker.time - time) : "–");

// Null if the field is absent.
function bytesIn(object, name) {
  const encoded = object[name + "_base64"];
  if (encoded === undefined) return object[name] === null ? null : new TextEncoder().encode(object[name]);
  const text = atob(encoded), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; ++index) bytes[index] = text.charCodeAt(index);
  return bytes;
}

// Null if the field is not text that a person could read.
const textIn = (object, name) =>
  (typeof object[name] === "string" && !/[\0-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f]/.test(object[name]) ? object[name] : null);

const hexPairs = bytes => Array.from(bytes, byte => byte.toString(16).padStart(2, "0")).join(" ");

function hexDump(bytes) {
  const lines = [];
  for (let start = 0; start < bytes.length; start += 16) {
    const row = bytes.subarray(start, start + 16);
    const letters = Array.from(row, byte => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${start.toString(16).padStart(8, "0")}  ${hexPairs(row).padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

// Null if it is no JSON object or array. It moves only white space, since parsing would round large numbers.
function indentedJson(text) {
  try {
    if (typeof JSON.parse(text) !== "object") return null;
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, 40));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, token => {
    if (token[0] === '"') return token;
    if (token === "{" || token === "[") return ++depth, token + newLine();
    if (token === "}" || token === "]") return --depth, newLine() + token;
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token.replace(/\s/g, "");
  });
}

const mark = (kind, text = kind) => h("span", { class: "mark " + kind }, text);

// The start of a field, which has `total` bytes in all.
function glimpse(object, name, total) {
  const bytes = object && bytesIn(object, name);
  if (!bytes) return mark("absent");
  if (!bytes.length) return mark("empty");
  const text = textIn(object, name), shown = text === null ? bytes.subarray(0, 16) : bytes;
  const whole = total ?? bytes.length;
  if (text?.trim() === "") return [mark("blank", "white space"), " ", h("span", { class: "faint" }, size(whole))];
  return [text === null && [mark("binary"), " "], h("span", { class: "bytes" }, text ?? hexPairs(shown)),
    shown.length < whole && h("span", { class: "faint" }, ` … ${size(whole)}`)];
}

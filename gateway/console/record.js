// One record, whole.

// A browser takes long to lay out more at once.
const FIRST_TEXT_CHARACTERS = 1 << 20, FIRST_HEX_BYTES = 1 << 16;

function fieldView(record, name, view, memory) {
  const bytes = bytesIn(record, name);
  if (!bytes?.length) return h("p", {}, glimpse(record, name), !bytes && name === "value" && " The record is a tombstone.");
  const text = textIn(record, name), json = text && indentedJson(text);
  const forms = [json && "JSON", text && "Text", "Hex"].filter(Boolean);
  const chosen = forms.includes(view[name]) ? view[name] : forms[0];
  const whole = { JSON: json, Text: text, Hex: bytes }[chosen];
  const most = (chosen === "Hex" ? FIRST_HEX_BYTES : FIRST_TEXT_CHARACTERS) * Number(view.length ?? 1);
  memory[name] ??= URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  return [h("div", { class: "bar", "data-key": name },
    forms.map(one => action(one, addressOf("record", { ...view, [name]: one }), one === chosen)),
    h("a", { class: "button", href: memory[name], download: `${record.offset}.${name}` }, "Download"),
    h("span", { class: "faint" }, size(bytes.length), text === null && [" ", mark("binary")])),
  chosen === "Hex" ? h("pre", { class: "hex", tabindex: 0 }, hexDump(bytes.subarray(0, most))) : h("pre", {}, whole.slice(0, most)),
  whole.length > most && h("p", {}, "That is only its start. ", link("Show more", "record", { ...view, length: 4 * Number(view.length ?? 1) }))];
}

pages.record = async (view, memory) => {
  const { name, partition = 0, offset } = view;
  memory.record ??= (await get(named("/v1/topics", name) + "/records", { partition, from: offset, limit: 1 }, { isKept: false })).records[0];
  const { record } = memory;
  if (record?.offset !== Number(offset)) throw new Refusal(404, `partition ${partition} has no record at offset ${offset}`);
  const headerField = field => header => {
    const bytes = bytesIn(header, field);
    return bytes?.length && textIn(header, field) === null ? [mark("binary"), " ", h("span", { class: "bytes" }, hexPairs(bytes))] : glimpse(header, field);
  };
  const draw = () => [h("h1", {}, `Record ${count(record.offset)}`),
    h("p", {}, "In ", link(name, "topic", { name, partition, from: record.offset }), `, partition ${partition}.`),
    figures([["Time (UTC)", record.timestamp.replace("T", " ").replace("Z", "")], ["Id", record.id]]),
    h("h2", {}, "Value"), fieldView(record, "value", view, memory),
    h("h2", {}, "Key"), fieldView(record, "key", view, memory),
    h("h2", {}, "Headers"),
    record.headers.length ? table("Headers", [["Name", "text", headerField("name")], ["Value", "text", headerField("value")]],
      record.headers, () => "") : note("It has none.")];
  memory.forget = () => [memory.key, memory.value].filter(Boolean).forEach(URL.revokeObjectURL);
  return Object.assign(draw, { isFinal: true });
};

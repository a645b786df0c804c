// One topic: its settings, and its records a page at a time.

const RECORDS_PER_PAGE = 25;

// What `find` stands for in a request.
function placeOf({ find, by, from, before }) {
  const text = find?.trim();
  if (!text) return { from, before };
  if (/^\d[\d,]*$/.test(text)) return { from: text.replaceAll(",", "") };
  return by === "event" ? { event_from: text } : { from: text };
}

// `memory` lasts as long as the address does. A live page asks only for what is new, and any other
// only until it is full.
async function loadRecords(topic, partition, view, memory) {
  const ask = place => get(named("/console/topics", topic.name), { partition: partition.index, ...place }, { isKept: false });
  const place = placeOf(view), isLive = Object.values(place).every(value => value === undefined);
  const old = memory.page?.topic_id === topic.id ? memory.page : null;
  if (!old) return (memory.page = await ask(place));
  if (old.end >= partition.end_offset) return old;
  if (!isLive) {
    const mayGrow = place.before === undefined && old.records.length < RECORDS_PER_PAGE && !old.has_newer;
    return (memory.page = mayGrow ? await ask(place) : { ...old, has_newer: true });
  }
  const fresh = await ask({ floor: old.end });
  const joins = fresh.first === old.end, all = joins ? [...fresh.records, ...old.records] : fresh.records;
  const first = all.length > RECORDS_PER_PAGE ? all[RECORDS_PER_PAGE].offset + 1 : joins ? old.first : fresh.first;
  return (memory.page = { ...fresh, first, records: all.slice(0, RECORDS_PER_PAGE) });
}

function retentionOf(topic) {
  const rules = [topic.retain_bytes && size(topic.retain_bytes), topic.retain_ms && span(topic.retain_ms),
    topic.retain_until_acked && "until acked", topic.compact && "latest of each key"];
  return rules.filter(Boolean).join(", ") || "keeps all";
}

const tiersOf = topic => (topic.cold_after_ms || topic.cold_bytes ? [["Local", size(topic.bytes - topic.cold_bytes)],
  ["Cold", size(topic.cold_bytes)], ["Cold after", topic.cold_after_ms ? span(topic.cold_after_ms) : "off"]] : []);

function recordList(page, partition, here, isLive) {
  const records = page.records.filter(record => record.offset >= partition.first_offset);
  const field = name => record => glimpse(record[name], "start", record[name]?.bytes);
  return [h("div", { class: "bar", "data-key": "paging" },
    action(isLive ? "Pause" : "Follow the newest", addressOf("topic", { ...here, before: isLive ? page.end : null }), false, "live"),
    action("Newer", !isLive && page.has_newer && addressOf("topic", { ...here, from: page.end })),
    action("Older", page.first > partition.first_offset && addressOf("topic", { ...here, before: page.first })),
    action("Oldest", page.first > partition.first_offset && addressOf("topic", { ...here, from: "start" }))),
  records.length === 0 ? note(partition.end_offset > partition.first_offset ? "There is no record here." : "This partition has no record.") :
    table("Records", [
      ["Offset", "number", record => link(count(record.offset), "record", { ...here, offset: record.offset })],
      ["Time (UTC)", "brief", record => clockTime(record.timestamp)],
      ["Headers", "number", record => count(record.headers)],
      ["Key", "text", field("key")],
      ["Value", "text", field("value")]], records, record => record.offset)];
}

pages.topic = async (view, memory) => {
  const topic = await get(named("/v1/topics", view.name));
  const recordsIn = one => one.end_offset - one.first_offset;
  // The choice stands once it has fallen on a partition with records.
  memory.partition ??= view.partition ?? topic.partitions.find(recordsIn)?.index;
  const partition = topic.partitions[Number(memory.partition ?? 0)];
  if (memory.shown !== partition?.index) Object.assign(memory, { shown: partition?.index, page: null });
  if (!partition) throw new Refusal(404, `the topic has no partition ${view.partition}`);
  // Asking again each second would fill the broker's log with refusals.
  const page = !memory.refusal && await loadRecords(topic, partition, view, memory).catch(error => {
    if (error.status === 503 && topic.cold_bytes) return void (memory.outage = error.message);
    if (![400, 403, 500].includes(error.status)) throw error;
    memory.refusal = error.status === 400 && view.find ? `“${view.find}” is neither an offset here, nor a date and time.` : error.message;
  });
  const here = { name: topic.name, partition: topic.partitions.length > 1 ? partition.index : null };
  const isLive = !view.find && view.from === undefined && view.before === undefined;
  const option = (value, text, chosen) => h("option", { value, selected: chosen && "" }, text);
  return () => [titleOf("Topic", topic.name),
    figures([["Records", count(topic.records)], ["Size", size(topic.bytes)], ...tiersOf(topic),
      ["Retention", retentionOf(topic)],
      ["Storage", topic.durability + (topic.compression === "none" ? "" : ", " + topic.compression)], ["Open writers", count(topic.open_writers)]]),
    h("h2", {}, "Records, newest first"),
    form("topic", { name: topic.name },
      topic.partitions.length > 1 && h("label", { "data-key": "partition" }, "Partition",
        h("select", { name: "partition" }, topic.partitions.map(one => option(one.index, recordsIn(one) ? String(one.index) : `${one.index} (empty)`, one === partition)))),
      h("label", { class: "wide" }, "Offset, or a time in UTC such as 2026-03-01 14:30", h("input", { name: "find", value: view.find ?? "" })),
      h("label", {}, "The time is", h("select", { name: "by" },
        option("", "when it was committed", view.by !== "event"), option("event", "the record's own", view.by === "event"))),
      h("button", {}, "Find")),
    note(partition.end_offset > partition.first_offset &&
      `Partition ${partition.index} has the offsets from ${count(partition.first_offset)} to ${count(partition.end_offset - 1)}. `,
    page && (isLive ? "New records appear as they come." : "This page is paused.")),
    page ? recordList(page, partition, here, isLive) : h("p", { class: "bad" }, memory.refusal ?? memory.outage)];
};

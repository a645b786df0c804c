// One group: its lag by member, topic and partition.

function lagOf(partitions) {
  const total = figure => partitions.reduce((sum, partition) => sum + partition[figure], 0);
  const oldest = partitions.reduce((time, partition) => Math.min(time, partition.waiting_since ?? Infinity), Infinity);
  return { partitions: partitions.length, lag: total("lag"), missed: total("missed"), waiting_since: oldest < Infinity ? oldest : null };
}

const worstFirst = rows => [...rows].sort((left, right) =>
  (left.waiting_since ?? Number.MAX_VALUE) - (right.waiting_since ?? Number.MAX_VALUE) || right.lag - left.lag);

pages.group = async ({ name, topic, member }) => {
  const MOST_ROWS = 200;
  const group = await get(named("/console/groups", name));
  const byMember = groupedBy(one => one.member, group.partitions);
  const members = worstFirst(group.readers.map(reader => ({ ...reader, ...lagOf(byMember.get(reader.id) ?? []) })));
  const topics = worstFirst([...groupedBy(one => one.topic, group.partitions)].map(([own, partitions]) => ({ name: own, ...lagOf(partitions) })));
  const chosen = worstFirst(group.partitions.filter(one => (topic ?? one.topic) === one.topic && (member ?? one.member) === one.member));
  const readers = new Map(group.readers.map(reader => [reader.id, reader]));
  const label = id => (readers.has(id) ? `${readers.get(id).name} (${readers.get(id).pid || readers.get(id).host})` : id || "–");
  const lagColumns = [["Behind by", "number", row => age(row.waiting_since)], ["Lag in records", "number", row => count(row.lag)]];
  const bounded = (title, columns, rows, keyOf) => [table(title, columns, rows.slice(0, MOST_ROWS), keyOf),
    rows.length > MOST_ROWS && note(`These are the worst ${MOST_ROWS} of ${count(rows.length)}.`)];
  return () => [titleOf("Group", name),
    figures([["Behind by", age(group.waiting_since)], ["Lag in records", count(group.lag)],
      ["Members", count(group.members)], ["Missed", alarming(group.missed)]]),
    h("h2", {}, "Members"),
    members.length ? bounded("Members", [
      ["Name", "text", one => link(one.name, "group", { name, member: one.id })],
      ["Host", "text", one => one.host],
      ["Process", "number", one => String(one.pid || "–")],
      ["Since its last ack", "number", one => age(one.last_ack)],
      ["Partitions", "number", one => count(one.partitions)], ...lagColumns,
      ["Id", "brief", one => h("code", {}, one.id)]], members, one => one.id) :
      note("No member is connected."),
    h("h2", {}, "Topics"), broker.summary.user !== "admin" && note("Only the topics that this user may see are counted."),
    bounded("Topics", [
      ["Topic", "text", one => link(one.name, "group", { name, topic: one.name })],
      ["Partitions", "number", one => count(one.partitions)], ...lagColumns,
      ["Missed", "number", one => alarming(one.missed)]], topics, one => one.name),
    h("h2", {}, "Partitions", topic && ` of ${topic}`, member && ` of ${label(member)}`),
    (topic || member) && h("p", {}, link("Show all partitions", "group", { name })),
    bounded("Partitions", [
      ["Topic", "text", one => one.topic],
      ["Partition", "number", one => count(one.partition)], ...lagColumns,
      ["Position", "number", one => (one.position === null ? h("span", { class: "faint" }, "no position") :
        link(count(one.position), "topic", { name: one.topic, partition: one.partition, from: one.position }))],
      ["End", "number", one => count(one.end_offset)],
      ["Member", "text", one => label(one.member)]], chosen, one => one.topic + " " + one.partition)];
};

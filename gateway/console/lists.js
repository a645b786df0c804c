// The overview, and the lists of topics, groups, queues and clients.
// A page loads what it needs, and returns the function that draws it.

const pages = {};

const searchForm = (page, { search }) => form(page, {},
  h("label", { class: "wide" }, `Search ${page} by name`, h("input", { name: "search", type: "search", value: search ?? "" })));

const pager = (page, { search, after }, { rows, more }) => (more || after) && h("div", { class: "bar" },
  action("First page", after && addressOf(page, { search })),
  action("Next page", more && addressOf(page, { search, after: rows.at(-1).name })));

const tally = (list, noun, search) => note(counted(list.count, noun), search && ` with “${search}” in the name`,
  list.rows.length < list.count ? `, of which ${count(list.rows.length)} are shown.` : ".");

const howToStart = (text, command) => [h("p", {}, text), h("pre", {}, command)];

const noneYet = (noun, command) => (broker.summary.user === "admin" ?
  howToStart(`There is no ${noun} yet. This makes one:`, command) : note(`There is no ${noun} that this user may see.`));

const emptyStore = () => (broker.summary.user === "admin" ?
  howToStart("The store is empty. This writes a first record:", "echo hello | runnel produce greetings") :
  howToStart("There is no topic that this user may see. This gives it some:", `runnel user grant ${broker.summary.user} read --topic 'logs/*'`));

const topicTable = rows => table("Topics", [
  ["Topic", "text", topic => link(topic.name, "topic", { name: topic.name })],
  ["Durability", "brief", topic => topic.durability],
  ["Partitions", "number", topic => count(topic.partitions)],
  ["Records", "number", topic => count(topic.records)],
  ["Size", "number", topic => size(topic.bytes)],
  ...(broker.summary?.cold_bytes ? [["Of that, cold", "number", topic => size(topic.cold_bytes)]] : [])], rows, topic => topic.name);

const groupTable = rows => table("Groups", [
  ["Group", "text", group => link(group.name, "group", { name: group.name })],
  ["Behind by", "number", group => age(group.waiting_since)],
  ["Lag in records", "number", group => count(group.lag)],
  ["Members", "number", group => h("span", { class: group.lag > 0 && !group.members && "bad" }, count(group.members))],
  ["Missed", "number", group => alarming(group.missed)],
  ["Topics", "text", group => [group.first_topic, group.topics > 1 && h("span", { class: "faint" }, ` and ${count(group.topics - 1)} more`)]],
], rows, group => group.name);

function chart() {
  const peak = Math.max(0, ...broker.rates.map(rate => rate?.records ?? 0)), first = CHART_POINTS - broker.rates.length;
  const steps = broker.rates.map((rate, index) =>
    (rate ? `${broker.rates[index - 1] ? "L" : "M"}${first + index},${98 - 94 * rate.records / (peak || 1)}` : ""));
  return [h("svg", { viewBox: `0 0 ${CHART_POINTS - 1} 100`, preserveAspectRatio: "none", role: "img", "aria-label": "Records a second" },
    h("path", { d: steps.join("") })), note(`Records a second in the last minute. The peak was ${count(peak)}.`)];
}

pages[""] = async () => {
  const SHOWN = 8;
  const [groups, topics] = await Promise.all([get("/console/groups"), get("/console/topics")]);
  const rest = (list, page) => list.count > SHOWN && h("p", { "data-key": page }, link(`All ${count(list.count)} ${page}`, page));
  return () => {
    const rate = broker.rates.at(-1), unknown = broker.isSilent ? "unknown" : "…";
    return [h("h1", {}, "Overview"),
      figures([["Records a second", rate ? count(rate.records) : unknown], ["Bytes a second", rate ? size(rate.bytes) : unknown],
        ["Stored", size(broker.summary.bytes)], ...(broker.summary.cold_bytes ? [["Of that, cold", size(broker.summary.cold_bytes)]] : []),
        ["Topics", count(broker.summary.topics)]]),
      topics.count === 0 ? emptyStore() : [chart(),
        h("h2", {}, "Groups, furthest behind first"), groups.count ? groupTable(groups.rows.slice(0, SHOWN)) : note("There is no group to show."),
        rest(groups, "groups"), h("h2", {}, "Topics"), topicTable(topics.rows.slice(0, SHOWN)), rest(topics, "topics")]];
  };
};

pages.topics = async view => {
  const list = await get("/console/topics", view);
  return () => [h("h1", {}, "Topics"), searchForm("topics", view),
    list.count || view.search ? tally(list, "topic", view.search) : emptyStore(),
    list.rows.length > 0 && topicTable(list.rows), pager("topics", view, list)];
};

pages.groups = async view => {
  const list = await get("/console/groups", view);
  return () => [h("h1", {}, "Groups, furthest behind first"), searchForm("groups", view),
    list.count || view.search ? tally(list, "group", view.search) :
      noneYet("group", "runnel consume greetings --group readers"),
    list.rows.length < list.count && note("Those are the ones with the most unread records."),
    list.rows.length > 0 && groupTable(list.rows)];
};

pages.queues = async view => {
  const list = await get("/console/queues", view);
  const figure = name => queue => (queue.error ? "–" : count(queue[name]));
  return () => [h("h1", {}, "Queues"), searchForm("queues", view),
    list.count || view.search ? tally(list, "queue", view.search) :
      noneYet("queue", "runnel queue add jobs 'resize 7.png'"),
    list.rows.length > 0 && table("Queues", [
      ["Queue", "text", queue => [link(queue.name, "topic", { name: "queues/" + queue.name }), queue.error && h("p", { class: "bad" }, queue.error)]],
      ["Waiting", "number", figure("ready")],
      ["Leased", "number", figure("leased")],
      ["Delayed", "number", figure("delayed")],
      ["Dead", "number", queue => (queue.dead ? link(alarming(queue.dead), "topic", { name: queue.dead_letter_topic }) : figure("dead")(queue))],
      ["Most tries", "number", figure("max_tries")]], list.rows, queue => queue.name),
    pager("queues", view, list)];
};

pages.clients = async ({ search = "" }) => {
  const MOST_ROWS = 200;
  const { clients } = await get("/v1/clients");
  const found = clients.filter(client => client.name.toLowerCase().includes(search.toLowerCase()));
  const list = { count: found.length, rows: found.slice(0, MOST_ROWS) };
  return () => [h("h1", {}, "Clients"), searchForm("clients", { search }), tally(list, "client", search), table("Clients", [
    ["Name", "text", client => client.name],
    ["Host", "text", client => client.host],
    ["Process", "number", client => String(client.pid)],
    ["User", "brief", client => client.user],
    ["Address", "brief", client => client.address],
    ["Access", "brief", client => client.access],
    ["Connected for", "number", client => age(Date.parse(client.connected_at))],
    ["Writers", "number", client => count(client.writers)],
    ["Subscriptions", "number", client => count(client.subscriptions)]], list.rows, client => client.id)];
};

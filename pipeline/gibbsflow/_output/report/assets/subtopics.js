// Sub-topics: under their topic in the overview, in a table on its page, and each on a page of its own.

/** In the overview. A search opens the list, and keeps only the `found` ones. */
function childrenList(topic, found) {
  const matching = topic.children.filter((child) => found?.has(child));
  const shown = matching.length ? matching : topic.children;
  const row = (child) => h("li", topicLink(child), h("span.value", percent(child.share)));
  const all = plural(topic.children.length, "sub-topic");
  const opened = () => choices.get("open")?.split(",") ?? [];
  const list = h("ol.links");
  const details = h(
    "details.children",
    { open: matching.length || opened().includes(`${topic.number}`) ? "" : null },
    h("summary.note", matching.length ? `${count(matching.length)} of ${all}` : all),
    list,
  );
  const draw = () => fill(list, details.open && shown.map(row));
  details.addEventListener("toggle", () => {
    if (details.open !== list.hasChildNodes()) draw();
    if (!details.isConnected || matching.length) return;
    const others = opened().filter((number) => number !== `${topic.number}`);
    choose({ open: [...others, ...(details.open ? [topic.number] : [])].join(",") });
  });
  draw();
  return details;
}

function childrenCard(topic) {
  const columns = [
    { ...COLUMNS.topic, title: "Sub-topic" },
    { ...COLUMNS.share, cell: (child) => [percent(child.share), bar(child.share / topic.children[0].share)] },
    { ...COLUMNS.documents, help: "Of this topic’s documents, those in which it is the largest sub-topic" },
    hasTrends && COLUMNS.trend,
  ].filter(Boolean);
  const { table, more, show } = topicTable(columns);
  show(topic.children, "share");
  return h(
    "section.card.list.family",
    h("h3", "Sub-topics"),
    note(`They share out this topic’s tokens, so their shares of ${ALL_TOKENS} add up to its own.`),
    table,
    more,
  );
}

function siblingsCard(child) {
  const row = (each) =>
    h(
      "li",
      { "aria-current": each === child ? "page" : null },
      topicLink(each),
      h("span.value", percent(each.share)),
    );
  return card(
    `Sub-topics of topic ${child.parent.number}`,
    null,
    h("ol.links.siblings", child.parent.children.map(row)),
  );
}

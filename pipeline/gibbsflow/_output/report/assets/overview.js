// Every topic in a table that can be sorted and searched, beside the map.

function topicCell(topic, matched = []) {
  const word = (place) => [
    h(matched.includes(place) ? "mark.word" : "span.word", words[topic.words[place]]),
    " ",
  ];
  const others = new Set([...matched, ...d3.range(topic.top.length)]);
  return h(
    "a.topic-cell",
    { href: address(topic) },
    chip(topic),
    h("span.label", { dir: "auto" }, topic.label),
    h("span.others", { dir: "auto" }, [...others].map(word)),
  );
}

/** Sorts topics with more flags first, and keeps those with the same flags together. */
const flagRank = (topic) => d3.sum(topic.flags, (flag) => 1 + Object.keys(FLAGS).indexOf(flag) / 100);

function searchStatus(rows, result) {
  if (!rows.length) return `No ${result?.found.size ? "flagged " : ""}topic has that among its main words`;
  const all = plural(topics.length, "topic");
  const some = rows.length < topics.length ? `${count(rows.length)} of ${all}` : all;
  const quoted = result?.leftOut.map((term) => `“${isolate(term)}”`).join(", ");
  return quoted ? `${some}. Left out, as not among the main words: ${quoted}` : some;
}

const hasStability = topics.some((topic) => topic.stability != null);

/** Those that a table of sub-topics has too. */
const COLUMNS = {
  topic: { id: "topic", title: "Topic", kind: "main", key: (topic) => topic.number, cell: topicCell },
  share: {
    id: "share",
    title: "Share",
    kind: "share",
    help: `Of ${ALL_TOKENS}`,
    key: (topic) => topic.share,
    cell: (topic) => [percent(topic.share), bar(topic.share / largest[0].share)],
  },
  documents: {
    id: "documents",
    title: "Documents",
    kind: "number leads",
    help: `The ${scope.window ? "window’s " : ""}documents in which it is the largest topic`,
    key: (topic) => topic.leads,
    cell: (topic) => count(topic.leads),
  },
  trend: {
    id: "trend",
    title: "Trend",
    kind: "trend",
    help: "Sorts by how late a topic comes",
    key: lateness,
    cell: (topic) => [sparkline(topic), topic.change && changeMark(topic.change)],
  },
};

function overview() {
  let found = null;
  const map = topicMap();
  const columns = [
    {
      ...COLUMNS.topic,
      cell: (topic) => [
        topicCell(topic, found?.get(topic)),
        topic.children.length > 0 && childrenList(topic, found),
      ],
    },
    COLUMNS.share,
    COLUMNS.documents,
    hasTrends && COLUMNS.trend,
    {
      id: "exclusivity",
      title: "Exclusivity",
      kind: "number",
      help: "How far a topic has its top words to itself, from 0 to 1",
      key: (topic) => topic.exclusivity,
      cell: (topic) => topic.exclusivity.toFixed(2),
    },
    hasStability && {
      id: "stability",
      title: "Stability",
      kind: "number",
      help: "How closely runs with other seeds find the same topic, from 0 to 1",
      key: (topic) => topic.stability ?? -1,
      cell: (topic) => topic.stability?.toFixed(2),
    },
    {
      id: "flags",
      title: "Flags",
      kind: "flags",
      help: "Signs that a topic is weak",
      key: flagRank,
      cell: flagsOf,
    },
  ].filter(Boolean);
  const matching = () => found && new Set([...found.keys()].map((each) => each.parent ?? each));
  const rest = () => map.light(matching()?.keys());
  const onrow = (topic) => {
    const point = () => map.light([topic]);
    return { onmouseenter: point, onfocusin: point, onmouseleave: rest, onfocusout: rest };
  };
  const { table, more, show, listed, visible } = topicTable(columns, onrow);
  const status = h("span.note", { role: "status" });
  const flagged = topics.filter((topic) => topic.flags.length);
  const onlyFlagged = h("input", {
    type: "checkbox",
    checked: choices.get("flagged"),
    onchange: () => {
      choose({ flagged: onlyFlagged.checked, rows: null });
      update();
    },
  });
  const input = h("input", {
    type: "search",
    dir: "auto",
    placeholder: "Search for a word",
    "aria-label": "Search the topics for a word",
    value: choices.get("search"),
    oninput: () => {
      // A search puts the best matches first, until a column is chosen.
      choose({ search: input.value, sort: null, ascending: null, rows: null });
      update();
    },
    onkeydown: (event) => event.key === "Enter" && table.querySelector("a")?.click(),
  });

  function update() {
    const result = input.value.trim() ? search(input.value) : null;
    found = result?.found;
    const hidden = (topic) => onlyFlagged.checked && flagged.length > 0 && !topic.flags.length;
    const rows = [...(matching() ?? largest)].filter((topic) => !hidden(topic));
    show(rows, found ? null : "share");
    rest();
    fill(status, searchStatus(rows, result));
  }
  update();
  const toggle =
    flagged.length > 0 && h("label.note", onlyFlagged, ` Only the ${count(flagged.length)} flagged`);
  const asBar = (topic) => ({ name: topicName(topic), value: topic.share, colour: topic.colour });
  const save = saveButtons("topics", () => ({
    title: "Topics",
    caption: `Each topic’s share of ${ALL_TOKENS}. ${someTopics(visible())}`,
    draw: (width) => drawBars(visible().map(asBar), width, "Share of the tokens", axisPercent),
    columns: [
      "topic",
      "label",
      "share",
      "exclusivity",
      ...(hasStability ? ["stability"] : []),
      "flags",
      "words",
      "documents",
      ...(growth ? ["trend", "share_before", "share_after"] : []),
    ],
    rows: () =>
      listed().map((topic) => ({
        ...topic,
        ...topicColumns(topic),
        flags: topic.flags.join(" "),
        words: topic.top.join(" "),
        documents: topic.leads,
        trend: topic.change && trendOf(topic.change),
        share_before: topic.change?.before,
        share_after: topic.change?.after,
      })),
  }));
  const enough =
    data.distinct < topics.length &&
    note(
      `Only ${count(data.distinct)} of the ${count(topics.length)} topics are distinct, so `,
      h("code", `--topics ${data.distinct}`),
      " would do. The others are flagged as duplicate or dead.",
    );
  return h(
    "div.overview",
    growth && growthCard(),
    h("section.card.list", h("div.toolbar", input, toggle, status), enough, table, more, save),
    map.element,
  );
}

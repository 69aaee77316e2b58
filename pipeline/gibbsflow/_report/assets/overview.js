// Every topic in a table that can be sorted and searched, beside the map.

const overviewState = { query: "", column: 1, down: true };
let folded;

/** The topics that hold every term, most often first, each with the words that matched. */
function search(query) {
  folded ??= words.map(fold);
  const terms = fold(query)
    .split(/[\s,]+/)
    .filter(Boolean);
  const matching = terms.map((term) => {
    const ids = d3
      .range(words.length)
      .filter((id) => folded[id].startsWith(term) || folded[id].replaceAll("_", " ").includes(` ${term}`));
    const exact = ids.filter((id) => folded[id] === term);
    return new Set(exact.length ? exact : ids);
  });
  const found = topics.flatMap((topic) => {
    const places = matching.map((ids) => topic.words.findIndex((id) => ids.has(id)));
    const named = terms.map((term) => term === `${topic.number}` || fold(topic.name ?? "").includes(term));
    if (!places.every((place, term) => place >= 0 || named[term])) return [];
    const score = d3.min(places, (place, term) => (named[term] ? Infinity : topic.counts[place]));
    return [{ topic, score, places: [...new Set(places)].filter((place) => place >= 0) }];
  });
  return new Map(d3.sort(found, (each) => -each.score).map((each) => [each.topic, each.places]));
}

function topicCell(topic, matched = []) {
  const word = (place) => [
    h(matched.includes(place) ? "mark.word" : "span.word", words[topic.words[place]]),
    " ",
  ];
  const lead = topic.name ? 0 : Math.min(3, topic.top.length);
  const others = new Set([...matched.filter((place) => place >= lead), ...d3.range(lead, topic.top.length)]);
  return h(
    "a.topic-cell",
    { href: address(topic) },
    chip(topic),
    h(
      "span.title",
      h("span.label", { dir: "auto" }, topic.name ?? (lead ? d3.range(lead).map(word) : topic.label)),
      flagsOf(topic),
    ),
    h("span.others", { dir: "auto" }, [...others].map(word)),
  );
}

function overview() {
  let found = null;
  const map = topicMap();
  const columns = [
    {
      title: "Topic",
      kind: "main",
      key: (topic) => topic.number,
      cell: (topic) => topicCell(topic, found?.get(topic)),
    },
    {
      title: "Share",
      kind: "share",
      help: "Of all tokens",
      key: (topic) => topic.share,
      cell: (topic) => [percent(topic.share), bar(topic.share / largest[0].share)],
    },
    hasTrends && {
      title: "Trend",
      kind: "trend wide",
      help: "Sorts by how late a topic comes",
      key: lateness,
      cell: sparkline,
    },
    {
      title: "Exclusivity",
      kind: "number wide",
      help: "How far a topic has its top words to itself, from 0 to 1",
      key: (topic) => topic.exclusivity,
      cell: (topic) => topic.exclusivity.toFixed(2),
    },
  ].filter(Boolean);
  const rest = () => map.light(found?.keys());
  const onrow = (topic) => {
    const point = () => map.light([topic]);
    return { onmouseenter: point, onfocusin: point, onmouseleave: rest, onfocusout: rest };
  };
  const { table, more, show } = topicTable(columns, overviewState, onrow);
  const status = h("span.note", { role: "status" });
  const flagged = topics.filter((topic) => topic.flags.length);
  const onlyFlagged = h("input", { type: "checkbox", onchange: update });
  const input = h("input", {
    type: "search",
    dir: "auto",
    placeholder: "Search for a word",
    "aria-label": "Search the topics for a word",
    value: overviewState.query,
    oninput: () => {
      setQuery(input.value);
      update();
    },
    onkeydown: (event) => event.key === "Enter" && table.querySelector("a")?.click(),
  });

  function update() {
    found = overviewState.query.trim() ? search(overviewState.query) : null;
    const rows = [...(found?.keys() ?? topics)].filter((topic) => !onlyFlagged.checked || topic.flags.length);
    show(rows);
    rest();
    const all = plural(topics.length, "topic");
    fill(
      status,
      !rows.length
        ? "No topic has that among its main words"
        : rows.length < topics.length
          ? `${count(rows.length)} of ${all}`
          : all,
    );
  }
  update();
  const toggle =
    flagged.length > 0 && h("label.note", onlyFlagged, ` Only the ${count(flagged.length)} flagged`);
  return h(
    "div.overview",
    h("section.card.list", h("div.toolbar", input, toggle, status), table, more),
    map.element,
  );
}

/** A search puts the best matches first, until a column is chosen. */
function setQuery(query) {
  Object.assign(overviewState, { query, column: query.trim() ? null : 1, down: true });
}

// Topics by group: each topic's share of each group's tokens, against its share overall.

const groups = (group?.documents ?? [])
  .map((documents, place) => ({
    place,
    documents,
    tokens: group.tokens[place],
    name: group.names[place] ?? "All others",
  }))
  .filter((each) => each.documents);
const groupedTokens = d3.sum(groups, (each) => each.tokens);

const shareIn = (topic, each) => estimate(group, topic, each.place).share;
const shareOverall = (topic) =>
  (topic.overall ??= d3.sum(groups, (each) => shareIn(topic, each) * each.tokens) / (groupedTokens || 1));
const lift = (topic, each) =>
  shareOverall(topic) && each.tokens ? shareIn(topic, each) / shareOverall(topic) : 1;

/**
 * A name short enough for a label. A long one keeps its first word and each word at which it parts
 * from another group's name, and then as many of the words around those as fit.
 */
function shortName({ name }) {
  const most = 44;
  if (name.length <= most) return name;
  const split = (text) => text.match(/[\p{L}\p{M}\p{N}]{1,24}[^\p{L}\p{M}\p{N}]?|./gsu);
  const own = split(name);
  const parting = (other) => own.findIndex((word, place) => word !== other[place]);
  const partings = groups.map((other) => parting(split(other.name)));
  const kept = new Set([0, ...partings.filter((place) => place >= 0)]);
  const distance = (place) => d3.min(kept, (each) => Math.abs(place - each));
  for (const place of d3.sort(d3.range(own.length), distance)) {
    if (d3.sum(kept, (each) => own[each].length) + own[place].length > most && !kept.has(place)) break;
    kept.add(place);
  }
  return own.map((word, place) => (kept.has(place) ? word : kept.has(place - 1) ? "… " : "")).join("");
}

function groupsNote() {
  return [
    ["From the column ", h("bdi.column", group.column), ". "],
    group.without > 0 && `Left out: ${plural(group.without, "document")} without a value. `,
  ];
}

const GROUP_COLUMNS = ["topic", "label", "group", "documents", "tokens", "share", "low", "high"];

/** The groups that have text, as rows of a CSV file. */
const groupRows = (topic) =>
  groups
    .filter((each) => each.tokens)
    .map(({ name, documents, tokens, place }) => ({
      ...topicColumns(topic),
      group: name,
      documents,
      tokens,
      ...estimate(group, topic, place),
    }));

/** A bar with its interval, on a track that ends at `most`. `each` is a group. */
function shareTrack(topic, each, most, kind, ...more) {
  const found = estimate(group, topic, each.place);
  const [left, right] = [found.low, found.high].map((end) => 100 * Math.min(1, end / most));
  const line = found.high > most ? "span.interval.beyond" : "span.interval";
  const interval = found.low >= 0 && h(line, { style: `left:${left}%;right:${100 - right}%` });
  return h("span.track", { title: intervalText(found) }, bar(found.share / most, kind), interval, more);
}

/** Where the tracks of these topics end: past every bar, and past every interval that is not huge. */
function trackEnd(some) {
  const highest = (key) =>
    d3.max(some, (topic) => d3.max(groups, (each) => estimate(group, topic, each.place)[key]));
  return Math.min(1.5 * highest("share"), Math.max(highest("share"), highest("high") ?? 0)) || 1;
}

function groupBars(topic) {
  const shown = d3.sort(groups, (each) => -shareIn(topic, each)).slice(0, 10);
  const most = trackEnd([topic]);
  const row = (each) =>
    h(
      "li",
      h("bdi", { title: each.name }, shortName(each)),
      shareTrack(topic, each, most),
      h("span.value", percent(shareIn(topic, each))),
    );
  const rows = () => d3.sort(groupRows(topic), (each) => -each.share);
  const asBar = (each) => ({
    ...each,
    name: shortName({ name: each.group }),
    value: each.share,
    colour: topic.colour,
  });
  const save = saveButtons(`${slug(topic)}-by-group`, () => ({
    title: topicTitle(topic),
    caption: `Its share of each group’s tokens. ${note(groupsNote()).textContent}${assumed(group)}`,
    draw: (width) => drawBars(rows().map(asBar), width, "Share of the tokens", axisPercent),
    columns: columnsFor(topic, GROUP_COLUMNS),
    rows,
  }));
  return [
    h(shown.some((each) => each.name.length > 16) ? "ol.bars.long-names" : "ol.bars", shown.map(row)),
    shown.length < groups.length && note(`The highest ${shown.length} of ${groups.length} groups.`),
    assumptions(group),
    save,
  ];
}

/** For a file: each topic's share in each of a few groups, as a dot on its interval. */
function drawGroupDots(shown, width) {
  const names = nameAxis(shown.map(topicName));
  const step = 7;
  const marks = groups.flatMap((each, at) => {
    const points = each.tokens ? shown.map((topic) => estimate(group, topic, each.place)) : [];
    const own = { y: (_, place) => place, dy: step * (at - (groups.length - 1) / 2) };
    const look = { fill: FAMILIES[at], symbol: ["circle", "square", "triangle", "diamond"][at] };
    const key = { frameAnchor: "top-left", dy: 15 * (at - groups.length) };
    return [
      Plot.ruleY(points, { ...own, x1: "low", x2: "high", stroke: look.fill, strokeWidth: 1.4 }),
      Plot.dot(points, { ...own, ...look, x: "share" }),
      Plot.dot([0], { ...key, ...look, x: null, y: null }),
      Plot.text([isolate(shortName(each))], { ...key, dx: 10, lineAnchor: "middle" }),
    ];
  });
  const marginTop = 15 * groups.length + 8;
  return plot({
    width,
    height: (step * groups.length + 12) * shown.length + marginTop + 30,
    marginLeft: names.margin,
    marginTop,
    x: { label: null, tickFormat: axisPercent, grid: true, zero: true, nice: true },
    y: names.axis,
    marks,
  });
}

/** From -1 to 1, which are a quarter of the topic's overall share and four times it. */
const heatOf = (topic, each) => Math.max(-1, Math.min(1, Math.log2(lift(topic, each)) / 2));
const heatColour = (heat) => `var(${heat > 0 ? "--above" : "--below"})`;
const heatOpacity = (heat) => Math.abs(heat) * (heat > 0 ? 0.6 : 0.22);

/** Whether the interval of a topic's share in a group leaves out its overall share. */
function standsApart(topic, each) {
  const { low, high } = estimate(group, topic, each.place);
  return low > shareOverall(topic) || high < shareOverall(topic);
}

/** For a file: the table of many groups. It is as wide as they need. */
function drawGroupGrid(shown) {
  const [names, heads] = [nameAxis(shown.map(topicName)), nameAxis(groups.map(shortName))];
  const cells = shown.flatMap((topic, y) =>
    groups.map((each, x) => ({ x, y, topic, each, heat: heatOf(topic, each) })),
  );
  const text = (apart) =>
    Plot.text(cells, {
      x: "x",
      y: "y",
      filter: ({ topic, each }) => standsApart(topic, each) === apart,
      text: ({ topic, each }) => percent(shareIn(topic, each)),
      fill: apart ? "var(--ink)" : "var(--muted)",
      fontWeight: apart ? "bold" : "normal",
    });
  return plot({
    width: names.margin + 50 * groups.length,
    height: heads.margin + 22 * shown.length,
    margin: 0,
    marginLeft: names.margin,
    marginTop: heads.margin,
    x: { ...heads.axis, axis: "top", tickRotate: -90 },
    y: names.axis,
    opacity: { type: "identity" },
    marks: [
      Plot.cell(cells, {
        x: "x",
        y: "y",
        fill: (p) => heatColour(p.heat),
        fillOpacity: (p) => heatOpacity(p.heat),
      }),
      text(true),
      text(false),
    ],
  });
}

function groupCard(each) {
  const marked = d3.sort(
    topics.filter((topic) => lift(topic, each) >= 1.05 && standsApart(topic, each)),
    (topic) => -lift(topic, each),
  );
  const most = groups.length > 6 ? 3 : 5;
  const row = (topic) => h("li", topicLink(topic), h("span.value", `${lift(topic, each).toFixed(1)}×`));
  return h(
    "div",
    h("h4", h("bdi", each.name), h("span.note", plural(each.documents, "document"))),
    marked.length ? h("ol.links", marked.slice(0, most).map(row)) : note("No topic stands out."),
    marked.length > most && note(`And ${count(marked.length - most)} more, in the table below.`),
  );
}

function byGroup() {
  if (!groups.length) return card("Topics by group", ["No document has a group. ", groupsNote()]);
  const few = groups.length <= 4;
  const most = few && trackEnd(topics);
  const heat = (topic, each) => {
    const strength = heatOf(topic, each);
    const style = `--heat:${heatColour(strength)};--strength:${100 * heatOpacity(strength)}%`;
    const interval = intervalText(estimate(group, topic, each.place));
    return h(
      standsApart(topic, each) ? "span.heat.apart" : "span.heat",
      { style, title: `${lift(topic, each).toFixed(2)} times its share overall\n${interval}` },
      percent(shareIn(topic, each)),
    );
  };
  const bars = (topic, each) => {
    const overall = h("span.tick", { style: `left:${(100 * shareOverall(topic)) / most}%` });
    const track = shareTrack(topic, each, most, lift(topic, each) < 1.05 ? ".pale" : "", overall);
    return h("span.measure", h("span.value", percent(shareIn(topic, each))), track);
  };
  const columns = [
    { id: "topic", title: "Topic", kind: "named", key: (topic) => topic.number, cell: topicLink },
    ...groups.map((each) => ({
      id: `${each.place}`,
      title: h("bdi", shortName(each)),
      kind: few ? "barred" : "heated",
      help: `${each.name}: sorts by how far a topic stands out here`,
      key: (topic) => lift(topic, each),
      cell: (topic) => (few ? bars : heat)(topic, each),
    })),
  ];
  const { table, more, show, listed, visible } = topicTable(columns);
  table.style.setProperty("--groups", groups.length);
  table.classList.toggle("crowded", groups.length > 20);
  show(largest);
  const cards = h("div.multiples.groups");
  const pages = pager("cards", cards, groupCard, groups.length > 20 ? 12 : 20);
  pages.show(groups);
  const heatKey =
    "Orange is above its overall share, and blue below. A share is bold if its interval leaves the overall one out. ";
  const save = saveButtons("topics-by-group", () => ({
    title: "Topics by group",
    caption:
      `Each topic’s share of each group’s tokens. ${someTopics(visible())}` +
      `${few ? "" : heatKey}${note(groupsNote()).textContent}${assumed(group)}`,
    draw: (width) => (few ? drawGroupDots : drawGroupGrid)(visible(), width),
    columns: GROUP_COLUMNS,
    rows: () => listed().flatMap(groupRows),
  }));
  return [
    card(
      "What marks each group",
      [
        "The topics that a group uses more than all groups together do, beyond their intervals, and by what factor. ",
        groupsNote(),
      ],
      cards,
      pages.button,
    ),
    card(
      "Every topic",
      [
        "Its share of each group’s tokens. ",
        few ? "The thin line is its interval, and the tick its share overall. " : heatKey,
        "Choose a group to sort by what stands out in it.",
      ],
      assumptions(group),
      scrolling("Shares by group", table),
      more,
      save,
    ),
  ];
}

// One topic: its words, its most typical documents, its neighbours, and where it occurs.

function wordsCard(topic) {
  const list = h("ol.bars.words");
  const shown = h("output");
  let best;
  const slider = h("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.1,
    value: chosenNumber("relevance", 1),
    "aria-label": "Relevance: 0 favours distinctive words, 1 frequent ones",
    oninput: () => {
      choose({ relevance: slider.value < 1 && slider.value });
      draw();
    },
  });
  function draw() {
    const relevance = +slider.value;
    const all = topic.words.map((id, place) => ({
      word: words[id],
      inside: topic.counts[place],
      total: totals[id],
    }));
    const score = ({ inside, total }) => Math.log(inside + run.beta) - (1 - relevance) * Math.log(total);
    best = d3.sort(all, (each) => -score(each)).slice(0, data.wordsShown);
    const most = Math.min(
      d3.max(best, (each) => each.total),
      1.4 * d3.max(best, (each) => each.inside),
    );
    const row = ({ word, inside, total }) =>
      h(
        "li",
        { title: `${word}: ${count(inside)} of its ${count(total)} uses are in this ${nounOf(topic)}` },
        h("a", { href: `#overview?${new URLSearchParams({ search: word })}` }, h("bdi", word)),
        h(
          "span.track",
          total > most ? bar(1, ".whole.cut") : bar(total / most, ".whole"),
          bar(inside / most),
        ),
        h("span.value", count(inside)),
      );
    fill(list, best.map(row));
    fill(shown, `λ = ${relevance.toFixed(1)}`);
  }
  draw();
  const key = [h("span.swatch"), `in this ${nounOf(topic)}`, h("span.swatch.whole"), "in all topics"];
  const bars = () =>
    best.map(({ word, inside, total }) => ({
      name: word,
      value: inside,
      whole: total,
      colour: topic.colour,
    }));
  const save = saveButtons(`${slug(topic)}-words`, () => ({
    title: topicTitle(topic),
    caption: `Each word’s uses in this ${nounOf(topic)} and, in grey, in all topics. By relevance, at ${shown.value}.`,
    draw: (width) => drawBars(bars(), width, "Uses", ",~f"),
    columns: columnsFor(topic, ["topic", "label", "word", "count", "corpus_count"]),
    rows: () =>
      best.map(({ word, inside, total }) => ({
        ...topicColumns(topic),
        word,
        count: inside,
        corpus_count: total,
      })),
  }));
  return card("Words", key, h("div.slider.note", "Distinctive", slider, "Frequent", shown), list, save);
}

/** `marks` are the lengths of the text's plain and marked stretches, in turn, in code points. */
function marked(text, marks) {
  const rest = [...text];
  const stretches = marks.map((length) => rest.splice(0, length).join(""));
  return [...stretches.map((each, place) => (place % 2 ? h("mark", each) : each)), rest.join("")];
}

/** `value` says why the document is listed. */
function documentItem({ id, text, marks, dir, about }, value) {
  const details = about.map(
    (each, place) => each && h("bdi", data.about[place] === "passage" ? `passage ${each}` : each),
  );
  return h(
    "li",
    h("div.source", h("bdi.id", id), details, h("span.value", value)),
    text && h("blockquote", { dir }, marks ? marked(text, marks) : text),
  );
}

function documentsCard(topic) {
  const item = (each) => documentItem(each, `${d3.format(".0%")(each.weight)} this ${nounOf(topic)}`);
  const about = topic.documents.length
    ? (data.noExcerpts ?? `A word is marked if this is its likeliest ${nounOf(topic)} in that document.`)
    : `No document uses this ${nounOf(topic)}.`;
  return card(
    "Most typical documents",
    about,
    h("ol.documents", d3.sort(topic.documents, (each) => -each.weight).map(item)),
  );
}

function nearestCard(topic) {
  const row = ([number, overlap]) =>
    h("li", topicLink(numbered.get(number)), h("span.value", overlap.toFixed(2)));
  const about = topic.near.length
    ? "By the overlap of their words, from 0 to 1."
    : "No other topic shares its main words.";
  return card("Nearest topics", about, h("ol.links.nearest", topic.near.map(row)));
}

function topicPage(topic) {
  const { parent } = topic;
  const peers = parent?.children ?? topics;
  const step = (by, label, sign) =>
    h(
      "a.step",
      {
        id: label,
        href: address(peers.at((peers.indexOf(topic) + by) % peers.length)),
        "aria-label": `${label} ${nounOf(topic)}`,
        title: `${label} ${nounOf(topic)} (${sign})`,
      },
      sign,
    );
  const [, ...joined] = scope.edits.merged.find(([first]) => !parent && first === topic.number) ?? [];
  const facts = [
    `${percent(topic.share)} of ${ALL_TOKENS}`,
    parent?.share > 0 && `${d3.format(".0%")(topic.share / parent.share)} of its topic`,
    `leads in ${plural(topic.leads, "document")}`,
    !parent && `exclusivity ${topic.exclusivity.toFixed(2)}`,
    topic.stability != null && `stability ${topic.stability.toFixed(2)}`,
    topic.moved != null && `moved ${topic.moved.toFixed(2)} from the earlier model`,
    joined.length && `merged with ${joined.length > 1 ? "topics" : "topic"} ${joined.join(", ")}`,
  ];
  const trend =
    hasTrends &&
    topic.share > 0 &&
    card(
      "Over time",
      `Its share of each period’s tokens. ${peaks(topic)} Thin lines are intervals.`,
      trendChart(topic, 170),
      assumptions(time),
    );
  return h(
    "div.topic",
    tint(topic),
    parent && h("div.above", h("span.note", "Sub-topic of"), topicLink(parent)),
    h(
      "div.topic-head",
      chip(topic),
      h(
        "div",
        h("h2", h("bdi", topic.label)),
        topic.description && h("p.description", h("bdi", topic.description)),
        note(facts.filter(Boolean).join(" · ")),
        topic.change && note(changeSentence(topic.change)),
        topic.flags?.map((flag) => note(h("span.flag", flag), " ", FLAGS[flag]?.(topic))),
      ),
      peers.length > 1 && h("div.steps", step(-1, "Previous", "←"), step(1, "Next", "→")),
    ),
    topic.children.length > 0 && childrenCard(topic),
    h(
      "div.stack",
      wordsCard(topic),
      parent ? siblingsCard(topic) : nearestCard(topic),
      groups.length > 0 &&
        card(
          "By group",
          ["Its share of the tokens for each ", h("bdi.column", group.column), ", with its interval."],
          groupBars(topic),
        ),
    ),
    h("div.stack", trend, documentsCard(topic)),
  );
}

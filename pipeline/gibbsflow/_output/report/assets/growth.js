// The topics whose share of the later documents differs from that of the earlier ones by more than chance.

const CHANGES_LISTED = 3;

const trendOf = ({ before, after }) => (after > before ? "growing" : "shrinking");
const fromTo = ({ before, after }) => `${percent(before)} → ${percent(after)}`;

const earlierTokens = () => `${growth.in_window ? "the window’s" : "the"} tokens before ${growth.since}`;

const changeSentence = (change) =>
  `It is ${trendOf(change)}: ${percent(change.before)} of ${earlierTokens()}, ` +
  `and ${percent(change.after)} from then on.`;

function changeMark(change) {
  const [gain, title] = [change.after - change.before, changeSentence(change)];
  const points = percent(Math.abs(gain)).replace("%", " pts");
  return h("span.change", { title, role: "img", "aria-label": title }, `${gain > 0 ? "▲" : "▼"} ${points}`);
}

function growthCard() {
  const side = (title, changes) => {
    const row = (change) => h("li", topicLink(numbered.get(change.topic)), h("span.value", fromTo(change)));
    const others = changes.length - CHANGES_LISTED;
    const junkLast = d3.sort(changes, (change) => numbered.get(change.topic).flags.includes("junk"));
    return h(
      "div",
      h("h4", title, others > 0 && h("span.note", `${count(others)} more in the table`)),
      changes.length ? h("ol.links", junkLast.slice(0, CHANGES_LISTED).map(row)) : note("None."),
    );
  };
  const having = (trend) => growth.changes.filter((change) => trendOf(change) === trend);
  const compared = `share of ${earlierTokens()}`;
  if (!growth.changes.length)
    return h("section.card.growth", note(`No topic’s ${compared} differs clearly from its share since.`));
  return h(
    "section.card.growth",
    h("h3", "Growing and shrinking"),
    note(`Each topic’s ${compared}, and from then on. Only changes beyond chance are listed.`),
    h("div.row", side("Growing", having("growing")), side("Shrinking", having("shrinking").reverse())),
  );
}

// The data, and the pieces that every view uses. The scripts are joined into one module, in the order that
// report.html lists. Users' text reaches the page only as text nodes and attributes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const { topics, words, totals, time, group, run, scope, growth } = data;

// White text has a contrast of at least 4.5:1 on each colour.
const FAMILIES = ["#4269d0", "#bd5b00", "#1c8456", "#cf3a45", "#8956d0", "#0b7f97", "#bd428e", "#7d7700"];
const NO_FAMILY = "#6b7280";
const FLAGS = {
  dead: () => "Almost no text was given to this topic in training.",
  junk: (topic) =>
    "Its words are fillers, markup or encoded data, or much like those of the whole corpus." +
    (topic.remedy ? ` To remove them, prepare the corpus with ${topic.remedy}` : ""),
  repeated: (topic) =>
    "Its words come from passages that many documents repeat word for word. " +
    `If those are noise, prepare the corpus with ${topic.remedy}`,
  drifted: () => "None of its seed words is among its top words.",
  duplicate: (topic) => `It nearly repeats topic ${topic.duplicate_of}.`,
};

// A sub-topic is shown as a topic is, and has a `parent`. Its words follow those of the topics.
const subtopics = data.subtopics?.topics ?? [];
subtopics.forEach((child) => (child.words = child.words.map((id) => id + words.length)));
data.subtopics?.words.forEach((word, id) => {
  words.push(word);
  totals.push(data.subtopics.totals[id]);
});

[...topics, ...subtopics].forEach((topic) => {
  topic.colour = FAMILIES[topic.family] ?? NO_FAMILY;
  topic.children = [];
  topic.top = topic.words.slice(0, 12).map((id) => words[id]);
  topic.terms = topic.name ? [topic.name] : topic.label.split(", ");
  topic.label = topic.name ?? topic.label;
});
// Merged and dropped topics leave gaps, so a topic's number need not be its place in `topics`.
const numbered = d3.index(topics, (topic) => topic.number);
growth?.changes.forEach((change) => (numbered.get(change.topic).change = change));
const numberedChildren = d3.index(subtopics, (child) => child.number);
data.subtopics?.changes?.forEach((change) => (numberedChildren.get(change.topic).change = change));
for (const child of d3.sort(subtopics, (each) => -each.share)) {
  child.parent = numbered.get(child.parent);
  child.colour = child.parent.colour;
  child.parent.children.push(child);
}
const largest = d3.sort(topics, (topic) => -topic.share);

const ALL_TOKENS = scope.window ? "the window’s tokens" : "all tokens";
const count = d3.format(",");
const finest = subtopics.length || topics.length;
const percent = d3.format(finest > 3000 ? ".3%" : finest > 150 ? ".2%" : ".1%");
const axisPercent = d3.format(".3~p");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const clip = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
// Keeps right-to-left text from reordering its neighbours.
const isolate = (text) => (RIGHT_TO_LEFT.test(text) ? `\u2068${text}\u2069` : text);
const nounOf = (topic) => (topic.parent ? "sub-topic" : "topic");
const topicTitle = (topic) =>
  `${topic.parent ? "Sub-topic" : "Topic"} ${topic.number}: ${isolate(topic.label)}`;
const topicName = (topic) => `${topic.number}: ${topic.label}`;
const slug = (topic) => `${topic.parent ? "sub" : ""}topic-${topic.number}`;
const address = (topic) => `#${slug(topic)}`;

/** h("a.link", {href}, ...children). Attributes named on… are listeners; empty children are skipped. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const tint = (topic) => ({ style: `--colour:${topic.colour}` });
const chip = (topic) => h(topic.parent ? "span.chip.child" : "span.chip", tint(topic), topic.number);
const bar = (fraction, kind = "") => h(`span.bar${kind}`, { style: `width:${100 * fraction}%` });
const note = (...children) => h("p.note", children);
const topicLink = (topic) =>
  h("a.topic-link", { href: address(topic) }, chip(topic), h("span.label", { dir: "auto" }, topic.label));
const flagsOf = (topic) => topic.flags.map((flag) => h("span.flag", { title: FLAGS[flag]?.(topic) }, flag));
const card = (title, about, ...children) => h("section.card", h("h3", title), about && note(about), children);

/** A table that may be wider than the screen. It takes focus so that the arrow keys scroll it. */
function scrolling(label, table) {
  // A browser takes what lies under the sticky heads, or under the sticky first column, to be in sight.
  const onfocusin = ({ target }) => {
    const cell = target.closest("td, th");
    if (!cell || !target.matches(":focus-visible")) return;
    const corner = table.querySelector("th");
    target.style.scrollMarginTop = `${cell.matches("td") ? corner.offsetHeight + 4 : 0}px`;
    target.style.scrollMarginLeft = `${cell.cellIndex ? corner.offsetWidth + 4 : 0}px`;
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  return h("div.scrolling", { tabindex: 0, role: "region", "aria-label": label, onfocusin }, table);
}

/** A box that holds `draw(width)`, and draws again when its width changes. */
function chart(draw) {
  let drawn;
  const box = h("div.chart");
  box.drawAt = (width) => {
    if (width && width !== drawn) fill(box, draw((drawn = width)));
  };
  const observer = new ResizeObserver(() => {
    if (box.isConnected) requestAnimationFrame(() => box.drawAt(box.clientWidth));
    else observer.disconnect();
  });
  observer.observe(box);
  return box;
}

/** Draws without waiting for the next frame, so that the page has its full height to scroll or print. */
function drawCharts(container) {
  const boxes = [...container.querySelectorAll(".chart")];
  const widths = boxes.map((box) => box.clientWidth);
  boxes.forEach((box, place) => box.drawAt(widths[place]));
}

const plot = (options) => Plot.plot({ style: { font: "inherit", overflow: "visible" }, ...options });
const TIP = { fill: "var(--card)", stroke: "var(--line)", fontSize: 12, lineHeight: 1.3, lineWidth: 26 };

/** Fills `container` with the first items, and gives `button` the job of adding more. */
function pager(name, container, draw, step) {
  let rest = [];
  const add = (number) => {
    const added = rest.splice(0, number).map(draw);
    container.append(...added);
    button.hidden = !rest.length;
    button.textContent = `Show ${Math.min(step, rest.length)} more of ${count(rest.length)}`;
    return added;
  };
  const more = () => {
    add(step)[0].querySelector("a")?.focus();
    choose({ [name]: container.childElementCount });
  };
  const button = h("button.more", { onclick: more });
  const show = (items) => {
    rest = [...items];
    fill(container);
    add(printing ? rest.length : Math.max(step, chosenNumber(name, step)));
  };
  return { button, show };
}

/**
 * A table of topics. A column is {id, title, cell, key, kind, help}. `show(rows, usual)` sorts by the column
 * that the reader chose, or else by the one whose id is `usual`, or else leaves the rows in their order.
 * `listed()` gives them all in that order, and `visible()` those that the reader has paged to.
 */
function topicTable(columns, onrow = () => ({})) {
  let shown, listed;
  const body = h("tbody");
  const cells = (topic) => columns.map(({ kind, cell }) => h("td", { class: kind }, cell(topic)));
  const pages = pager(
    "rows",
    body,
    (topic) => h("tr", { ...tint(topic), ...onrow(topic) }, cells(topic)),
    60,
  );
  const sortBy = (place) => {
    const now = heads[place].getAttribute("aria-sort");
    const ascending = now ? now === "descending" : place === 0;
    choose({ sort: columns[place].id, ascending });
    show(...shown);
  };
  const head = ({ title, kind, help }, place) => {
    const button = h("button", { title: help, onclick: () => sortBy(place) }, title);
    // Chromium repeats a table's heads on each sheet of paper, but leaves any buttons in them blank.
    return h("th", { scope: "col", class: kind }, printing ? h("span", title) : button);
  };
  const heads = columns.map(head);
  function show(rows, usual) {
    shown = [rows, usual];
    const place = columns.findIndex((column) => column.id === (choices.get("sort") ?? usual));
    const sign = choices.has("ascending") ? 1 : -1;
    heads.forEach((each) => each.removeAttribute("aria-sort"));
    heads[place]?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    listed = place < 0 ? rows : d3.sort(rows, (topic) => sign * columns[place].key(topic));
    pages.show(listed);
  }
  return {
    table: h("table", h("thead", h("tr", heads)), body),
    more: pages.button,
    show,
    listed: () => listed,
    visible: () => listed.slice(0, body.childElementCount),
  };
}

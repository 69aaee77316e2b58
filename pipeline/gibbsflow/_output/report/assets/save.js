// Saving a chart as an SVG file that stands alone, and its figures as CSV.

const SAVED = { width: 720, margin: 16, font: "Helvetica, Arial, sans-serif" };
// The rule of `gibbsflow export --format csv`, for text that a spreadsheet would take for a formula.
const FORMULA = /^'*(?:[\t\r\n]|[\s\p{Z}\p{C}]*[-=+@＝＋－＠])/u;
const NOT_IN_XML = /[^\t\n\r -\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/** `rows()` gives objects with these `columns`. Without the byte-order mark, Excel guesses an encoding. */
function csvOf({ columns, rows }) {
  const lines = [columns, ...rows().map((row) => columns.map((name) => row[name]))];
  return `\ufeff${lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("")}`;
}

/** The columns with which a row about a topic starts. */
const topicColumns = (topic) => ({
  subtopic: topic.parent && topic.number,
  topic: (topic.parent ?? topic).number,
  label: topic.label,
});
const columnsFor = (topic, columns) => (topic.parent ? ["subtopic", ...columns] : columns);

/** For the caption of a table's chart, which has only the rows that the reader has paged to. */
const someTopics = (shown) =>
  shown.length < topics.length
    ? `It shows ${count(shown.length)} of the ${count(topics.length)} topics. `
    : "";

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size) {
  ruler.font = `${size}px ${SAVED.font}`;
  return ruler.measureText(text).width;
}

/** Lines of at most `width`, broken between words. */
function wrapped(text, size, width) {
  const lines = [];
  for (const word of text.split(" ")) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && textWidth(longer, size) <= width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}

/** Takes out of a chart what needs the page: tips, links, styles, and colours that are given by name. */
function detach(drawing) {
  const light = document.styleSheets[0].cssRules[0].style; // A saved chart is for paper, even in dark mode.
  const colour = (_, name) => light.getPropertyValue(name ?? "--muted").trim();
  drawing.querySelectorAll("style, [aria-label=tip]").forEach((each) => each.remove());
  drawing.querySelectorAll("a").forEach((link) => link.replaceWith(...link.childNodes));
  for (const element of [drawing, ...drawing.querySelectorAll("*")]) {
    for (const name of ["fill", "stroke"].filter((each) => element.hasAttribute(each))) {
      element.setAttribute(name, element.getAttribute(name).replace(/var\((.*)\)|currentColor/, colour));
    }
  }
}

/** The chart between its title and its caption. */
function svgOf({ title, caption, draw }) {
  const { margin, font } = SAVED;
  const drawing = draw(SAVED.width);
  const width = Math.max(SAVED.width, drawing.getAttribute("width"));
  detach(drawing);
  const svg = d3.create("svg").attr("font-family", font).attr("role", "img");
  svg.append("title").text(title);
  svg.append("rect").attr("width", "100%").attr("height", "100%").attr("fill", "#fff");
  let y = margin;
  const write = (text, size, weight) => {
    for (const line of wrapped(text, size, weight === "bold" ? 0.9 * width : width)) {
      y += 1.35 * size;
      const written = svg.append("text").text(line).attr("x", margin).attr("y", y);
      written.attr("font-size", size).attr("font-weight", weight).attr("fill", "#1b1f27");
    }
    y += size;
  };
  write(title, 15, "bold");
  const inner = svg.append("g").attr("transform", `translate(${margin},${y})`).attr("font-size", 11.5);
  for (const name of ["fill", "text-anchor"]) inner.attr(name, drawing.getAttribute(name));
  inner.node().append(...drawing.childNodes);
  y += Number(drawing.getAttribute("height"));
  write(caption, 11, "normal");
  const size = [width + 2 * margin, Math.ceil(y + margin / 2)];
  svg
    .attr("width", size[0])
    .attr("height", size[1])
    .attr("viewBox", `0 0 ${size.join(" ")}`);
  const markup = new XMLSerializer().serializeToString(svg.node());
  return `<?xml version="1.0" encoding="UTF-8"?>\n${markup.replace(NOT_IN_XML, "\ufffd")}\n`;
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * The two buttons of a figure, which is {title, caption, draw(width), columns, rows()}. `figure` is a function
 * that gives it, so that what is saved follows the reader's choices.
 */
function saveButtons(name, figure) {
  const button = (label, what, type, content) => {
    const file = `${name}.${label.toLowerCase()}`;
    const onclick = () => download(file, type, content(figure()));
    const title = `Save ${what} as ${file}`;
    return h("button", { title, "aria-label": title, onclick }, label);
  };
  return h(
    "div.save",
    button("SVG", "the chart", "image/svg+xml", svgOf),
    button("CSV", "its figures", "text/csv", csvOf),
  );
}

/** An axis of names, which may repeat, with the margin that it needs. The marks give the names' places. */
function nameAxis(names) {
  const short = names.map((name) => isolate(clip(name, 64)));
  return {
    axis: {
      type: "band",
      domain: d3.range(names.length),
      tickFormat: (at) => short[at],
      tickSize: 0,
      label: null,
    },
    margin: 14 + (d3.max(short, (name) => textWidth(name, 11.5)) ?? 0),
  };
}

/**
 * The page draws lists of bars as HTML, which wraps and links. This is the same for a file. A row is
 * {name, value, colour}, and may have a paler `whole` behind it or an interval from `low` to `high`.
 */
function drawBars(rows, width, label, tickFormat) {
  const names = nameAxis(rows.map((row) => row.name));
  const y = (_, place) => place;
  return plot({
    width,
    height: 20 * rows.length + 44,
    marginLeft: names.margin,
    marginTop: 0,
    marginBottom: 44,
    x: {
      label,
      tickFormat,
      grid: true,
      labelAnchor: "center",
      labelArrow: false,
      labelOffset: 34,
      nice: true,
    },
    y: names.axis,
    marks: [
      Plot.barX(rows, { y, x1: 0, x2: "whole", fill: "var(--line)" }),
      Plot.barX(rows, { y, x1: 0, x2: "value", fill: (row) => row.colour }),
      Plot.ruleY(rows, { y, x1: "low", x2: "high", stroke: "var(--ink)", strokeWidth: 1.2 }),
    ],
  });
}

// Topics over time: each topic's share of the tokens in each period.

const dated = time?.unit !== "number";
const periods = (time?.documents ?? []).map((documents, place) => {
  const [start, end] = time.edges
    .slice(place, place + 2)
    .map((edge) => (dated ? new Date(1000 * edge) : edge));
  const whole = !dated && end - start === 1;
  const middle = dated ? new Date((+start + +end) / 2) : whole ? start : (start + end) / 2;
  const [left, right] = whole ? [start - 0.5, end - 0.5] : [start, end];
  return { place, documents, tokens: time.tokens[place], start, end, left, right, middle };
});
const filled = periods.filter((period) => period.tokens);
const hasTrends = filled.length > 1;
const hasGaps = filled.length < periods.length;

function periodName({ start, end }) {
  if (!dated) return end - start === 1 ? `${start}` : `${start} to under ${end}`;
  const day = "%-d %b %Y";
  const formats = {
    minute: `${day}, %H:%M`,
    hour: `${day}, %H:%M`,
    day,
    week: `Week of ${day}`,
    month: "%B %Y",
    quarter: "Q%q %Y",
    year: "%Y",
  };
  return time.unit in formats
    ? d3.utcFormat(formats[time.unit])(start)
    : `${start.getUTCFullYear()}–${end.getUTCFullYear() - 1}`;
}

// A Gaussian mean over nearby periods, weighted by their tokens. Few periods are left as they are.
const smoothed = filled.length >= 24;
const spread = smoothed ? periods.length / 55 : 1e-3;
const smoothing = filled.map((at) => {
  const weights = filled.map(
    (other) => other.tokens * Math.exp(-0.5 * ((other.place - at.place) / spread) ** 2),
  );
  const total = d3.sum(weights);
  return weights.map((weight, index) => [index, weight / total]).filter(([, weight]) => weight > 1e-4);
});

function series(topic) {
  if (topic.series) return topic.series;
  const estimates = filled.map((period) => estimate(time, topic, period.place));
  return (topic.series = filled.map((period, at) => ({
    ...period,
    ...estimates[at],
    topic,
    smooth: d3.sum(smoothing[at], ([index, weight]) => weight * estimates[index].share),
  })));
}

/** A period in a CSV file. It runs from `start` to just before `end`. */
function periodColumns(period) {
  const moment = d3.utcFormat(["minute", "hour"].includes(time.unit) ? "%Y-%m-%d %H:%M" : "%Y-%m-%d");
  const [start, end] = [period.start, period.end].map((edge) => (dated ? moment(edge) : edge));
  return { period: periodName(period), start, end, documents: period.documents, tokens: period.tokens };
}

const PERIOD_COLUMNS = ["period", "start", "end", "documents", "tokens"];
const TREND_COLUMNS = ["topic", "label", ...PERIOD_COLUMNS, "share", "low", "high", "smoothed"];

const trendRows = (topic) =>
  series(topic).map((point) => ({
    ...point,
    ...topicColumns(topic),
    ...periodColumns(point),
    smoothed: +point.smooth.toFixed(6),
  }));

/**
 * Points for a line or an area through a topic's series. Each `stretch` of periods with text is a shape of
 * its own, from its first period's start to its last one's end, so nothing is drawn over a gap.
 */
function outline(points) {
  const isEmpty = (place) => !periods[place]?.tokens;
  let stretch = 0;
  return points.flatMap((point) => {
    const [opens, closes] = [isEmpty(point.place - 1), isEmpty(point.place + 1)];
    if (opens) stretch += 1;
    const stops = [...(opens ? [point.left] : []), point.middle, ...(closes ? [point.right] : [])];
    return stops.map((x) => ({ ...point, x, stretch }));
  });
}

function lateness(topic) {
  const shares = sharesAlong(time, topic).perMillion[topic.number];
  return d3.sum(shares, (share, place) => share * place) / (d3.sum(shares) || 1);
}

const peak = (topic) => d3.greatest(series(topic), (point) => point.smooth);

/** Names the highest bar, and the highest point of the smoothed line too if that lies elsewhere. */
function peaks(topic) {
  const highest = d3.greatest(series(topic), (point) => point.share);
  const bars = `The highest bar is ${periodName(highest)}, with ${percent(highest.share)}.`;
  return peak(topic) === highest
    ? bars
    : `${bars} The smoothed line peaks around ${periodName(peak(topic))}.`;
}

const timeAxis = (width) => ({
  type: dated ? "utc" : "linear",
  domain: [periods[0].left, periods.at(-1).right],
  label: null,
  ticks: Math.max(2, Math.min(width / 75, periods.length)),
  tickSize: 4,
});

function sparkline(topic) {
  const x = d3.scaleLinear([+periods[0].left, +periods.at(-1).right], [0, 96]);
  const y = d3.scaleLinear([0, peak(topic).smooth || 1], [26, 2]);
  const area = d3
    .area()
    .x((point) => x(point.x))
    .y0(27)
    .y1((point) => y(point.smooth));
  const stretches = [...d3.group(outline(series(topic)), (point) => point.stretch).values()];
  const svg = d3.create("svg").attr("class", "spark").attr("viewBox", "0 0 96 28").attr("role", "img");
  svg.attr("aria-label", peaks(topic));
  for (const shape of [area, area.lineY1()]) {
    svg.append("path").attr("d", stretches.map((points) => shape.digits(1)(points)).join(""));
  }
  return svg.node();
}

function drawTrend(topic, width, height) {
  const points = series(topic);
  const barWidth = width / periods.length;
  // A period of few documents has a huge interval, which ends in an arrow so as not to flatten the bars.
  const highest = d3.max(points, (p) => p.share) || 0.01;
  const top = Math.min(1.5 * highest, d3.max(points, (p) => p.high) ?? highest);
  const tip = (p) =>
    `${periodName(p)}\n${percent(p.share)} of the tokens\n${intervalText(p)}\nin ${plural(p.documents, "document")}`;
  return plot({
    width,
    height,
    marginLeft: 36,
    marginRight: 6,
    marginTop: 10,
    x: timeAxis(width),
    y: {
      label: null,
      grid: true,
      ticks: height / 55,
      tickSize: 0,
      tickFormat: axisPercent,
      domain: [0, top],
    },
    ariaLabel: `Share of ${nounOf(topic)} ${topic.number} over time. ${peaks(topic)}`,
    marks: [
      Plot.rectY(points, {
        x1: "left",
        x2: "right",
        y: "share",
        fill: topic.colour,
        fillOpacity: smoothed ? 0.28 : 0.6,
        inset: barWidth > 4 ? 0.5 : 0,
      }),
      Plot.ruleX(points, {
        className: "intervals",
        x: "middle",
        y1: "low",
        y2: (p) => Math.min(p.high, top),
        stroke: "var(--ink)",
        strokeOpacity: smoothed ? 0.4 : 0.9,
        strokeWidth: Math.min(1.2, barWidth / 5),
      }),
      Plot.dot(points, {
        className: "arrows",
        filter: (p) => p.high > top,
        x: "middle",
        y: () => top,
        symbol: "triangle",
        r: 2.5,
        fill: "var(--ink)",
      }),
      smoothed
        ? Plot.line(outline(points), {
            x: "x",
            z: "stretch",
            y: "smooth",
            stroke: topic.colour,
            strokeWidth: 2,
            curve: "monotone-x",
          })
        : null,
      Plot.ruleY([0], { stroke: "var(--faint)" }),
      Plot.tip(points, Plot.pointerX({ ...TIP, x: "middle", y: "share", title: tip })),
    ],
  });
}

const TREND_KEY =
  "Bars are the share of each period’s tokens, and thin lines their intervals." +
  (smoothed ? " The thick line is smoothed." : "");

const trendChart = (topic, height) => [
  chart((width) => drawTrend(topic, width, height)),
  saveButtons(`${slug(topic)}-over-time`, () => ({
    title: topicTitle(topic),
    caption: `${TREND_KEY} ${note(datesNote()).textContent}${assumed(time)}`,
    draw: (width) => drawTrend(topic, width, 260),
    columns: columnsFor(topic, TREND_COLUMNS),
    rows: () => trendRows(topic),
  })),
];

/** Where a band has the most room for a text, which may cross a narrow gap but not lie in one. */
function roomFor(text, band, x) {
  const half = 3.3 * text.length + 3;
  const stops = band.map((point) => x(point.x));
  const edge = (side) =>
    d3.scaleLinear(
      stops,
      d3.map(band, (point) => point[side]),
    );
  const [low, high] = [edge("low"), edge("high")];
  const inGap = (at) => band[d3.bisect(stops, at) - 1].stretch !== band[d3.bisect(stops, at)].stretch;
  const spots = d3.range(stops[0] + half + 2, stops.at(-1) - half - 2, 6).flatMap((at) => {
    const across = d3.range(-1, 1.01, 0.25).map((step) => at + step * half);
    if (across.filter(inGap).length > 2) return [];
    return { text: isolate(text), x: x.invert(at), low: d3.max(across, low), high: d3.min(across, high) };
  });
  return d3.greatest(spots, (spot) => spot.high - spot.low);
}

/** Topics as bands, the first lowest. Each has the longest label that fits, down to its bare number. */
function drawBands(shown, width) {
  const height = 460;
  const floor = filled.map(() => 0);
  const bands = shown.map((topic, place) =>
    outline(
      series(topic).map((point, at) => ({
        ...point,
        shade: place % 2 ? 0.34 : 0.52,
        low: floor[at],
        high: (floor[at] += point.smooth),
      })),
    ),
  );
  const top = +d3.max(floor).toPrecision(3) || 1;
  const x = d3.scaleLinear(timeAxis(width).domain.map(Number), [40, width - 4]);
  const fits = (spot) => spot && ((spot.high - spot.low) / top) * height > 10;
  const labels = bands.flatMap((band) => {
    const { number, terms } = band[0].topic;
    const names = [...[terms.slice(0, 2).join(", ")].filter((both) => both.length <= 24), terms[0]];
    const texts = [...names.map((each) => `${number} ${clip(each, 24)}`), `${number}`];
    return texts.map((text) => roomFor(text, band, x)).find(fits) ?? [];
  });
  const points = bands.flat();
  return plot({
    width,
    height,
    marginLeft: 40,
    marginRight: 4,
    marginTop: 10,
    x: timeAxis(width),
    y: { label: null, tickFormat: axisPercent, tickSize: 0, ticks: 5, domain: [0, top] },
    ariaLabel: "The shares of the largest topics over time, stacked",
    marks: [
      Plot.areaY(points, {
        x: "x",
        y1: "low",
        y2: "high",
        z: (p) => `${p.topic.number} ${p.stretch}`,
        className: "bands",
        fill: (p) => p.topic.colour,
        fillOpacity: (p) => p.shade,
        stroke: "var(--card)",
        strokeWidth: 1,
        curve: "monotone-x",
        href: (p) => address(p.topic),
        title: (p) => `${p.topic.number}: ${isolate(p.topic.label)}`,
      }),
      Plot.text(labels, {
        x: (label) => (dated ? new Date(label.x) : label.x),
        y: (label) => (label.low + label.high) / 2,
        text: "text",
        fill: "var(--ink)",
        fontWeight: 550,
        pointerEvents: "none",
      }),
    ],
  });
}

function datesNote() {
  const leftOut = [
    [time.without - time.unread - time.remote, "without a date"],
    [time.unread, "with a value that is not a date"],
    [time.remote, "dated far from all the rest"],
  ].flatMap(([documents, why]) => (documents ? [`${plural(documents, "document")} ${why}`] : []));
  return [
    ["By ", dated ? time.unit : "value", ", from the column ", h("bdi.column", time.column), ". "],
    time.order && `Dates were read ${time.order.replace("-", " ")}. `,
    time.reading === "spreadsheet" && "Its numbers were read as a spreadsheet’s dates. ",
    hasGaps && "Periods without text are left blank. ",
    leftOut.length > 0 && `Left out: ${leftOut.join("; ")}. `,
  ];
}

function sizesCard() {
  const [title, caption] = ["Documents in each period", "A period with few documents gives a noisy share."];
  const draw = (width) =>
    plot({
      width,
      height: 130,
      marginRight: 4,
      x: timeAxis(width),
      y: { label: null, grid: true, ticks: 3, tickSize: 0, tickFormat: "~s" },
      ariaLabel: title,
      marks: [
        Plot.rectY(periods, {
          x1: "left",
          x2: "right",
          y: "documents",
          fill: "var(--faint)",
          inset: width / periods.length > 4 ? 0.5 : 0,
          title: (p) => `${periodName(p)}: ${plural(p.documents, "document")}`,
          tip: TIP,
        }),
      ],
    });
  const rows = () => periods.map(periodColumns);
  return card(
    title,
    caption,
    chart(draw),
    saveButtons("documents-over-time", () => ({ title, caption, draw, columns: PERIOD_COLUMNS, rows })),
  );
}

function overTime() {
  if (!filled.length)
    return card("Topics over time", ["No document has both words and a date. ", datesNote()]);
  if (!hasTrends)
    return card("Topics over time", [
      `All dated text falls in one period, ${periodName(filled[0])}, so there is no trend to show. `,
      datesNote(),
    ]);
  const orders = {
    "Earliest first": lateness,
    "Latest first": (topic) => -lateness(topic),
    "Largest first": (topic) => -topic.share,
  };
  const grid = h("div.multiples");
  const pages = pager("charts", grid, (topic) => h("div", topicLink(topic), trendChart(topic, 120)), 24);
  const arrange = () =>
    pages.show(
      d3.sort(
        topics.filter((topic) => topic.share),
        orders[select.value],
      ),
    );
  const reorder = () => {
    choose({ order: select.value });
    arrange();
  };
  const select = h(
    "select",
    { "aria-label": "Order of the topics", onchange: reorder },
    Object.keys(orders).map((name) => h("option", name)),
  );
  if (Object.hasOwn(orders, choices.get("order"))) select.value = choices.get("order");
  arrange();
  const shown = d3.sort(largest.slice(0, 24), lateness);
  const legend = h(
    "ol.legend",
    d3.reverse(shown).map((topic) => h("li", topicLink(topic))),
  );
  const bands = chart((width) => {
    const svg = drawBands(shown, width);
    svg.querySelectorAll("a").forEach((link) => link.setAttribute("tabindex", -1)); // The legend has them.
    return svg;
  });
  const stacked =
    (shown.length < topics.length ? `The ${shown.length} largest topics’ shares` : "Each topic’s share") +
    ` of the tokens${smoothed ? ", smoothed" : ""}. `;
  const save = saveButtons("topics-over-time", () => ({
    title: "Topics over time",
    caption:
      `${stacked}${note(datesNote()).textContent}` +
      `From the top: ${d3.reverse(shown).map(topicName).map(isolate).join("; ")}.`,
    draw: (width) => drawBands(shown, width),
    columns: TREND_COLUMNS,
    rows: () => shown.flatMap(trendRows),
  }));
  return [
    card("Topics over time", [stacked, datesNote()], bands, note("The bands, from the top:"), legend, save),
    h(
      "section.card",
      h(
        "div.toolbar",
        h("div", h("h3", "Topic by topic"), note(`${TREND_KEY} Each chart has its own scale.`)),
        select,
      ),
      assumptions(time),
      grid,
      pages.button,
    ),
    sizesCard(),
  ];
}

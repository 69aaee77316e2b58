// How the run went: convergence, speed, what was dropped and stripped, and the settings.

const brief = (value) => d3.format(".3~s")(value).replace("G", "B");
const pairs = (rows) =>
  h(
    "dl.pairs",
    rows.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", h("bdi", value)))),
  );

function duration(seconds) {
  if (seconds < 90) return `${d3.format(".3~r")(seconds)} s`;
  return seconds < 5400 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function curve(name, title, about, format, zero = false) {
  const points = run.curves[name];
  // A curve that has levelled off spans so little that only Plot's own format tells its ticks apart.
  const tickFormat = zero ? format : undefined;
  const draw = (width) =>
    plot({
      width,
      height: 210,
      marginLeft: 60,
      marginRight: 12,
      marginTop: 10,
      marginBottom: 38,
      x: {
        label: "Iteration",
        labelAnchor: "center",
        labelArrow: false,
        ticks: Math.min(width / 80, run.iterations),
        tickFormat: ",d",
        domain: [0, run.iterations],
      },
      y: { label: null, grid: true, ticks: 4, tickSize: 0, nice: true, zero, tickFormat },
      ariaLabel: `${title} by iteration, ending at ${format(points.at(-1)[1])}`,
      marks: [
        run.merging &&
          Plot.rect([run.merging], { x1: "first", x2: "last", fill: "currentColor", fillOpacity: 0.08 }),
        Plot.line(points, { stroke: "var(--accent)", strokeWidth: zero ? 1 : 2 }),
        Plot.dot(points.slice(-1), { fill: "var(--accent)" }),
        Plot.tip(
          points,
          Plot.pointerX({
            ...TIP,
            x: (p) => p[0],
            y: (p) => p[1],
            title: (p) => `Iteration ${count(p[0])}\n${format(p[1])}`,
          }),
        ),
      ],
    });
  const rows = () => points.map(([iteration, value]) => ({ iteration, [name]: value }));
  const figure = { title, caption: about, draw, columns: ["iteration", name], rows };
  const save = saveButtons(name.replaceAll("_", "-"), () => figure);
  return points.length > 0 && card(title, about, chart(draw), save);
}

function merging() {
  if (!run.merging) return "";
  const { topics: first } = run.merging;
  return (
    `The run began with ${count(first)} topics and merged them in the shaded stretch. ` +
    "The curve steps there, and where any learning of the priors begins. "
  );
}

/** Compares the last two fifths of the run since any merges, each by its mean, as single iterations are noisy. */
function verdict() {
  const from = run.merging?.last ?? 0;
  const fifth = (n) =>
    d3.mean(
      run.curves.log_likelihood.filter(([at]) => Math.ceil((5 * (at - from)) / (run.iterations - from)) === n),
      (point) => point[1],
    );
  const gain = fifth(5) - fifth(4);
  if (run.iterations < 50 || Number.isNaN(gain))
    return "The run is too short to tell whether it has levelled off.";
  return gain > 0.01
    ? "It was still rising at the end, so more --iterations may help."
    : "It had levelled off by the end.";
}

function droppedCard() {
  const {
    documents_read: read = run.documents,
    stop_word_tokens: stopped = 0,
    non_word_tokens: nonWords = 0,
    filters = [],
    unfiltered_tokens: unfiltered,
    duplicates,
  } = run.dropped ?? {};
  // Different nights drop many of the same words, so only their tokens add up.
  const filterName = (each) =>
    run.nights > 1 ? each.filter : `${each.filter} (${plural(each.words, "word")})`;
  const deduped = run.settings.Preparing.dedupe;
  const others = [
    run.settings.Preparing.test_fraction > 0 && "Test documents",
    deduped && "Pruned from copies",
  ];
  const fates = [
    ["In the topics", scope.tokens],
    ["In dropped topics", scope.dropped],
    ["Before the window", scope.expired],
    [`In ${scope.untrainedAs}`, Math.max(scope.untrained, 0)],
    ["Stop words", stopped],
    ["Numbers and single letters", nonWords],
    ...filters.map((each) => [filterName(each), each.tokens]),
    [others.filter(Boolean).join("; "), unfiltered],
  ].filter(([, tokens]) => tokens);
  const all = d3.sum(fates, ([, tokens]) => tokens);
  const row = ([name, tokens], place) =>
    h(
      "li",
      h("span", { title: name }, name),
      h("span.track", bar(tokens / all, place ? ".whole" : "")),
      h("span.value", count(tokens)),
    );
  const input = run.nights > 1 ? `The tokens of all ${count(run.nights)} nights` : "The input’s tokens";
  const [title, caption] = ["What was dropped", `${input}, by what became of them.`];
  const asBar = ([name, value], place) => ({ name, value, colour: place ? NO_FAMILY : FAMILIES[0] });
  const draw = (width) => drawBars(fates.map(asBar), width, "Tokens", brief);
  const rows = () => fates.map(([fate, tokens]) => ({ fate, tokens }));
  return card(
    title,
    caption,
    h("ol.bars.fates", fates.map(row)),
    pairs([
      ["Documents read", count(read)],
      ["Documents in the model", count(run.documents)],
      scope.window && ["Documents in the window", count(scope.documents)],
      [`Documents left with no ${scope.edits.dropped.length ? "topic" : "words"}`, count(run.empty)],
      duplicates != null && [
        deduped ? "Copies, left out of training" : "Copies of an earlier one",
        count(duplicates),
      ],
      time && ["Without a usable date", count(time.without)],
      group && ["Without a group", count(group.without)],
    ]),
    saveButtons("dropped", () => ({ title, caption, draw, columns: ["fate", "tokens"], rows })),
  );
}

/** What preparing found in raw text. Models of release 0.1 have no such record. */
function cleaningCard() {
  if (!run.dropped?.cleaning) return null;
  const { bytes_read: read, languages, stripped } = run.dropped.cleaning;
  const basis = ({ share }, place) => {
    if (run.settings.Preparing.language !== "auto") return "given";
    if (share == null) return place ? "from a later night" : "assumed";
    return `${Math.round(100 * share)}%${run.nights > 1 ? " of the first night" : ""}`;
  };
  const named = languages.map((language, place) => `${language.name} (${basis(language, place)})`);
  const text = pairs([
    ["Language", named.join(", ") || "Not looked for"],
    [
      "Stripped",
      stripped.length ? `${percent(d3.sum(stripped, (each) => each.bytes) / read)} of the text` : "Nothing",
    ],
    ...stripped.map((each) => [
      h("code", each.kind),
      `${percent(each.bytes / read)}, in ${plural(each.documents, "document")}`,
    ]),
  ]);
  return h("div.row", card("How the text was cleaned", "--language and --strip change this.", text));
}

function worstFitsCard() {
  if (!data.fits) return null;
  const fit = d3.format(".1f");
  const about =
    "The documents that the topics explain least. A fit is the mean log-likelihood of a document’s words, " +
    `and the average document’s is ${fit(data.fits.mean)}. ${data.noExcerpts ?? ""}`;
  const items = data.fits.worst.map((each) => documentItem(each, `fit ${fit(each.fit)}`));
  return h("div.row", card("Worst fits", about, h("ol.documents", items)));
}

function runPage() {
  const { device, workers } = run.hardware;
  const kinds = d3.rollups(
    workers,
    (same) => same.length,
    (each) => (device === "cpu" ? `${each.name}, ${plural(each.threads, "thread")}` : each.name),
  );
  const [least, most] = d3.extent(topics, (topic) => topic.alpha).map(d3.format(".3~g"));
  const speed = d3.median(run.curves.tokens_per_second, (point) => point[1]);
  const training = pairs([
    ["Iterations", count(run.iterations)],
    ["Time, without loading and compiling", duration(run.seconds)],
    speed && ["Tokens a second, at the median", brief(speed)],
    ...kinds.map(([name, n]) => [plural(n, `${device.toUpperCase()} worker`), name]),
    ["Alpha at the end", least === most ? least : `${least} to ${most}`],
    ["Beta at the end", d3.format(".3~g")(run.beta)],
    ["Flagged topics", count(topics.filter((topic) => topic.flags.length).length)],
  ]);
  const settings = Object.entries(run.settings).map(([stage, values]) => {
    const [given, unset] = [true, false].map((set) =>
      Object.entries(values).filter(([, value]) => (value != null) === set),
    );
    const rest = unset.length > 0 && note(`Off or automatic: ${unset.map(([name]) => name).join(", ")}.`);
    return card(
      `${stage} settings`,
      null,
      pairs(given.map(([name, value]) => [h("code", name), value])),
      rest,
    );
  });
  return [
    h(
      "div.row",
      curve(
        "log_likelihood",
        "Convergence",
        `Log-likelihood of a token. ${merging()}${verdict()}`,
        d3.format(".3~f"),
      ),
      curve(
        "held_out_perplexity",
        "Held-out perplexity",
        "On documents that training did not see. Lower is better.",
        d3.format(",.5~r"),
      ),
      curve("tokens_per_second", "Speed", "Tokens sampled a second.", brief, true),
    ),
    h(
      "div.row",
      card("Training", run.nights > 1 && "This and the curves are of the last night.", training),
      !scope.labelled && droppedCard(),
    ),
    worstFitsCard(),
    cleaningCard(),
    h("div.row", settings),
  ];
}

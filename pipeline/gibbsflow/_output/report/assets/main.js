// The address chooses the view, so the back button works and a topic can be linked to.

const [nav, main] = [document.querySelector("nav"), document.querySelector("main")];
const views = [
  { id: "overview", title: "Overview", draw: overview },
  { id: "topic", title: "Topic", draw: () => topicPage(chosen) },
  time && { id: "time", title: "Over time", draw: overTime },
  group && { id: "groups", title: "By group", draw: byGroup },
  { id: "run", title: "The run", draw: runPage },
].filter(Boolean);
const mergedInto = new Map(
  scope.edits.merged.flatMap(([first, ...others]) => others.map((each) => [each, first])),
);
let [view, chosen] = [views[0], largest[0]];
let notice = null;
let entry; // Names the present entry of the browser's history.
let lastFocused;
const places = new Map(); // Where each entry was left.
history.scrollRestoration = "manual";

main.style.setProperty("--digits", `${(subtopics.at(-1) ?? topics.at(-1)).number}`.length);
fill(
  nav,
  views.map((each) => (each.link = h("a", { href: `#${each.id}` }, each.title))),
);

/** The same address draws the same controls, so a control is known again by its place among them. */
const controls = () => [
  ...main.querySelectorAll(":is(a, button, input, select, .children summary, .scrolling):not(.chart *)"),
];

function currentPlace() {
  const table = main.querySelector(".scrolling");
  return {
    top: scrollY,
    inTable: [table?.scrollLeft, table?.scrollTop],
    focus: controls().indexOf(lastFocused),
  };
}

function returnTo({ top, inTable, focus }) {
  if (!nav.contains(document.activeElement) || focus >= 0) {
    (controls()[focus] ?? main).focus({ preventScroll: true });
  }
  main.querySelector(".scrolling")?.scrollTo(...inTable);
  scrollTo(0, top);
}

/** Sets the view, the topic and the choices. An address that names nothing leads to the overview. */
function readAddress() {
  const [, wanted, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const number = wanted.match(/^topic-(.*)$/)?.[1];
  const asked = /^\d+$/.test(number) && Number(number);
  const child = wanted.match(/^subtopic-(\d+)$/)?.[1];
  const topic = child ? numberedChildren.get(+child) : numbered.get(mergedInto.get(asked) ?? asked);
  const named = topic ? views[1] : views.find((each) => each.id === (wanted || "overview"));
  notice = null;
  if (mergedInto.has(asked)) notice = `Topic ${asked} was merged into topic ${topic.number}.`;
  else if (scope.edits.dropped.includes(asked)) notice = `Topic ${asked} was dropped from this model.`;
  else if (!named && child) notice = `This report has no sub-topic ${child}.`;
  else if (!named && number === undefined) notice = `This report has no view called “${wanted}”.`;
  else if (!named)
    notice = `This report has no topic ${number}. Its topics are numbered ${topics[0].number} to ${topics.at(-1).number}.`;
  view = named ?? views[0];
  chosen = topic || chosen;
  path = view === views[1] ? slug(chosen) : view.id;
  // A plain link that is followed for the first time finds the view as the reader last had it.
  const plain = !query && !history.state;
  choices = view.choices = new URLSearchParams(plain ? view.choices : query);
}

function draw() {
  views[1].link.href = address(chosen);
  views.forEach((each) => each.link.setAttribute("aria-current", each === view ? "page" : "false"));
  fill(main, notice && h("p.card.notice", { role: "alert" }, notice), view.draw());
  drawCharts(main);
}

/** Where a view opens for a reader who had scrolled so far. A search or a notice may lie below the news. */
function topOfView(scrolled) {
  if (document.querySelector(".news")?.offsetHeight && (notice || choices.has("search"))) {
    return main.offsetTop - nav.offsetHeight;
  }
  const above = nav.previousElementSibling;
  return Math.min(scrolled, above.offsetTop + above.offsetHeight);
}

function route(event) {
  const scrolled = scrollY;
  const step = document.activeElement.id; // The buttons that step through the topics keep the focus.
  places.set(entry, currentPlace());
  readAddress();
  entry = history.state ?? `${Math.random()}`;
  history.replaceState(entry, "");
  if (!notice) choose();
  draw();
  const top = topOfView(scrolled);
  if (!event) return scrollTo(0, top);
  const focus = controls().findIndex((control) => step && control.id === step);
  returnTo(places.get(entry) ?? { top, inTable: [0, 0], focus });
}

/** Paper has no button for more rows, so the view is drawn whole for it, and then as it was. */
function setPrinting(wanted) {
  if (wanted === printing) return;
  if (wanted) places.set(entry, currentPlace());
  printing = wanted;
  draw();
  if (!wanted) returnTo(places.get(entry));
}

addEventListener("hashchange", route);
addEventListener("focusin", (event) => (lastFocused = event.target));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", (event) => setPrinting(event.matches));
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "/") {
    event.preventDefault();
    if (view !== views[0]) {
      history.pushState(null, "", new URL("#overview", location.href));
      route(event);
    }
    main.querySelector("input").focus();
    main.querySelector("input").select();
  }
  document.getElementById({ ArrowLeft: "Previous", ArrowRight: "Next" }[event.key])?.click();
});
route();

// The address chooses the view, so the back button works and a topic can be linked to.

const [nav, main] = [document.querySelector("nav"), document.querySelector("main")];
const views = [
  { id: "overview", title: "Overview", draw: overview },
  { id: "topic", title: "Topic", draw: () => topicPage(chosen) },
  time && { id: "time", title: "Over time", draw: overTime },
  group && { id: "groups", title: "By group", draw: byGroup },
  { id: "run", title: "The run", draw: runPage },
].filter(Boolean);
let chosen = largest[0];
const scrolls = {}; // How far down each entry of the history was left.
let entry;
history.scrollRestoration = "manual";

main.style.setProperty("--digits", `${topics.length - 1}`.length);
fill(
  nav,
  views.map((view) => (view.link = h("a", { href: `#${view.id}` }, view.title))),
);

function route(event) {
  const [id, number] = location.hash.slice(1).split("-");
  const view = views.find((each) => each.id === id) ?? views[0];
  const focused = document.activeElement;
  const top = Math.min(scrollY, main.offsetTop - nav.offsetHeight);
  if (event) scrolls[entry] = scrollY;
  history.replaceState((entry = history.state ?? `${Math.random()}`), "");
  chosen = topics[Number(number)] ?? chosen;
  views[1].link.href = address(chosen);
  views.forEach((each) => each.link.setAttribute("aria-current", each === view ? "page" : "false"));
  fill(main, view.draw());
  if (!event) return;
  if (!nav.contains(focused)) (document.getElementById(focused.id) ?? main).focus({ preventScroll: true });
  scrollTo(0, scrolls[entry] ?? top);
}

addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "/") {
    event.preventDefault();
    if (!main.querySelector(".overview")) history.pushState(null, "", "#overview");
    route(event);
    main.querySelector("input").select();
  }
  document.getElementById({ ArrowLeft: "Previous", ArrowRight: "Next" }[event.key])?.click();
});
route();

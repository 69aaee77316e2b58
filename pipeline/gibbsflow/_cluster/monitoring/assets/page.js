// Asks the scheduler for the view that view.py makes, and shows it. Users' words are only ever set as text.

const MILLISECONDS_BETWEEN_LOOKS = 500;
const MILLISECONDS_FOR_AN_ANSWER = 5000;

const byId = (id) => document.getElementById(id);
const chosenOutput = () => new URLSearchParams(location.search).get("run") ?? "";

// Setting the same text again would clear what the reader has selected.
function say(id, text) {
  const element = byId(id);
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${Math.floor(seconds / 3600)} h`;
}

// Wraps `draw(data)` so that it runs only when `key(data)` has changed.
function onChange(key, draw) {
  let drawn;
  return (data) => {
    if (key(data) !== drawn) draw(data);
    drawn = key(data);
  };
}

const listRuns = onChange(JSON.stringify, ({ outputs, chosen }) => {
  const options = Object.entries(outputs).map(([key, label]) => new Option(label, key, false, key === chosen));
  byId("choice").replaceChildren(new Option("Current run", ""), ...options);
  byId("choice").hidden = options.length < 2 && !chosen;
});

const listTopics = onChange(JSON.stringify, (topics) => {
  const rows = topics.map(({ topic, name, words }) => {
    const label = name ? [element("b", name)] : [];
    return element("tr", element("td", topic), element("td", ...label, element("bdi", words.join(" "))));
  });
  byId("topics").replaceChildren(...rows);
});

const listStages = onChange(JSON.stringify, (stages) => {
  const items = stages.map(({ name, state, time }) => {
    const item = element("li", element("b", name), time ? `${state}, ${time}` : state);
    item.className = state;
    return item;
  });
  byId("stages").replaceChildren(...items);
  byId("stages").hidden = !items.length;
});

const showNews = onChange(JSON.stringify, (news) => {
  byId("news").hidden = !news;
  if (!news) return;
  const items = news.items.map(({ label, words }) => element("p", element("b", label), " ", element("bdi", words)));
  byId("news").replaceChildren(element("h2", news.headline), ...items);
});

const drawCharts = onChange(
  (run) => run.version,
  (run) => {
    const model = (name) => Bokeh.documents[0].get_model_by_name(name);
    model("addresses").factors = run.workers.worker.toReversed();
    for (const name of ["likelihood", "merging", "speed", "workers"]) model(name).data = run[name];
    model("phase").visible = run.merging.x.length > 0;
    byId("charts").style.setProperty("--workers", run.workers.worker.length);
    byId("memory").hidden = !run.workers.memory.some(Boolean);
  },
);

function showFigures({ outputs, run }) {
  const chosen = chosenOutput();
  const forgotten = chosen && !Object.hasOwn(outputs, chosen);
  listRuns({ outputs, chosen });
  say("forgotten", forgotten ? `The scheduler remembers no run of ${chosen}.` : "");
  say("output", run?.output ?? "No gibbsflow job has started on this cluster.");
  say("setback", run?.setback ?? "");
  listStages((run?.stages ?? []).map(({ seconds, ...rest }) => ({ ...rest, time: seconds && duration(seconds) })));
  showNews(run?.news ?? null);
  byId("figures").hidden = !run?.speed.x.length;
  if (!run) return;
  listTopics(run.topics);
  if (Bokeh.documents.length) drawCharts(run);
}

// `silence` is the seconds since the scheduler last answered, or 0 if it just did.
function showStatus(run, silence) {
  byId("lost").hidden = !silence;
  say("status", silence && run?.live ? "Connection lost" : (run?.status ?? ""));
  say("progress", run?.progress ?? "");
  say("age", run ? `${run.live ? "Last heard from" : "Ended"} ${duration(run.age + silence)} ago` : "");
}

async function ask() {
  const query = new URLSearchParams({ run: chosenOutput() });
  const answer = await fetch(`gibbsflow/view?${query}`, { signal: AbortSignal.timeout(MILLISECONDS_FOR_AN_ANSWER) });
  if (!answer.ok) throw new Error(answer.statusText);
  return answer.json();
}

async function follow() {
  let run = null;
  let answeredAt = Date.now();
  while (true) {
    const view = await ask().catch(() => null);
    if (view) {
      run = view.run;
      answeredAt = Date.now();
      showFigures(view);
    }
    showStatus(run, view ? 0 : (Date.now() - answeredAt) / 1000);
    await new Promise((resolve) => setTimeout(resolve, MILLISECONDS_BETWEEN_LOOKS));
  }
}

// The choice lives in the address, so that a reload or a shared link shows the same run.
byId("choice").addEventListener("change", ({ target }) => {
  const query = target.value ? `?${new URLSearchParams({ run: target.value })}` : "";
  history.replaceState(null, "", location.pathname + query);
});

document.title = "Dask: gibbsflow";
follow();

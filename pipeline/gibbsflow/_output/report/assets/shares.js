// A topic's share of a period's or a group's tokens, and what the interval around it means.

const assumed = (axis) =>
  "The 95% intervals take the topics as given, and " +
  (axis.cluster
    ? `are clustered by “${axis.cluster}”: documents that share its value are not taken as independent. `
    : "the documents as independent draws; consecutive rows with one id, such as passages, count as one " +
      "document. If documents come in clusters, such as speeches or authors, keep that column. ") +
  "An interval that ends in an arrow goes on beyond the chart.";

/** The `perMillion` and the `intervals` that hold this topic or sub-topic. `axis` is `time` or `group`. */
const sharesAlong = (axis, topic) => (topic.parent ? data.subtopics[axis === time ? "time" : "group"] : axis);

/** In a very large model, the smaller topics have no `low` and `high`. */
function estimate(axis, topic, place) {
  const { perMillion, intervals } = sharesAlong(axis, topic);
  const [low, high] = intervals[topic.number]?.map((ends) => ends[place] / 1e6) ?? [];
  return { share: perMillion[topic.number][place] / 1e6, low, high };
}

const intervalText = ({ low, high }) =>
  low === undefined ? "No interval" : `95% interval: ${percent(low)} to ${percent(high)}`;

function assumptions(axis) {
  const having = Object.keys(axis.intervals).length;
  return h(
    "p.note.assumed",
    assumed(axis),
    [" To choose the clusters, or to test a difference, use ", h("code", "gibbsflow effects --cluster"), "."],
    having < topics.length && ` Only the ${count(having)} largest topics have intervals.`,
  );
}

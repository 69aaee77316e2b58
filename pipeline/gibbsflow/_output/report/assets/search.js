// Finding topics by their words. A query is split, folded and stemmed as the corpus's text was.

const WORD = /[a-z](?:\+\+|#)|[\p{L}\p{M}\p{N}]+(?:['\u00b7\u200c\u200d\u05f3\u05f4][\p{L}\p{M}\p{N}]+)*/giu;
const CLITIC = /'s$|^(?:[cdjlmnst]|(?:jus|lors|puis)?qu|(?:a|da|de|ne|su)ll|un)'(?=\p{L}{2})/giu;
const TURKISH_ENDING = /'\p{L}+$/u;
const INVISIBLE = /[\u00ad\u200e\u200f\u2060\ufe00-\ufe0f\ufeff]/g;
// Accents, Hebrew points, and Arabic's tatweel, vowel signs and hamza, which writers often leave out.
const OPTIONAL_MARKS = /[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670]/g;
const VARIANTS = { ı: "i", ς: "σ", ٱ: "ا", ى: "ي", ی: "ي", ة: "ه", ک: "ك" };

const tidy = (text) => text.normalize("NFC").replaceAll("’", "'").replace(INVISIBLE, "");
const lower = (text) => tidy(text).replaceAll("İ", "i").toLowerCase();
const fold = (text) =>
  lower(text.normalize("NFKD"))
    .normalize("NFD")
    .replace(OPTIONAL_MARKS, "")
    .replace(/./gu, (letter) => VARIANTS[letter] ?? letter)
    .normalize("NFC");
const splitWords = (text) => tidy(text).match(WORD) ?? [];

/** Two words are the same if they share a key. `stemmer` comes from report.html, and may be null. */
const keysOf = (word) => [fold(word), ...(stemmer ? [fold(stemmer.stemWord(lower(word)))] : [])];

/** A word of the vocabulary also answers to its parts, as health_care does to health. */
const entryKeys = (word) => [...new Set([lower(word), ...splitWords(word)])].flatMap(keysOf);

const stopWords = new Set(data.search.stopWords.map(fold));
let wordIndex;

function idsOf(word) {
  wordIndex ??= d3.rollup(
    words.flatMap((entry, id) => entryKeys(entry).map((key) => ({ key, id }))),
    (same) => same.map((each) => each.id),
    (each) => each.key,
  );
  return keysOf(word).flatMap((key) => wordIndex.get(key) ?? []);
}

const idsStartingWith = (start) => [...wordIndex].flatMap(([key, ids]) => (key.startsWith(start) ? ids : []));

/** A piece such as c++ stays whole if the vocabulary has it so. One such as health-care is split. */
function termsOf(query) {
  const pieces = query.split(/\s+/).filter(Boolean);
  const clitic = data.search.turkish ? TURKISH_ENDING : CLITIC;
  const bare = (word) => (idsOf(word).length ? word : word.replace(clitic, ""));
  return pieces.flatMap((piece) => (idsOf(piece).length ? [piece] : splitWords(piece).map(bare)));
}

/** For each topic that a term finds, a score and the place of the word that matched, which may be -1. */
function matchesOf(term, alone) {
  const key = fold(term);
  const dropped = stopWords.has(key) || /^(\p{N}+|[a-z])$/u.test(key);
  const mayBeUnfinished = alone || !dropped;
  // Among other words, "us" is the stop word, and only "US" is the acronym.
  const isAcronym = (id) => stopWords.has(key) && /^[A-Z]+$/.test(words[id]);
  const exact = idsOf(term).filter((id) => alone || words[id] === term || !isAcronym(id));
  const ids = new Set(exact.length || !mayBeUnfinished ? exact : idsStartingWith(key));
  const isNamed = (topic) =>
    key === `${topic.number}` ? alone : mayBeUnfinished && fold(topic.name ?? "").includes(key);
  const matches = new Map();
  for (const topic of [...topics, ...subtopics]) {
    const place = topic.words.findIndex((id) => ids.has(id));
    if (isNamed(topic)) matches.set(topic, { place, score: Number.MAX_VALUE });
    else if (place >= 0) matches.set(topic, { place, score: topic.counts[place] });
  }
  return matches;
}

/**
 * `found` has the topics and sub-topics that hold every term, most often first, each with the places of the
 * words that matched. Terms that no topic holds, such as stop words, are left out as they were from the text.
 */
function search(query) {
  const terms = termsOf(query);
  const matches = terms.map((term) => matchesOf(term, terms.length === 1));
  const counted = matches.filter((each) => each.size);
  const holders = [...topics, ...subtopics].filter(
    (topic) => counted.length && counted.every((each) => each.has(topic)),
  );
  const score = (topic) => d3.min(counted, (each) => each.get(topic).score);
  const places = (topic) => counted.map((each) => each.get(topic).place).filter((place) => place >= 0);
  return {
    found: new Map(d3.sort(holders, (topic) => -score(topic)).map((topic) => [topic, places(topic)])),
    leftOut: terms.filter((_, term) => !matches[term].size),
  };
}

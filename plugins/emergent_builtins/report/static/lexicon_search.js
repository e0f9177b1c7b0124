// Matches the terms of a search against a lexicon's words, object names and attribute values.
const splitSymbols = (word) => word.split(" ").filter(Boolean);
const isDigit = (character) => /\d/.test(character ?? "");

// Returns whether the text contains the term, other than as part of a longer number.
function containsTerm(text, term) {
  for (let start = text.indexOf(term); start >= 0; start = text.indexOf(term, start + 1)) {
    const splitsNumber = (isDigit(term[0]) && isDigit(text[start - 1])) || (isDigit(term.at(-1)) && isDigit(text[start + term.length]));
    if (!splitsNumber) return true;
  }
  return false;
}

// Returns a predicate on an entry, { word, name, values }, for one term. All text is in lower case.
// The second argument describes the lexicon: its attribute names, its set of symbols, and whether each is one letter.
function parseSearchTerm(term, { attributeNames, symbols, isAlphabetic }) {
  const joinSymbols = (text) => splitSymbols(text).join(isAlphabetic ? "" : " ");
  const [, key, value] = term.match(/^(.*?)\s*=\s*(.*)$/) ?? [];
  const attribute = attributeNames.indexOf(key);
  if (attribute >= 0 && value) return (entry) => entry.values[attribute] === value;
  if (key === "message" && value) return (entry) => joinSymbols(entry.word) === joinSymbols(value);

  const separator = isAlphabetic ? "" : " ";
  const sequence = separator + joinSymbols(term) + separator;
  const matchesWord = (entry) => (separator + joinSymbols(entry.word) + separator).includes(sequence);
  const isInteger = (text) => /^\d+$/.test(text);
  const hasIntegerSymbols = [...symbols].some(isInteger);
  // A term that consists of symbols is part of a word, even if an attribute has such a value too.
  if (splitSymbols(term).every((part) => symbols.has(part) || (hasIntegerSymbols && isInteger(part)))) return matchesWord;
  return (entry) => [entry.word, entry.name, ...entry.values].some((text) => containsTerm(text, term)) || matchesWord(entry);
}

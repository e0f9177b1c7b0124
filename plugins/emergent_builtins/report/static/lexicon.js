// The lexicon browser: a grid or a list of words, with search, pagination, snapshots and audio.
const PAGE_SIZES = { columns: 20, rows: 50, words: 100 };

// Calls redraw(), and then restores the keyboard focus to the control of the same name.
function preserveFocus(redraw) {
  const name = document.activeElement.name;
  redraw();
  if (name) document.getElementsByName(name)[0]?.focus({ preventScroll: true });
}

// Returns, for each symbol, whether it is part of an n-gram of this size that occurs more than once.
function findRepeats(symbols, size) {
  const ngramCount = size ? Math.max(symbols.length - size + 1, 0) : 0;
  const ngrams = Array.from({ length: ngramCount }, (_, start) => symbols.slice(start, start + size).join(" "));
  const isRepeated = symbols.map(() => false);
  ngrams.forEach((ngram, start) => {
    if (ngrams.indexOf(ngram) !== ngrams.lastIndexOf(ngram)) isRepeated.fill(true, start, start + size);
  });
  return isRepeated;
}

function createMenu(name, title, options, selectedIndex, onChange) {
  const menu = createElement("select", { name });
  options.forEach((text, index) => menu.add(new Option(text, index)));
  menu.value = selectedIndex;
  menu.onchange = () => preserveFocus(() => onChange(Number(menu.value)));
  return createElement("label", {}, title, menu);
}

// Returns a button that plays one word in one condition, with its spectrogram and the listener's answer.
function createRecordingCard(recording, wordIndex) {
  const canvas = createElement("canvas", { width: 180, height: 100 });
  const card = createElement("button", {}, canvas, createElement("b", {}, `▶ ${recording.condition}`));
  card.onclick = () => playWord(recording, wordIndex, card);
  if (recording.tag) card.append(createElement("span", { className: "tag" }, recording.tag));
  if (recording.transcripts.length) card.append(createElement("div", {}, `recognised as ${recording.transcripts[wordIndex]}`));
  const answer = recording.answers[wordIndex].flatMap(([text, isCorrect]) => [
    " ",
    createElement("span", { className: isCorrect ? "correct" : "incorrect" }, text),
  ]);
  card.append(createElement("div", {}, "answer", ...answer));
  decodeWord(recording, wordIndex).then((samples) => drawSpectrogram(canvas, samples, recording.sampleRate));
  return card;
}

// Shows one lexicon of the page's data. A "row" is an index into its meanings and words.
// Groups share their attributes, so the previous group's state, if given, keeps each meaning in its cell.
function showLexicon(data, groupIndex, previousState = {}) {
  const lexicon = { attributes: data.attributes, turnSpeakers: [], snapshots: [], recordedRows: [], recordings: [], ...data.lexicons[groupIndex] };
  const attributeNames = lexicon.attributes.map(([name]) => name);
  const valueLabels = lexicon.attributes.map(([, values]) => values);
  const rowByMeaning = new Map(lexicon.meanings.map((meaning, row) => [meaning.join(), row]));
  const audioIndexByRow = new Map(lexicon.recordedRows.map((row, index) => [row, index]));
  // If every symbol is one letter, words are written without spaces.
  const isAlphabetic = lexicon.words.every((word) => splitSymbols(word).every((symbol) => /^(\p{L}\p{M}*|[-|])$/u.test(symbol)));
  // Lexicons are shown as grids if one has at least half of all combinations of values, and otherwise as lists.
  const combinationCount = valueLabels.reduce((product, values) => product * values.length, 1);
  const isDense = attributeNames.length > 1 && data.lexicons.some(({ words }) => 2 * words.length >= combinationCount);
  const state = {
    columns: 0,  // The attribute on each axis of the grid.
    rows: 1,
    fixedValues: [...lexicon.meanings[lexicon.recordedRows[0] ?? 0]],  // The values of the other attributes.
    ngramSize: 2,
    snapshotNumber: 0,  // 0 is the final lexicon; snapshots count from 1.
    selectedRow: lexicon.recordedRows[0] ?? (lexicon.snapshots.length ? 0 : -1),
    pageIndices: {},
    ...previousState,
  };
  const getWord = (row) => (state.snapshotNumber ? lexicon.snapshots[state.snapshotNumber - 1] : lexicon).words[row];
  const getValueLabels = (row) => lexicon.meanings[row].map((value, attribute) => valueLabels[attribute][value]);

  function renderTurn(turn) {
    const symbols = splitSymbols(turn);
    if (!symbols.length) return ["∅"];
    const isRepeated = findRepeats(symbols, state.ngramSize);
    return symbols.flatMap((symbol, index) => [
      index && !isAlphabetic ? " " : "",
      isRepeated[index] ? createElement("mark", {}, symbol) : symbol,
    ]);
  }

  // Returns the nodes of a word. The turns of a dialogue, which "|" separates, are labelled with their speakers.
  function renderWord(word) {
    if (word === null) return ["–"];
    const turns = ` ${word} `.split(/ \|(?= )/);
    if (turns.length === 1) return renderTurn(word);
    return turns.map((turn, index) => {
      const label = createElement("small", {}, lexicon.turnSpeakers[index] ?? `turn ${index + 1}`);
      return createElement("span", { className: "turn" }, label, ...renderTurn(turn));
    });
  }

  // Returns the rows that match all comma-separated terms of the query.
  function searchRows() {
    const toLowerCase = (text) => (text ?? "").toLowerCase();
    const rows = [...lexicon.words.keys()];
    const terms = toLowerCase(getElement("search").value).split(",").map((term) => term.trim()).filter(Boolean);
    if (!terms.length) return rows;
    const symbols = new Set(rows.flatMap((row) => splitSymbols(toLowerCase(getWord(row)))));
    const predicates = terms.map((term) => parseSearchTerm(term, { attributeNames: attributeNames.map(toLowerCase), symbols, isAlphabetic }));
    return rows.filter((row) => {
      const entry = { word: toLowerCase(getWord(row)), name: toLowerCase(lexicon.objectNames?.values[row]), values: getValueLabels(row).map(toLowerCase) };
      return predicates.every((predicate) => predicate(entry));
    });
  }

  function showGroup(index) {
    const selectedMeaning = data.attributes.length ? lexicon.meanings[state.selectedRow]?.join() : undefined;
    const selectedRow = data.lexicons[index].meanings.findIndex((meaning) => meaning.join() === selectedMeaning);
    showLexicon(data, index, { ...state, selectedRow });
  }

  function drawControls(isGrid) {
    const controls = [];
    const addMenu = (name, title, options, selectedIndex, onChange) => {
      controls.push(createMenu(name, title, options, selectedIndex, (index) => {
        onChange(index);
        drawTable();
      }));
    };
    const addAxisMenu = (axis, otherAxis) => addMenu(axis, axis, attributeNames, state[axis], (attribute) => {
      if (state[otherAxis] === attribute) state[otherAxis] = state[axis];
      state[axis] = attribute;
      state.pageIndices = {};
    });
    if (data.groupColumn) controls.push(createMenu("group", data.groupColumn, data.groups, groupIndex, showGroup));
    if (isGrid) {
      addAxisMenu("columns", "rows");
      addAxisMenu("rows", "columns");
      attributeNames.forEach((name, attribute) => {
        if (attribute === state.columns || attribute === state.rows) return;
        addMenu(`fixed${attribute}`, name, valueLabels[attribute], state.fixedValues[attribute], (value) => { state.fixedValues[attribute] = value; });
      });
    }
    if (lexicon.snapshots.length) {
      const labels = ["the end", ...lexicon.snapshots.map(({ label }) => label)];
      addMenu("snapshot", "as of", labels, state.snapshotNumber, (index) => {
        state.snapshotNumber = index;
        drawSelection();
      });
    }
    addMenu("ngramSize", "mark repeated", ["nothing", "symbols", "bigrams", "trigrams"], state.ngramSize, (size) => { state.ngramSize = size; });
    getElement("controls").replaceChildren(...controls);
  }

  // Returns the current page of the items, and adds navigation buttons if there are several pages.
  function paginateItems(kind, items) {
    const pageSize = PAGE_SIZES[kind];
    const lastPage = Math.max(Math.ceil(items.length / pageSize) - 1, 0);
    const currentPage = Math.min(state.pageIndices[kind] ?? 0, lastPage);
    const createButton = (text, action, requestedPage) => {
      const targetPage = Math.max(0, Math.min(requestedPage, lastPage));
      const onclick = () => preserveFocus(() => {
        state.pageIndices[kind] = targetPage;
        drawTable();
        getElement("grid").scrollTo(0, 0);
      });
      const name = `${action} ${kind}`;
      return createElement("button", { name, ariaLabel: name, ariaDisabled: targetPage === currentPage, onclick }, text);
    };
    const offset = currentPage * pageSize;
    const pageItems = items.slice(offset, offset + pageSize);
    if (lastPage) {
      const buttons = [
        createButton("«", "first", 0),
        createButton("‹", "previous", currentPage - 1),
        createButton("›", "next", currentPage + 1),
        createButton("»", "last", lastPage),
      ];
      getElement("pages").append(createElement("span", {}, ...buttons, ` ${kind} ${offset + 1} to ${offset + pageItems.length} of ${items.length}`));
    }
    return pageItems;
  }

  function createWordCell(row, showsObjectName) {
    if (row === undefined) return createElement("td");
    const button = createElement("button", { name: `word${row}`, onclick: () => selectRow(row) }, ...renderWord(getWord(row)));
    if (showsObjectName && lexicon.objectNames) button.append(createElement("small", {}, lexicon.objectNames.values[row]));
    button.classList.toggle("selected", row === state.selectedRow);
    button.classList.toggle("no-audio", lexicon.recordings.length > 0 && !audioIndexByRow.has(row));
    return createElement("td", {}, button);
  }

  function buildGrid() {
    const columnValues = paginateItems("columns", [...valueLabels[state.columns].keys()]);
    const rowValues = paginateItems("rows", [...valueLabels[state.rows].keys()]);
    const formatHeading = (attribute, value) => `${attributeNames[attribute]} = ${valueLabels[attribute][value]}`;
    const findRow = (x, y) => rowByMeaning.get(state.fixedValues.with(state.columns, x).with(state.rows, y).join());
    const tableRows = rowValues.map((y) => [
      createElement("th", {}, formatHeading(state.rows, y)),
      ...columnValues.map((x) => createWordCell(findRow(x, y), true)),
    ]);
    return { headings: ["", ...columnValues.map((x) => formatHeading(state.columns, x))], tableRows };
  }

  // The word precedes the attribute values, because those may overflow the page's width.
  function buildList() {
    const { objectNames } = lexicon;
    const matchingRows = searchRows();
    const tableRows = paginateItems("words", matchingRows).map((row) => [
      ...(objectNames ? [createElement("th", {}, objectNames.values[row])] : []),
      createWordCell(row, false),
      ...getValueLabels(row).map((label) => createElement("td", {}, label)),
    ]);
    const wordHeading = `message (${matchingRows.length} of ${lexicon.words.length})`;
    return { headings: [...(objectNames ? [objectNames.title] : []), wordHeading, ...attributeNames], tableRows };
  }

  function drawTable() {
    const isGrid = isDense && !getElement("search").value.trim();
    drawControls(isGrid);
    getElement("pages").replaceChildren();
    const { headings, tableRows } = isGrid ? buildGrid() : buildList();
    const head = createElement("thead", {}, createElement("tr", {}, ...headings.map((text) => createElement("th", {}, text))));
    const body = createElement("tbody", {}, ...tableRows.map((cells) => createElement("tr", {}, ...cells)));
    getElement("grid").replaceChildren(createElement("table", {}, head, body));
  }

  // Draws the selected word's meaning, its snapshots and its recordings.
  function drawSelection() {
    for (const id of ["word", "history", "recordings"]) getElement(id).replaceChildren();
    const row = state.selectedRow;
    if (row < 0) return;
    const meaning = getValueLabels(row).map((label, attribute) => `${attributeNames[attribute]} = ${label}`).join(", ");
    const objectName = lexicon.objectNames ? `${lexicon.objectNames.values[row]}: ` : "";
    getElement("word").append("“", ...renderWord(getWord(row)), `” means ${objectName}${meaning}`);
    lexicon.snapshots.forEach(({ label, words }, index) => {
      const className = index && words[row] !== lexicon.snapshots[index - 1].words[row] ? "changed" : "";
      getElement("history").append(createElement("li", { className }, createElement("small", {}, label), ...renderWord(words[row])));
    });
    if (audioIndexByRow.has(row) && !state.snapshotNumber) {
      getElement("recordings").append(...lexicon.recordings.map((recording) => createRecordingCard(recording, audioIndexByRow.get(row))));
    }
  }

  // Selects a word, and plays it in the first condition.
  function selectRow(row) {
    state.selectedRow = row;
    for (const button of getElement("grid").querySelectorAll("button")) button.classList.toggle("selected", button.name === `word${row}`);
    drawSelection();
    getElement("recordings").firstChild?.onclick();
  }

  getElement("search").oninput = () => {
    state.pageIndices = {};
    drawTable();
  };
  drawTable();
  drawSelection();
}

showLexicon(JSON.parse(getElement("lexicon-data").textContent), 0);

// Formats a participant's answers as a CSV file that `emergent analyze` reads: each word with the selected meaning.

// Quotes a value. As in write_csv(), text that a spreadsheet would execute as a formula gets a leading '.
function formatCsvCell(value) {
  const text = String(value).replace(/^(?='*[=+\-@\t\r])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// Prefixes the attribute names that `emergent analyze` reserves for other columns.
function getColumnNames(attributes) {
  return attributes.map(({ name }) => (/^(message$|split$|frequency$|note:)/i.test(name) ? `meaning_${name}` : name));
}

// Brackets a single symbol of several characters, because "17" could otherwise be read as two symbols.
function formatMessage(word) {
  return word.length > 1 && !word.includes(" ") ? `[${word}]` : word;
}

// Returns the fraction of attributes that an answer has correct.
function scoreAnswer({ question, selectedOptions }) {
  return selectedOptions.filter((option, index) => option === question.meaning[index]).length / selectedOptions.length;
}

function formatAnswersCsv(quiz, answers, participant) {
  const names = getColumnNames(quiz.attributes);
  const getLabels = (meaning) => meaning.map((option, index) => quiz.attributes[index].values[option]);
  const metadataColumns = [...names.map((name) => `true ${name}`), "score", "plays", "seconds", "participant", "run", "condition"];
  const header = ["split", ...names, "message", ...metadataColumns.map((name) => `note: ${name}`)];
  const rows = answers.map((answer) => [
    answer.question.taught ? "train" : "test",
    ...getLabels(answer.selectedOptions),
    formatMessage(answer.question.word),
    ...getLabels(answer.question.meaning),
    scoreAnswer(answer),
    answer.playCount,
    answer.seconds.toFixed(1),
    participant,
    quiz.run,
    quiz.condition,
  ]);
  const lines = [header, ...rows].map((row) => `${row.map(formatCsvCell).join(",")}\n`);
  return `\ufeff${lines.join("")}`;  // Excel needs the byte order mark to detect UTF-8.
}

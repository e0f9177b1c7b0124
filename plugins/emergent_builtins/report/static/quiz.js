// Runs the quiz: the lesson, one question per word, and the scores.
const quiz = JSON.parse(getElement("quiz-data").textContent);
const hasAudio = quiz.lessons[0].audio !== null;
const answers = [];
let current;  // The question on the screen, its play count, and its start time in milliseconds.

const player = new Audio();
function playAudio(audio) {
  player.src = audio;
  getElement("error").textContent = "";
  player.play().catch((error) => {
    // An AbortError means only that another word interrupted this one.
    if (error.name !== "AbortError") getElement("error").textContent = `The word could not be played: ${error.message}`;
  });
}

const formatWord = (word) => word || "∅";

function createLessonCard({ meaning, word, audio }) {
  const lines = quiz.attributes.map(({ name, values }, index) => createElement("span", {}, `${name} = ${values[meaning[index]]}`));
  if (!hasAudio) return createElement("div", {}, createElement("span", { className: "word" }, formatWord(word)), ...lines);
  const card = createElement("button", {}, createElement("span", { ariaHidden: true }, "▶"), ...lines);
  card.onclick = () => {
    card.classList.add("played");
    playAudio(audio);
  };
  return card;
}

function startTest() {
  const unplayedCard = getElement("lessons").querySelector("button:not(.played)");
  if (unplayedCard) {
    getElement("error").textContent = "Play every word once before you start.";
    unplayedCard.focus();
    return;
  }
  getElement("lesson").remove();
  getElement("question").hidden = false;
  window.onbeforeunload = (event) => event.preventDefault();  // Warn on leaving, until the answers are saved.
  showQuestion();
}

function createOptions({ name, values }, index) {
  const createRadio = (option) => createElement("input", { type: "radio", name: `attribute${index}`, value: option, required: true });
  const labels = values.map((text, option) => createElement("label", {}, createRadio(option), text));
  return createElement("fieldset", {}, createElement("legend", {}, name), ...labels);
}

function playQuestion() {
  current.playCount += 1;
  playAudio(current.question.audio);
}

function showQuestion() {
  current = { question: quiz.questions[answers.length], playCount: 0, startTime: performance.now() };
  getElement("progress").textContent = `What does word ${answers.length + 1} of ${quiz.questions.length} mean?`;
  getElement("options").replaceChildren(...quiz.attributes.map(createOptions));
  if (hasAudio) {
    playQuestion();
    getElement("replay").focus();
  } else {
    getElement("question-word").textContent = formatWord(current.question.word);
    getElement("progress").focus();
  }
}

function submitAnswer(event) {
  event.preventDefault();
  const selectedOptions = [...new FormData(getElement("question")).values()].map(Number);
  answers.push({ ...current, selectedOptions, seconds: (performance.now() - current.startTime) / 1000 });
  if (answers.length < quiz.questions.length) showQuestion();
  else showScores();
}

function createScoreRow(title, perAttribute, exact) {
  const cells = [perAttribute, exact].map((score) => createElement("td", {}, score.toFixed(3)));
  return createElement("tr", {}, createElement("th", {}, title), ...cells);
}

function showScores() {
  const computeMean = (numbers) => numbers.reduce((sum, number) => sum + number) / numbers.length;
  for (const [title, taught] of [["taught", true], ["new", false]]) {
    const scores = answers.filter(({ question }) => question.taught === taught).map(scoreAnswer);
    getElement("scores").append(createScoreRow(`${scores.length} ${title}`, computeMean(scores), computeMean(scores.map((score) => Number(score === 1)))));
  }
  const chances = quiz.attributes.map(({ values }) => 1 / values.length);
  getElement("scores").append(createScoreRow("random guesses", computeMean(chances), chances.reduce((product, chance) => product * chance)));
  getElement("question").remove();
  getElement("results").hidden = false;
  getElement("finished").focus();
}

function saveAnswers(event) {
  event.preventDefault();
  const participant = getElement("participant").value.trim() || "anonymous";
  const file = new Blob([formatAnswersCsv(quiz, answers, participant)], { type: "text/csv" });
  window.onbeforeunload = null;
  createElement("a", { href: URL.createObjectURL(file), download: "answers.csv" }).click();
}

getElement("lessons").append(...quiz.lessons.map(createLessonCard));
getElement("start").onclick = startTest;
getElement("question").onsubmit = submitAnswer;
getElement("save-form").onsubmit = saveAnswers;
if (hasAudio) getElement("replay").onclick = playQuestion;

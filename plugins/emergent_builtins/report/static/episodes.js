// Draws the navigation map, and animates the episodes that replay_episodes() serialized.
function showEpisodes(conditions) {
  const MOVE_MS = 350;
  const maze = getElement("maze");
  const slider = getElement("episode-time");
  const formatWord = (word) => word || "∅";
  let condition, episode, squares, timer;

  function createSvgElement(tag, attributes) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  }

  const trail = createSvgElement("polyline", { fill: "none", stroke: "currentColor", "stroke-width": 0.08, opacity: 0.6 });
  const listenerMarker = createSvgElement("circle", { id: "listener-marker", r: 0.18, fill: "currentColor" });

  function showMove(step) {
    const [row, column] = episode.path[step];
    const [goalRow, goalColumn] = episode.goal;
    slider.value = step;
    trail.setAttribute("points", episode.path.slice(0, step + 1).map(([y, x]) => `${x},${y}`).join(" "));
    listenerMarker.setAttribute("cx", column);
    listenerMarker.setAttribute("cy", row);
    squares.forEach((gridRow, y) => gridRow.forEach((square, x) => {
      square.classList.toggle("visible", Math.max(Math.abs(y - row), Math.abs(x - column)) <= condition.sight);
      square.classList.toggle("goal", y === goalRow && x === goalColumn);
    }));
    [...getElement("episode-moves").children].forEach((item, move) => item.classList.toggle("done", move < step));
  }

  function replayEpisode() {
    clearInterval(timer);
    showMove(0);
    timer = setInterval(() => {
      showMove(Number(slider.value) + 1);
      if (slider.value === slider.max) clearInterval(timer);
    }, MOVE_MS);
  }

  function selectEpisode(selectedEpisode) {
    clearInterval(timer);
    episode = selectedEpisode;
    const moveCount = episode.moves.length;
    slider.max = moveCount;
    getElement("episode-sent").textContent = formatWord(episode.said);
    getElement("episode-received").textContent = formatWord(episode.heard);
    getElement("episode-received-line").hidden = episode.heard === null;
    getElement("episode-moves").replaceChildren(...episode.moves.map((move) => createElement("li", {}, move)));
    getElement("episode-outcome").textContent = `The listener ${episode.arrived ? "reached" : "had not reached"} the goal after ${moveCount} move${moveCount > 1 ? "s" : ""}.`;
    showMove(moveCount);
  }

  function showCondition() {
    condition = conditions[getElement("episode-condition").selectedIndex];
    const { walls, episodes } = condition;
    const [rowCount, columnCount] = [walls.length, walls[0].length];
    const episodesByGoal = new Map(episodes.map((goalEpisode) => [goalEpisode.goal.join(), goalEpisode]));
    squares = walls.map((gridRow, y) => gridRow.map((isWall, x) => {
      const goalEpisode = episodesByGoal.get([y, x].join());
      if (isWall) return createElement("div", { className: "wall" });
      if (!goalEpisode) return createElement("button", { disabled: true });
      return createElement("button", { title: formatWord(goalEpisode.said), onclick: () => { selectEpisode(goalEpisode); replayEpisode(); } }, formatWord(goalEpisode.said));
    }));
    const overlay = createSvgElement("svg", { viewBox: `-0.5 -0.5 ${columnCount} ${rowCount}` });
    overlay.append(trail, listenerMarker);
    maze.style.setProperty("--side", `clamp(14px, min(700px, 100vw - 52px) / ${columnCount}, 62px)`);
    maze.style.gridTemplateColumns = `repeat(${columnCount}, var(--side))`;
    maze.style.width = "max-content";
    maze.replaceChildren(...squares.flat(), overlay);
    selectEpisode(episodesByGoal.get(episode?.goal.join()) ?? episodes[0]);
  }

  getElement("episode-condition").onchange = showCondition;
  getElement("episode-replay").onclick = replayEpisode;
  slider.oninput = () => { clearInterval(timer); showMove(Number(slider.value)); };
  showCondition();
}

showEpisodes(JSON.parse(getElement("episode-data").textContent));

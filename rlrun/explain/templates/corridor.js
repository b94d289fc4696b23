const EXIT = trace.cells - 1;
const length = steps.cell.length;
const calm = matchMedia("(prefers-reduced-motion)");
// The positions at which episodes end, and the episode of each step.
const ends = steps.ending.flatMap((ending, i) => (ending ? i + 1 : []));
const episodeOf = [];
steps.ending.forEach((_, i) => episodeOf.push(i ? episodeOf[i - 1] + Boolean(steps.ending[i - 1]) : 1));
const endAfter = (position, episodes) => ends.filter((end) => end > position)[episodes - 1] ?? length;
const tableAt = (position) => trace.tables[position ? steps.table[position - 1] : 0];

// Neither a diverging run nor a poor policy's exact values may squash the rest.
const within = (name, floor) => trace.tables.flatMap((table) => table[name] ?? []).filter((x) => Math.abs(x) <= -floor);
const marks = [0, ...within("best", -Infinity)];
const learnt = [...marks, ...within("value", 8 * scale(marks).low)];
const axis = scale([...learnt, ...within("own", 1.6 * scale(learnt).low)]);
const depth = (value) => 100 * (1 - axis.at(value));

const cells = Array.from({ length: trace.cells }, (_, n) => {
  const add = (row, ...made) => $(row).appendChild(element("div", ...made));
  const name = element("span", "hint", n === EXIT ? "EXIT" : `cell ${n}`);
  const floor = add("#cells", n === EXIT ? "cell exit" : "cell", name, element("b"));
  const parts = (tag, classes) => (n === EXIT ? [] : classes.map((each) => element(tag, each)));
  const arrows = add("#arrows", "arrows", ...parts("span", ["arrow left", "arrow", "", ""]));
  const well = element("div", "well", element("div", "zero"), ...parts("div", ["bar", "best", "own"]));
  well.firstChild.style.top = `${depth(0)}%`;
  const marked = parts("i", ["key best", "key own"]).map((key) => element("span", "hint", key, ""));
  const column = add("#values", "", well, element("b", "", "0"), ...marked);
  return { floor, arrows, well, column };
}).slice(0, EXIT);

function showTable(table) {
  cells.forEach(({ arrows, well, column }, n) => {
    [1 - table.right[n], table.right[n]].forEach((chance, side) => {
      arrows.children[side].style.width = `${100 * chance || 0}%`;
      arrows.children[2 + side].textContent = percent(chance);
      arrows.children[2 + side].className = chance > 0.505 ? "likelier" : "";
    });
    arrows.role = "img";
    arrows.ariaLabel = `Cell ${n}: ${percent(table.right[n])} right`;
    const [, bar, best, own] = well.children;
    bar.style.top = `${Math.min(depth(0), depth(table.value[n]))}%`;
    bar.style.height = `${Math.abs(depth(table.value[n]) - depth(0)) || 0}%`;
    best.style.top = `${depth(table.best[n])}%`;
    own.hidden = !(table.own?.[n] >= axis.low);
    if (!own.hidden) own.style.top = `${depth(table.own[n])}%`;
    column.children[1].textContent = number(table.value[n]);
    column.children[2].lastChild.data = ` ${number(table.best[n])}`;
    column.children[3].lastChild.data = table.own ? ` ${number(table.own[n])}` : "";
    column.children[3].style.visibility = table.own ? "" : "hidden";
  });
}

function showWalk(i, stepped) {
  const agent = $("#agent"), left = (cell) => `${(100 * cell) / trace.cells}%`;
  const [from, to] = i < 0 ? [0, 0] : [steps.cell[i], steps.next[i]];
  Object.assign(agent.style, { left: left(to), width: left(1) });
  agent.className = steps.action[i] === 0 ? "left" : "";
  agent.ariaLabel = to === EXIT ? "The agent is at the exit" : `The agent is in cell ${to}`;
  cells.forEach(({ floor }, n) => {
    const judged = i >= 0 && n === from;
    floor.className = judged ? `cell ${sign(steps.delta[i])}` : "cell";
    floor.lastChild.textContent = judged ? signed(steps.delta[i]) : "";
  });
  if (!stepped || calm.matches) return;
  const way = from === to ? [from, from - 0.3, to] : [from, to]; // it bumps into the wall
  const timing = { duration: 280 / Math.max(1, $("#speed").value), easing: "ease-out" };
  agent.animate({ left: way.map(left) }, timing);
  cells[from].floor.animate({ filter: ["saturate(3)", "none"] }, timing);
}

function change(i) {
  const n = steps.cell[i], before = tableAt(i), after = tableAt(i + 1);
  if (before === after) return "No value or chance changes on this step.";
  const both = (text) => `from ${text(before)} to ${text(after)}`;
  const chance = both((table) => `${number(100 * table.right[n], 1)}%`);
  return `${terms.update} cell ${n}'s value ${both((table) => number(table.value[n]))},` +
    ` and its chance of going right ${chance}.`;
}

function show(position, stepped) {
  const i = position - 1;
  showTable(tableAt(position));
  showWalk(i, stepped);
  showSum(i < 0 ? null : i, steps.ending[i] === "terminated");
  const episode = episodeOf[i] ?? 1, made = position - (ends[episode - 2] ?? 0);
  const ending = { terminated: ": reached the exit", truncated: ": out of time" }[steps.ending[i]] ?? "";
  $("#where").textContent = `Episode ${count(episode)} of ${count(episodeOf.at(-1))}, step ${count(made)}${ending}`;
  $("#verdict").textContent = i < 0
    ? "Every step costs the same, so the shortest way out is best. The agent does not know that yet: press Step or Play."
    : `${verdict(steps.action[i] ? "Going right" : "Going left", steps.delta[i])} ${change(i)}`;
  showLog(position, {
    episode: (j) => count(episodeOf[j]),
    move: (j) => (steps.cell[j] === steps.next[j] ? `wall ← ${steps.cell[j]}`
      : steps.action[j] ? `${steps.cell[j]} → ${steps.next[j] === EXIT ? "exit" : steps.next[j]}`
      : `${steps.next[j]} ← ${steps.cell[j]}`),
    [terms.value]: (j) => number(steps.value[j]),
    δ: (j) => signed(steps.delta[j]),
  });
}

const player = new Player({
  length, show, perSecond: 2.5,
  stop: (position) => endAfter(position, 1),
  skip: (position) => endAfter(position, 10),
});
const lengths = ends.map((end, n) => end - (ends[n - 1] ?? 0));
player.chart("Steps per episode", `the shortest way takes ${EXIT}`, lengths, ends, 0);
player.go(0);

// What both pages share. They only display the trace: nothing is learnt or estimated here.
const LOG_ROWS = 200;
const steps = trace.steps;
const $ = (selector) => document.querySelector(selector);

function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function number(x, decimals = 2) {
  const size = Math.abs(x);
  const text = size >= 1e6 ? x.toExponential(1) : x.toFixed(size >= 1000 ? 0 : decimals);
  return Number(text) === 0 ? text.replace("-", "") : text.replace("-", "−");
}

const count = (n) => n.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
const sign = (delta) => (delta > 0 ? "up" : delta < 0 ? "down" : "level");

// A TD error keeps its sign however small it is.
function signed(delta) {
  const size = Math.abs(delta);
  const digits = size > 0 && size < 5e-4 ? size.toExponential(0).replace("-", "−") : number(size, 3);
  return { up: "▲ +", down: "▼ −", level: "" }[sign(delta)] + digits;
}

// The lowest and highest finite number, and where any number lies between them, from 0 to 1.
function scale(numbers) {
  const finite = numbers.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  const high = finite.reduce((a, b) => Math.max(a, b), low);
  const at = (x) => (high > low ? Math.min(1, Math.max(0, (x - low) / (high - low))) : 0.5);
  return { low, high, at };
}

// Step i's TD error, term by term; with no step, only the formula.
function showSum(i, terminated) {
  const term = (column) => (i === null ? "·" : number(column[i], 3).replace(/^−.*/, "($&)"));
  const parts = [
    [terms.reward, term(steps.r)],
    ["+", "+"],
    ["γ", String(terms.gamma)],
    ["×", "×"],
    ["V(s′)", terminated ? "0, the end" : term(steps.bootstrap)],
    ["−", "−"],
    [terms.value, term(steps.value)],
  ];
  $("#sum").replaceChildren(...parts.map(([name, text]) =>
    element("span", "", element("i", "", name), text)));
  $("#delta").textContent = i === null ? "" : signed(steps.delta[i]);
  $("#delta").className = i === null ? "" : sign(steps.delta[i]);
}

function verdict(what, delta) {
  if (!Number.isFinite(delta)) return "The numbers are no longer finite: training has diverged.";
  const words = { up: "better than", down: "worse than", level: "just as" }[sign(delta)];
  return `${what} turned out ${words} the critic expected.`;
}

// The latest of the first `made` steps. `columns` maps each heading to a step's text.
function showLog(made, columns) {
  const row = (tag, texts) => element("tr", "", ...texts.map((text) => element(tag, "", text)));
  const rows = [];
  for (let i = made - 1; i >= Math.max(0, made - LOG_ROWS); i--) {
    rows.push(row("td", Object.values(columns).map((text) => text(i))));
    if (steps.delta) rows.at(-1).lastChild.className = sign(steps.delta[i]);
  }
  $("#log thead").replaceChildren(row("th", Object.keys(columns)));
  $("#log tbody").replaceChildren(...rows);
}

const SVG = "http://www.w3.org/2000/svg";

class Player {
  // `show(position, stepped)` draws; `stop` and `skip` give where Play and Skip go from a position.
  constructor({ length, perSecond, show, stop, skip }) {
    Object.assign(this, { length, perSecond, show, stop, position: 0, frame: null, cursors: [] });
    this.playText = $("#play").textContent;
    const buttons = {
      play: () => (this.frame === null ? this.play() : this.pause()),
      step: () => this.seek(this.position + 1),
      back: () => this.seek(this.position - 1),
      skip: () => this.seek(skip(this.position)),
      restart: () => this.seek(0),
    };
    for (const [id, act] of Object.entries(buttons)) $(`#${id}`).onclick = act;
    $("#position").max = length;
    $("#position").oninput = (event) => this.seek(Number(event.target.value));
    const keys = { p: "play", arrowright: "step", arrowleft: "back", s: "skip", r: "restart" };
    document.onkeydown = (event) => {
      const id = keys[event.key.toLowerCase()];
      const taken = event.key.startsWith("Arrow") && event.target.matches("input, select");
      if (!id || taken || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      buttons[id]();
    };
  }

  seek(position) {
    this.pause();
    this.go(Math.max(0, Math.min(this.length, position)));
  }

  go(position) {
    const stepped = position === this.position + 1;
    $("#position").value = this.position = position;
    for (const id of ["step", "skip"]) $(`#${id}`).ariaDisabled = position === this.length;
    for (const id of ["back", "restart"]) $(`#${id}`).ariaDisabled = position === 0;
    for (const cursor of this.cursors) cursor.setAttribute("d", `M${position} 0v1`);
    this.show(position, stepped);
  }

  play() {
    if (this.position === this.length) this.go(0);
    const end = this.stop(this.position);
    let due = 1, before = null;
    const tick = (now) => {
      // A tab that was hidden goes on from where it was.
      due += Math.min(0.25, (now - (before ?? now)) / 1000) * this.perSecond * $("#speed").value;
      before = now;
      if (due >= 1) this.go(Math.min(end, this.position + Math.floor(due)));
      due %= 1;
      if (this.position === end) this.pause();
      else this.frame = requestAnimationFrame(tick);
    };
    this.frame = requestAnimationFrame(tick);
    $("#play").textContent = "Pause";
    $("#judgement").ariaLive = "off"; // a screen reader could not keep up
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    $("#play").textContent = this.playText;
    $("#judgement").ariaLive = "polite";
  }

  // A curve over the positions. A click goes there.
  chart(title, hint, values, positions = values.map((_, i) => i), decimals = 2) {
    const { low, high, at } = scale(values);
    const svg = document.createElementNS(SVG, "svg");
    svg.setAttribute("viewBox", `0 0 ${this.length} 1`);
    svg.setAttribute("preserveAspectRatio", "none");
    svg.setAttribute("role", "img");
    svg.ariaLabel = `${title}, from ${number(low, decimals)} to ${number(high, decimals)}`;
    const path = (className, d) => {
      const made = svg.appendChild(document.createElementNS(SVG, "path"));
      made.setAttribute("class", className);
      made.setAttribute("d", d);
      return made;
    };
    if (low < 0 && high > 0) path("zero", `M0 ${1 - at(0)}H${this.length}`);
    const points = values.flatMap((y, i) => (Number.isFinite(y) ? `${positions[i]} ${1 - at(y)}` : []));
    if (points.length) path("curve", `M${points.join("L")}`);
    this.cursors.push(path("cursor", ""));
    svg.onclick = (event) => {
      const box = svg.getBoundingClientRect();
      this.seek(Math.round((this.length * (event.clientX - box.left)) / box.width));
    };
    const ends = element("div", "ends hint", ...[high, low].map((y) => element("span", "", number(y, decimals))));
    const heading = element("h2", "", `${title} `, element("span", "hint", hint));
    $("#charts").append(element("div", "chart", heading, element("div", "", ends, svg)));
  }
}

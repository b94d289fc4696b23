const length = steps.reward.length;
const frameSteps = Object.keys(trace.frames).map(Number);
const sample = steps.actions[0][0];
const ENDINGS = {
  terminated: "the task ended",
  truncated: "a time limit ended it",
  cut: "the page ends here, though the episode went on",
};

// An unbounded control's axis covers what the episode used.
const axes = trace.components.map((component, n) => {
  const ends = [component.low, component.high];
  const used = () => steps.actions.flatMap((each) => [each[n].taken, ...(each[n].band ?? [])]);
  return scale(ends.every(Number.isFinite) ? ends : [...ends, ...used()]);
});

function piece(className, from, to) {
  const made = element("div", className);
  Object.assign(made.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  return made;
}

const optionName = (component, option) => component.names?.[option] ?? String(component.start + option);

function choiceRows(component, { taken, options, chance, q }) {
  // Q values differ by little, so their bars show each one's lead over the worst.
  const lead = q && scale(q);
  const rows = options.flatMap((option, k) => {
    const kind = option + component.start === taken ? "taken" : "";
    const share = chance ? chance[k] : q ? 0.05 + 0.95 * lead.at(q[k]) : 1;
    const texts = [chance && percent(chance[k]), q && `Q ${number(q[k], 3)}`].filter(Boolean);
    return [
      element("span", `name ${kind}`, optionName(component, option)),
      element("div", `track ${kind}`, piece("fill", 0, share)),
      element("span", "amount", texts.join(", ")),
    ];
  });
  const some = (chance || q) && options.length < component.count;
  const heading = `${component.name}${some ? ` the best ${options.length} of ${component.count}` : ""}`;
  return heading ? [element("h3", "", heading), ...rows] : rows;
}

function controlRows(component, { taken, band }, n) {
  const { low, high, at } = axes[n];
  const limits = element("div", "limits hint", element("span", "", number(low)), element("span", "", number(high)));
  const bands = band ? [piece("outer", at(band[0]), at(band[3])), piece("inner", at(band[1]), at(band[2]))] : [];
  const track = element("div", "track", ...bands, piece("pin", at(taken), at(taken)));
  if (band) {
    track.role = "img";
    track.title = track.ariaLabel = `95% from ${number(band[0])} to ${number(band[3])}`;
  }
  return [
    element("span", "control", component.name),
    track,
    element("span", "amount", number(taken)),
    ...(axes[n + 1]?.low === low && axes[n + 1].high === high ? [] : [limits]),
  ];
}

function actionText(i) {
  const texts = steps.actions[i].map(({ taken, options }, n) =>
    (options ? optionName(trace.components[n], taken - trace.components[n].start) : number(taken)));
  return texts.slice(0, 2).join(", ") + (texts.length > 2 ? ", …" : "");
}

// Position i shows the env before step i + 1, with the action that follows and how that went.
function show(position) {
  const over = position === length, i = Math.min(position, length - 1);
  const pictured = frameSteps.findLast((made) => made <= position), frame = $("#frame");
  if (trace.mode === "ansi") frame.textContent = trace.frames[pictured].replace(/\x1b\[[\d;]*m/g, "");
  else Object.assign(frame, { src: trace.frames[pictured], alt: `The env after ${pictured} steps` });
  $("#where").textContent = over
    ? `Return ${number(steps.total[i])} after ${count(length)} steps: ${ENDINGS[trace.ending]}`
    : `Step ${count(i + 1)} of ${count(length)}, return so far ${number(steps.total[i - 1] ?? 0)}` +
      (pictured < position ? ` (frame of step ${count(pictured + 1)})` : "");
  if (steps.delta) {
    showSum(over ? null : i, i === length - 1 && trace.ending === "terminated");
    $("#verdict").textContent = over ? "No step follows." : verdict("This step", steps.delta[i]);
  }
  $("#actions").className = over ? "over" : "";
  $("#actions").replaceChildren(...trace.components.flatMap((component, n) =>
    (sample.options ? choiceRows : controlRows)(component, steps.actions[i][n], n)));
  showLog(i + 1, {
    step: (j) => count(j + 1),
    action: actionText,
    reward: (j) => number(steps.reward[j]),
    ...(steps.delta && { [terms.value]: (j) => number(steps.value[j]), δ: (j) => signed(steps.delta[j]) }),
  });
}

$("#frame").onload = ({ target }) => target.classList.toggle("small", target.naturalHeight < 200);
$("#judgement").hidden = !steps.delta;
$("#key").textContent = sample.chance ? "▶ is taken; bars are the policy's chances"
  : sample.q ? "▶ is taken; bars are each Q's lead over the worst"
  : sample.band ? "the pin; box and line hold 50% and 95% of samples"
  : steps.delta && !sample.options ? "the actor is deterministic" : "as taken";

const player = new Player({
  length, show, perSecond: trace.fps, stop: () => length, skip: (position) => position + 10,
});
if (steps.delta) {
  player.chart(`Value ${terms.value}`, "the discounted return that the critic expects", steps.value);
  player.chart("TD error δ", "above zero, a step went better than expected", steps.delta);
}
player.chart("Reward", "as the env paid it", steps.reward);
player.go(0);

// Generation a step at a time. A slider draws the latest token again, with the same luck.

import { stream } from "./api.js";
import { bar, element, onTyped, percent, visible } from "./view.js";

const CHOICES = 6;
const MOST_TOKENS = 200;
const CHARACTER_TOKENS = 8; // enough to finish a character
const PACE = 140; // milliseconds a token
const END = "</s>";

export function generatePanel(panel, model) {
  const part = (name) => panel.querySelector(`[name=${name}]`);
  const sliders = [...panel.querySelectorAll("[type=range]")];
  const problem = panel.querySelector(".problem");
  let taken = [];
  let seed = 1;
  let source = null; // the steps to come, and how to stop them
  let writing = false;

  const textOf = (steps) => part("text").value + steps.map((step) => step.added).join("");
  const ended = () => taken.at(-1)?.token === END || source.spent || taken.length >= MOST_TOKENS;
  const advance = () => (taken.at(-1)?.added ? resume(taken.length) : step()); // each has its own seed

  /** Drop the steps from `count` on, and take another. */
  function resume(count) {
    while (count > 0 && !taken[count - 1].added) count--; // to a whole character
    source?.stop.abort();
    const options = sliders.filter((s) => s.value !== s.dataset.off).map((s) => [s.name, Number(s.value)]);
    const question = { model: model.value, text: textOf(taken.slice(0, count)), seed: seed + count };
    const stop = new AbortController();
    const more = { k: CHOICES, max_tokens: CHARACTER_TOKENS, ...Object.fromEntries(options) };
    source = { stop, count, steps: stream("generate", { ...question, ...more }, stop.signal) };
    return step();
  }

  async function step() {
    const own = source;
    const { value } = await own.steps.next().catch((error) => ({ value: { failure: error.message } }));
    if (own !== source || own.spent) return;
    own.spent = value?.token === undefined;
    taken = [...taken.slice(0, own.count), ...(own.spent ? [] : [value])];
    own.count = taken.length;
    problem.textContent = value?.failure ?? "";
    show();
  }

  function again() {
    seed = Math.floor(Math.random() * 2 ** 31);
    return resume(0);
  }

  async function write() {
    const own = (writing = !writing && {});
    part("write").textContent = writing ? "Pause" : "Write";
    if (writing && ended()) await again();
    while (own && own === writing) {
      await (ended() ? write() : advance());
      await new Promise((resolve) => setTimeout(resolve, PACE));
    }
  }

  function show() {
    const last = taken.at(-1);
    const prompt = part("text").value;
    const added = last?.token === END ? "↵" : (last?.added ?? "");
    const latest = added.trim() ? added.trimStart() : added;
    const before = textOf(taken.slice(0, -1)).slice(prompt.length) + added.slice(0, -latest.length);
    panel.querySelector(".written").replaceChildren(element("span", "quiet", prompt), before, element("mark", "", latest));
    const after = last?.context ? ["After ", element("b", "", last.context)] : ["With no context"];
    panel.querySelector(".caption").replaceChildren(...(last ? after : []));
    panel.querySelector(".bars").replaceChildren(...(last ? bars(last) : []));
  }

  for (const slider of sliders) {
    const label = () => (slider.previousElementSibling.value = slider.value === slider.dataset.off ? "off" : slider.value);
    slider.addEventListener("input", () => (label(), resume(Math.max(taken.length - 1, 0))));
    label();
  }
  part("step").addEventListener("click", () => (ended() ? again() : advance()));
  part("reset").addEventListener("click", again);
  part("write").addEventListener("click", write);
  onTyped(part("text"), () => resume(0));
  return () => resume(0);
}

function bars({ token, choices, probability }) {
  const rest = Math.max(0, choices.reduce((left, choice) => left - choice.probability, 1));
  const most = Math.max(rest, choices[0].probability);
  const rows = choices.map((choice) => bar(visible(choice.token), choice.probability, most));
  const drawn = choices.findIndex((choice) => choice.token === token);
  if (drawn < 0 || rest > 1e-4) {
    const others = element("span", "quiet", drawn < 0 ? " and all others" : "all others");
    rows.push(bar([drawn < 0 ? visible(token) : "", others], rest, most));
  }
  Object.assign(rows.at(drawn), { ariaCurrent: "true", title: `The model alone gives it ${percent(probability)}` });
  return rows;
}

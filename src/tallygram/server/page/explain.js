// A text shaded by surprise, under one model or two.

import { ask } from "./api.js";
import { bar, counted, element, onTyped, percent, refresher, visible } from "./view.js";

const LIKELIER = 5;
const MARGIN = 8;

const tip = document.querySelector("#tip");

export function explainPanel(panel, model, models) {
  const input = panel.querySelector("[name=text]");
  const rival = panel.querySelector("[name=rival]");
  const columns = panel.querySelector(".halves");
  rival.append(new Option("one model", ""), ...models.map(({ name }) => new Option(`beside ${name}`, name)));
  rival.value = models[1]?.name ?? "";
  rival.hidden = models.length < 2;

  function request() {
    if (rival.value === model.value) rival.value = models.find(({ name }) => name !== model.value)?.name ?? "";
    const text = input.value;
    const names = text.trim() ? [model.value, rival.value].filter(Boolean) : [];
    return Promise.all(names.map(async (name) => [name, await ask("explain", { model: name, text, k: LIKELIER })]));
  }

  const refresh = refresher(panel, request, (answers) => {
    tip.hidden = true;
    columns.replaceChildren(...(answers ?? []).map(column));
  });
  onTyped(input, refresh);
  rival.addEventListener("change", refresh);
  return refresh;
}

function column([name, { score, tokens, runs }]) {
  const total = score === null ? "impossible" : `log₁₀ p = ${score.toFixed(1).replace("-", "−")}`;
  const facts = element("span", "quiet", `${counted(tokens.length, "token")} · ${total}`);
  const text = element("p", "text shaded", runs.map((run) => (run.tokens.length ? shaded(run, tokens) : run.text)));
  text.dir = "auto";
  text.firstElementChild.tabIndex = 0;
  text.addEventListener("keydown", (event) => {
    const side = { ArrowRight: "nextElementSibling", ArrowLeft: "previousElementSibling" }[event.key];
    event.target[side]?.focus();
    if (event.key === "Escape") tip.hidden = true;
  });
  return element("div", "", element("h3", "", element("span", "", name), facts), text);
}

function shaded(run, tokens) {
  const rows = run.tokens.map((index) => tokens[index]);
  const span = element("span", rows.some((row) => row.unknown) ? "unknown" : "", run.text || "↵");
  span.style.background = run.colour;
  span.tabIndex = -1;
  span.setAttribute("aria-describedby", tip.id);
  for (const type of ["mouseenter", "focus"]) span.addEventListener(type, () => point(span, rows));
  for (const type of ["mouseleave", "blur"]) span.addEventListener(type, () => (tip.hidden = true));
  return span;
}

function point(span, rows) {
  tip.replaceChildren(...rows.map(account));
  tip.hidden = false;
  const { left, top, bottom } = span.getBoundingClientRect();
  const room = document.documentElement.clientWidth - tip.offsetWidth - MARGIN;
  const above = bottom + MARGIN + tip.offsetHeight > innerHeight && top > tip.offsetHeight + MARGIN;
  tip.style.left = `${scrollX + Math.max(MARGIN, Math.min(left, room))}px`;
  tip.style.top = `${scrollY + (above ? top - tip.offsetHeight - MARGIN : bottom + MARGIN)}px`;
}

function account({ token, score, unknown, ngram, likelier }) {
  const chance = element("span", "figure", percent(score === null ? 0 : 10 ** score));
  const parts = [element("h3", "", element("span", "", visible(token)), chance)];
  const note = (text) => element("p", "quiet", text);
  if (unknown) parts.push(note("Not in the vocabulary"));
  if (ngram.length) {
    const chips = ngram.map((part) => element("span", "chip", visible(part)));
    parts.push(note(`Matched a ${ngram.length}-gram`), element("p", "chips", chips));
  }
  const bars = likelier.map((row) => bar(visible(row.token), row.probability, likelier[0].probability));
  parts.push(note(bars.length ? "Likelier here" : "Nothing was likelier"), element("ul", "bars small", bars));
  return element("div", "", parts);
}

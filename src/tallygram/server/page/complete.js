// A search box that completes as you type.

import { ask } from "./api.js";
import { bar, element, onTyped, refresher } from "./view.js";

const COUNT = 9;
const KEPT = 22; // characters of a long typed text to show before each completion
const IME_KEY = 229; // Safari ends a composition before it sends the key that ended it

export function completePanel(panel, model) {
  const input = panel.querySelector("[name=text]");
  const whole = panel.querySelector("[name=whole]");
  const list = panel.querySelector("ul");
  let rows = [];
  let active = -1;

  const refresh = refresher(panel, request, show);

  async function request() {
    const text = input.value;
    const found = await ask("complete", { model: model.value, text, k: COUNT, whole: whole.checked });
    return found.map((row) => ({ ...row, typed: text }));
  }

  function show(found) {
    rows = found ?? [];
    list.replaceChildren(...rows.map(option));
    input.ariaExpanded = String(rows.length > 0);
    choose(-1);
  }

  function option({ text, typed, probability }, index) {
    const characters = [...typed];
    const start = characters.length > KEPT ? `…${characters.slice(-KEPT).join("")}` : typed;
    const label = [element("span", "quiet", start), element("b", "", text.slice(typed.length) || " ↵")];
    const row = bar(label, probability, rows[0].probability);
    Object.assign(row, { id: `suggestion-${index}`, role: "option" });
    row.addEventListener("mousedown", (event) => event.preventDefault()); // the box keeps the focus
    row.addEventListener("click", () => accept(index));
    return row;
  }

  function choose(index) {
    active = index;
    [...list.children].forEach((row, i) => (row.ariaSelected = String(i === index)));
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
  }

  function accept(index) {
    input.value = rows[index].text;
    input.focus();
    choose(-1);
    refresh();
  }

  input.addEventListener("keydown", (event) => {
    if (event.isComposing || event.keyCode === IME_KEY) return;
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const fresh = rows[0]?.typed === input.value;
    if (move && !rows.length) refresh();
    else if (move) choose((Math.max(active, move < 0 ? 0 : -1) + move + rows.length) % rows.length);
    else if (event.key === "Enter" && fresh) accept(Math.max(active, 0));
    else if (event.key === "Tab" && fresh && active >= 0) accept(active);
    else if (event.key === "Escape") show([]);
    else return;
    event.preventDefault();
  });
  onTyped(input, refresh);
  whole.addEventListener("change", refresh);
  return refresh;
}

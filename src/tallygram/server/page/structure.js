// How a text is taken apart: into tokens, and into a tree.

import { ask } from "./api.js";
import { element, onTyped, refresher, visible } from "./view.js";

const TOKENIZERS = ["word", "space", "jieba", "char", "byte"];
const SMALLEST = 0.7; // a tree that needs to shrink more than this scrolls
const GRAMMARS = {
  zh: ["Chinese", "小明昨天买了一本书"],
  en: ["English", "The old cat chased a mouse"],
};

export function tokenizePanel(panel, models) {
  const input = panel.querySelector("[name=text]");
  const learned = models.filter(({ tokenizer }) => !TOKENIZERS.includes(tokenizer));
  const rows = [
    ...learned.map(({ name, tokenizer }) => [`${name} (${tokenizer})`, { model: name }]),
    ...TOKENIZERS.map((tokenizer) => [tokenizer, { tokenizer }]),
  ];
  const request = () => Promise.allSettled(rows.map(([, choice]) => ask("tokenize", { text: input.value, ...choice })));

  function row({ value: tokens, reason }, index) {
    const name = element("dt", "", rows[index][0], element("span", "figure", String(tokens?.length ?? "")));
    const chips = tokens?.map((token) => element("span", "chip", visible(token).replace(/^<0x(..)>$/, "$1")));
    return [name, tokens ? element("dd", "chips", chips) : element("dd", "quiet", reason.message)];
  }

  const refresh = refresher(panel, request, (answers) => panel.querySelector("dl").replaceChildren(...answers.flatMap(row)));
  onTyped(input, refresh);
  return refresh;
}

export function parsePanel(panel, models) {
  const input = panel.querySelector("[name=text]");
  const select = panel.querySelector("[name=grammar]");
  const choices = [
    ...models.filter(({ kind }) => kind === "grammar").map(({ name }) => [name, { model: name }]),
    ...Object.entries(GRAMMARS).map(([grammar, [label, example]]) => [label, { grammar }, example]),
  ];
  select.append(...choices.map(([label]) => new Option(label)));

  async function request() {
    return input.value.trim() ? ask("parse", { text: input.value, ...choices[select.selectedIndex][1] }) : null;
  }

  const refresh = refresher(panel, request, (parse) => {
    const outside = parse ? element("p", "quiet", "The grammar has no such sentence.") : "";
    const forest = panel.querySelector(".forest");
    forest.replaceChildren(parse?.tree ? element("ul", "tree", branch(parse.tree)) : outside);
    forest.firstElementChild?.style.setProperty("zoom", Math.max(SMALLEST, forest.clientWidth / forest.scrollWidth));
    forest.scrollLeft = (forest.scrollWidth - forest.clientWidth) / 2;
    const roles = parse?.roles.map(({ role, text }) => element("span", "", element("span", "quiet", role), text));
    panel.querySelector(".roles").replaceChildren(...(roles ?? []));
  });

  async function offerExample() {
    const [, choice, example] = choices[select.selectedIndex];
    const written = () => ask("generate", { ...choice, seed: 1 }).then(([line]) => line.text, () => "");
    input.value = example ?? (await written());
    refresh();
  }

  onTyped(input, refresh);
  select.addEventListener("change", offerExample);
  return offerExample;
}

/** Rules that matched nothing are left out, and a chain of only children is stacked. */
function branch(node) {
  if (typeof node === "string") return element("li", "", element("span", "chip", visible(node)));
  const labels = [];
  let below = [node];
  while (below.length === 1 && below[0].children) {
    labels.push(element("span", "node", below[0].label));
    below = below[0].children.filter(hasTokens);
  }
  return element("li", "", labels, below.length ? element("ul", "", below.map(branch)) : []);
}

function hasTokens(node) {
  return typeof node === "string" || node.children.some(hasTokens);
}

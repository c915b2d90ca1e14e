import { ask } from "./api.js";
import { completePanel } from "./complete.js";
import { explainPanel } from "./explain.js";
import { generatePanel } from "./generate.js";
import { parsePanel, tokenizePanel } from "./structure.js";
import { counted } from "./view.js";

const DEMO = {
  complete: "If the exce",
  explain: "The function returns the value of the expression, unless a giraffe is raised.",
};

const find = (id) => document.getElementById(id);

/** Texts to open with. Any other model writes its own, so they are in its language. */
async function examples(model) {
  if (model === "demo") return DEMO;
  const lines = await ask("generate", { model, n: 6, max_tokens: 24, temperature: 0.7, seed: 1 }).catch(() => []);
  const [longest = ""] = lines.map(({ text }) => text).sort((a, b) => b.length - a.length);
  return { complete: "", explain: longest };
}

async function start() {
  const models = await ask("models");
  const model = find("model");
  model.append(...models.map(({ name }) => new Option(name, name)));
  for (const [panel, text] of Object.entries(await examples(model.value))) {
    find(panel).querySelector("[name=text]").value ||= text;
  }
  const views = [
    completePanel(find("complete"), model),
    generatePanel(find("generate"), model),
    explainPanel(find("explain"), model, models),
  ];

  function showModel() {
    const { kind, order, tokenizer, vocabulary } = models[model.selectedIndex];
    const type = kind === "ngram" ? `${order}-gram` : kind;
    find("facts").textContent = `${type} · ${counted(vocabulary, `${tokenizer} token`)}`;
    views.forEach((refresh) => refresh());
  }

  model.addEventListener("change", showModel);
  showModel();
  tokenizePanel(find("tokenize"), models)();
  parsePanel(find("parse"), models)();
}

start().catch((error) => (find("trouble").textContent = error.message));

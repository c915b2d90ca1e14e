// What the panels share. Strings only ever enter the page as text nodes.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) made.append(child);
  return made;
}

export function percent(chance) {
  if (chance > 0 && chance < 1e-4) return `${(100 * chance).toExponential(0)}%`;
  return `${(100 * chance).toFixed(chance > 0 && chance < 0.001 ? 2 : 1)}%`;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function visible(token) {
  return token.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥");
}

/** A row of a `.bars` list. The bar is full at the chance `most`. */
export function bar(label, chance, most = 1) {
  const name = element("span", "label", element("bdi", "", label));
  const row = element("li", "", name, element("span", "figure", percent(chance)));
  row.style.setProperty("--share", `${(100 * chance) / most}%`);
  return row;
}

/**
 * A function that fetches and shows, one request at a time. Calls during a request are answered
 * by one more, so a slow model gets no queue and a stale answer is never shown.
 */
export function refresher(panel, request, show) {
  let calls = 0;
  return async function refresh() {
    if (calls++) return;
    panel.ariaBusy = "true";
    let answer, problem, answered;
    do {
      answered = calls;
      [answer, problem] = await request().then((value) => [value, ""], (error) => [null, error.message]);
    } while (answered < calls);
    calls = 0;
    panel.querySelector(":scope > .problem").textContent = problem;
    panel.ariaBusy = "false";
    show(answer);
  };
}

/** An input method's unfinished spelling is not text yet. Android's keyboards compose every word. */
export function onTyped(input, react) {
  const waits = !navigator.userAgent.includes("Android");
  input.addEventListener("input", (event) => (event.isComposing && waits) || react());
  input.addEventListener("compositionend", () => react());
}

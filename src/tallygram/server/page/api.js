// Requests to the server. Addresses are relative, so that it may be mounted anywhere.

const KEY = "tallygram-key";

async function send(verb, question, signal) {
  const key = sessionStorage.getItem(KEY);
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const post = question && { method: "POST", body: JSON.stringify(question) };
  const response = await fetch(`api/${verb}`, { headers, signal, ...post }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer.");
  });
  if (response.status === 401) {
    await askForKey(key);
    return send(verb, question, signal);
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `The server answered ${response.status}.`);
  }
  return response;
}

function askForKey(refused) {
  const dialog = document.querySelector("#key");
  const input = dialog.querySelector("input");
  dialog.querySelector("h2").textContent = refused ? "That is not the API key" : "This server needs its API key";
  input.value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(sessionStorage.setItem(KEY, input.value)), { once: true });
  });
}

export async function ask(verb, question) {
  return (await send(verb, question)).json();
}

export async function* stream(verb, question, signal) {
  const response = await send(verb, { ...question, stream: true }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// Talking to the dashboard, and making elements whose text stays text.

export async function call(method, url, body) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const options = { method, body: isJson ? JSON.stringify(body) : body, headers: isJson ? { "content-type": "application/json" } : {} };
  const answer = await fetch(url, options).catch(() => {
    throw new Error("the dashboard does not answer");
  });
  if (answer.status === 401 && location.pathname !== "/login") location.reload();
  const content = await answer.json().catch(() => null);
  if (!answer.ok) throw new Error(content?.error ?? `the dashboard answered ${answer.status}`);
  return content;
}

export function link(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return `${path}?${new URLSearchParams(given.filter(([, value]) => (value ?? "") !== ""))}`;
}

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const WORDS = new Map([["unknown", "Unnamed damage"], ["unusable", "Cannot tell"]]);
export const words = (answer) => WORDS.get(answer) ?? capital(answer.replaceAll("_", " "));

let hiding;
export function toast(message) {
  const box = document.getElementById("toast");
  const isError = message instanceof Error;
  Object.assign(box, { textContent: capital(isError ? message.message : message), className: isError ? "bad" : "", hidden: false });
  box.onclick = () => (box.hidden = true);
  clearTimeout(hiding);
  hiding = setTimeout(box.onclick, isError ? 20000 : Math.max(3000, 100 * message.length));
}

// Filters go into the address. A form or button with `data-send="METHOD URL"` goes to the API.
import { call, link, toast } from "./api.js";
import { refresh } from "./live.js";

function valuesOf(form) {
  const filled = [...new FormData(form)].filter(([name, value]) => value !== "" && value !== form.elements[name].dataset?.usual);
  return Object.fromEntries(filled);
}

async function send(source, button) {
  const { send, body = "{}", ask, done, then, clears } = source.dataset;
  const lowered = [...source.querySelectorAll("[data-ask-below]")].find((one) => Number(one.value) < Number(one.dataset.askBelow));
  const question = lowered?.dataset.ask ?? ask;
  if (question && !confirm(question)) return;
  const [method, url] = send.split(" ");
  const values = source.elements ? valuesOf(source) : null;
  const file = source.querySelector("[type=file]")?.files[0];
  button.disabled = true;
  try {
    const answer = await (file
      ? call(method, link(url, { ...values, file: null, name: file.name }), file)
      : call(method, url, values ? { ...JSON.parse(body), ...values } : undefined));
    if (then) {
      const next = new URL(then, location.href);
      return location.assign(next.origin === location.origin ? next.href : "/");
    }
    if (done) toast(done.replace(/{(\w+)}/g, (_, name) => answer[name]));
    if (clears !== undefined) source.reset();
    await refresh();
  } catch (error) {
    toast(error);
  } finally {
    button.disabled = false;
  }
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "dialog") event.preventDefault();
  if (form.dataset.send) send(form, form.querySelector("button"));
  else if (form.matches(".filters")) location.assign(link(location.pathname, valuesOf(form)));
});

addEventListener("click", ({ target }) => {
  const button = target.closest?.("button[data-send]");
  if (button) send(button, button);
  if (target.closest?.("[data-print]")) print();
});

// A date that is being typed passes through others on its way, so it waits for Enter or for the focus to leave.
let typing = null;
addEventListener("keydown", ({ target, key }) => {
  typing = target.type === "date" && key !== "Enter" ? target : null;
  if (key === "Enter" && target.type === "date" && target.form?.matches(".filters")) target.form.requestSubmit();
});
for (const name of ["change", "focusout"]) {
  addEventListener(name, ({ target }) => {
    const isDue = name === "change" ? target !== typing : target === typing && target.value !== target.defaultValue;
    if (isDue && target.form?.matches(".filters")) target.form.requestSubmit();
  });
}

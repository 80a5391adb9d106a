// Keeping a page current. The server draws it again, and its `data-live` parts are swapped in.
// A part with a value for that attribute is swapped only when the value changes.
import { call, pause } from "./api.js";

const POLL_MS = 200;
const AT_LEAST_EVERY_MS = 15000;
const REST_FACTOR = 2; // so that an open page takes at most a third of the dashboard's time

export const live = { listeners: [], everyMs: AT_LEAST_EVERY_MS };
let asked = 0;
let isPressed = false;
for (const name of ["pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(name, () => (isPressed = name === "pointerdown"), true);
}

// False if a part had to be left as it was.
export async function refresh(isForced = true) {
  const turn = ++asked;
  const answer = await fetch(location.href);
  if (answer.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (turn !== asked || !answer.ok) return false;
  let isWhole = true;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (!old || (part.dataset.live ? old.dataset.live === part.dataset.live : old.innerHTML === part.innerHTML)) continue;
    if (!isForced && (isPressed || old.querySelector(":focus-visible, form:focus-within"))) isWhole = false;
    else old.replaceWith(document.importNode(part, true));
  }
  await Promise.all(live.listeners.map((listener) => listener(fresh)));
  return isWhole;
}

async function follow() {
  let [seen, refreshedAt] = [Number(document.body.dataset.changes), performance.now()];
  for (let rest = POLL_MS; ; await pause(rest)) {
    if (document.hidden) continue;
    const began = performance.now();
    try {
      const { changes } = await call("GET", "/api/changes");
      if ((changes !== seen || began - refreshedAt > live.everyMs) && (await refresh(false))) [seen, refreshedAt] = [changes, began];
      rest = Math.min(Math.max(POLL_MS, REST_FACTOR * (performance.now() - began)), 5000);
      document.getElementById("offline").hidden = true;
    } catch {
      [seen, rest] = [null, 2000];
      document.getElementById("offline").hidden = false;
    }
  }
}

if (document.querySelector("[data-live]")) follow();

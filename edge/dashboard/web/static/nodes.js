// Live pictures are asked for only while they are on the screen, and a node sends them only while they are asked for.
import { call, link, make, pause, toast, words } from "./api.js";
import { live, refresh } from "./live.js";

const POLL_MS = 120;
const STALE_MS = 3000;
const TILES = {
  diseased: ["#ff5a45", 3, []],
  unknown: ["#ffd54a", 3, [7, 4]],
  healthy: ["#b9f2b0", 1, []],
  not_tea: ["#ddd", 1, [2, 3]],
  unusable: ["#ddd", 1, [2, 3]],
};
const followed = new WeakSet();

// The node has drawn its spots on the picture, so only the tiles that were not searched are marked over them.
function paint(canvas, picture, { region: [left, top, width], tiles, spots }) {
  Object.assign(canvas, { width: picture.width, height: picture.height });
  const [pen, scale] = [canvas.getContext("2d"), picture.width / width];
  pen.drawImage(picture, 0, 0);
  pen.font = "bold 15px system-ui, sans-serif";
  pen.textAlign = "center";
  for (const { box, status, label } of tiles) {
    if (spots && !["not_tea", "unusable"].includes(status)) continue;
    const [colour, thickness, dashes] = TILES[status];
    const [x, y, across, down] = [box[0] - left, box[1] - top, box[2], box[3]].map((length) => length * scale);
    Object.assign(pen, { strokeStyle: colour, lineWidth: thickness });
    pen.setLineDash(dashes);
    pen.strokeRect(x + 2, y + 2, across - 4, down - 4);
    const text = status === "unknown" ? "Unnamed" : words(label ?? status);
    const room = Math.min(pen.measureText(text).width, across * 0.62);
    pen.fillStyle = "#000b";
    pen.fillRect(x + (across - room) / 2 - 3, y + down / 2 - 11, room + 6, 21);
    pen.fillStyle = colour;
    pen.fillText(text, x + across / 2, y + down / 2 + 5, room);
  }
}

function captionOf({ spots, focus }) {
  const counts = new Map();
  for (const { status, label } of spots ?? []) counts.set(label ?? status, (counts.get(label ?? status) ?? 0) + 1);
  const named = [...counts].sort((one, other) => other[1] - one[1]).map(([answer, count]) => `${words(answer)} ${count}`);
  const found = spots && make("b", { className: "found" }, named.join(", ") || "No spots");
  return [found, `Focus score ${focus ?? "–"} (higher is sharper)`].filter(Boolean);
}

async function follow(figure) {
  const { node, camera } = figure.closest(".node").dataset;
  const [canvas, caption] = figure.children;
  for (let after = null, shownAt = 0; figure.isConnected; await pause(POLL_MS)) {
    const { top, bottom } = figure.getBoundingClientRect();
    if (document.hidden || bottom < 0 || top > innerHeight) continue;
    try {
      const newest = await call("GET", link("/api/preview", { node, camera, after }));
      if (newest) {
        after = newest.note.id;
        const picture = make("img", { src: `data:image/jpeg;base64,${newest.jpeg}` });
        await picture.decode();
        paint(canvas, picture, newest.note);
        caption.replaceChildren(...captionOf(newest.note));
        [figure.dataset.taken, shownAt] = [newest.note.time, performance.now()];
      }
    } catch {
      await pause(2000); // the page says so if the dashboard is away
    }
    const isStale = shownAt > 0 && performance.now() - shownAt > STALE_MS;
    if (figure.classList.toggle("stale", isStale)) caption.textContent = "No new picture";
  }
}

function followAll() {
  for (const figure of document.querySelectorAll(".live")) if (!followed.has(figure)) followed.add(figure) && follow(figure);
}

addEventListener("submit", async ({ target }) => {
  if (target.id !== "send") return;
  const chosen = new FormData(target);
  const cameras = chosen.getAll("camera").map((text) => JSON.parse(text));
  try {
    if (!cameras.length) throw new Error("tick the nodes to send it to");
    await call("POST", "/api/orders", { sha256: chosen.get("sha256"), cameras });
    toast("Each node's card shows how far it has got");
    target.reset();
    await refresh();
  } catch (error) {
    toast(error);
  }
});

live.everyMs = 1000;
live.listeners.push(followAll);
followAll();

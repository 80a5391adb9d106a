import { call, capital, link, make, words } from "./api.js";

const MEANINGS = {
  healthy: "No damage is seen in this photo.",
  unknown: "It looks damaged or unfamiliar, and the model will not name it. A person should look.",
  not_tea: "The model sees no tea in this photo.",
  unusable: "It is too dark, bright, blurred or flat to judge. Take another.",
};
const form = document.getElementById("upload");

function placeOf({ lat, lon, block_name, node, run, day }) {
  if (lat !== null) return [make("p", {}, `${block_name ?? "Outside the blocks"} · ${lat.toFixed(5)}, ${lon.toFixed(5)}`)];
  const assigning = document.getElementById("assigning").content.firstElementChild.cloneNode(true);
  assigning.dataset.body = JSON.stringify({ node, run, day });
  assigning.elements.block_name.value = block_name ?? "";
  return [make("p", {}, "It has no position; some phones remove it on upload. Name its block:"), assigning];
}

function describe(upload, name) {
  const { status, label, confidence, finding, model, time } = upload;
  return [
    finding && make("a", { href: link("/review", { id: finding.id }) }, make("img", { src: `/api/findings/${finding.id}/photo.jpg`, alt: "Review this photo" })),
    make("h2", {}, words(label ?? status), confidence !== null && `, ${Math.min(Math.round(100 * confidence), 99)}% ${status === "unknown" ? "likely" : "sure"}`),
    MEANINGS[status] && make("p", {}, MEANINGS[status]),
    ...(finding ? placeOf(upload) : []),
    make("small", {}, `${name} · ${time.slice(0, 16).replace("T", " ")} · model ${model}`),
  ].filter(Boolean);
}

form.elements.photos.addEventListener("change", async ({ target }) => {
  const files = [...target.files];
  const cards = files.map((file) => make("article", { className: "card result" }, `Diagnosing ${file.name}…`));
  document.getElementById("results").prepend(...cards);
  target.value = "";
  for (const [index, file] of files.entries()) {
    try {
      const upload = await call("POST", link("/api/photos", { name: file.name, bundle: form.elements.bundle?.value }), file);
      cards[index].replaceChildren(...describe(upload, file.name));
    } catch (error) {
      cards[index].replaceChildren(make("h2", {}, "Not diagnosed"), make("p", { className: "notice bad" }, capital(error.message)));
    }
  }
});

import { call, capital, link, make, words } from "./api.js";

const MEANINGS = {
  healthy: "No damage is seen in this photo.",
  unknown: "It looks damaged, and the model will not name it. A person should look.",
  not_tea: "The model sees no tea in this photo.",
  unusable: "It is too dark, bright, blurred or flat to judge. Take another.",
};
const MOST_LISTED = 12;
const form = document.getElementById("upload");

function placeOf({ lat, lon, block_name, node, run, day }) {
  if (lat !== null) return [make("p", {}, `${block_name ?? "Outside the blocks"} · ${lat.toFixed(5)}, ${lon.toFixed(5)}`)];
  const assigning = document.getElementById("assigning").content.firstElementChild.cloneNode(true);
  assigning.dataset.body = JSON.stringify({ node, run, day });
  assigning.elements.block_name.value = block_name ?? "";
  return [make("p", {}, "It has no position; some phones remove it on upload. Name its block:"), assigning];
}

const percent = (share) => `${Math.min(Math.round(100 * share), 99)}%`;

function verdictOf({ status, label, confidence }) {
  return words(label ?? status) + (confidence === null ? "" : `, ${percent(confidence)} ${status === "unknown" ? "likely" : "sure"}`);
}

function pictureOf({ jpeg, spots, width, height }) {
  const boxes = spots.map(({ box: [x, y, across, down], status }, index) => {
    const box = make("i", { className: `spot ${status}` }, index < MOST_LISTED && make("b", {}, String(index + 1)));
    const [left, top, ...size] = [x / width, y / height, across / width, down / height].map((share) => `${100 * share}%`);
    Object.assign(box.style, { left, top, width: size[0], height: size[1] });
    return box;
  });
  return make("div", { className: "spotted" }, make("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The photo, with its spots" }), ...boxes);
}

function listOf(spots) {
  const items = spots.slice(0, MOST_LISTED).map((spot) => {
    const guesses = spot.status === "unknown" && spot.candidates.map((one) => `${words(one.label).toLowerCase()} ${percent(one.probability)}`).join(", ");
    return make("li", {}, verdictOf(spot), guesses && make("small", {}, `Guesses: ${guesses}`));
  });
  return [make("ol", { className: "spots" }, ...items), spots.length > MOST_LISTED && make("p", {}, `And ${spots.length - MOST_LISTED} more.`)];
}

function describe(upload, name) {
  const { status, spots, finding, model, time } = upload;
  return [
    pictureOf(upload),
    make("h2", {}, verdictOf(upload)),
    MEANINGS[status] && make("p", {}, MEANINGS[status]),
    ...(spots.length ? listOf(spots) : []),
    finding && make("p", {}, make("a", { href: link("/review", { id: finding.id }) }, "Review")),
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
      const upload = await call("POST", link("/api/photos", { name: file.name, jpeg: true, bundle: form.elements.bundle?.value }), file);
      cards[index].replaceChildren(...describe(upload, file.name));
    } catch (error) {
      cards[index].replaceChildren(make("h2", {}, "Not diagnosed"), make("p", { className: "notice bad" }, capital(error.message)));
    }
  }
});

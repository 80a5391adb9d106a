// Leaflet takes a string for HTML, so everything that it shows is handed to it as an element.
import { call, link, make, toast, words } from "./api.js";
import { live } from "./live.js";

const CLUSTER_PX = 56;
const SQUARES_PX = 110;
const PIN_PX = 34;
const LETTER_PX = 8.5;
const DARKEST_SHADES = [0.25, 0.5, 0.75, 1];
const MOST_ZOOM = 22;

const setup = JSON.parse(document.getElementById("map").dataset.setup);
const asked = new URLSearchParams(location.search);
const filters = Object.fromEntries(["since", "until", "label", "node"].map((name) => [name, asked.get(name)]));
const map = L.map("map", { preferCanvas: true, maxZoom: MOST_ZOOM, zoomSnap: 0.25, attributionControl: false, zoomControl: false });
const [shapes, marks] = [L.layerGroup().addTo(map), L.layerGroup().addTo(map)];
const boundsOf = ([west, south, east, north]) => L.latLngBounds([south, west], [north, east]);
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
let [outlines, drawn, turn] = [[], "", 0];

L.control.zoom({ position: "bottomright" }).addTo(map);
L.control.scale({ imperial: false }).addTo(map);
if (setup.background) {
  const { min_zoom, max_zoom, attribution } = setup.background;
  L.tileLayer("/api/background/{z}/{x}/{y}", { minZoom: Math.max(min_zoom - 3, 0), minNativeZoom: min_zoom, maxNativeZoom: max_zoom, maxZoom: MOST_ZOOM }).addTo(map);
  const credit = new DOMParser().parseFromString(attribution, "text/html").body.textContent;
  if (credit) L.control.attribution({ prefix: make("span", {}, credit).innerHTML }).addTo(map);
}

// On the map itself, so that it outlives a redraw.
function pop(place, ...children) {
  L.popup({ minWidth: 230 }).setLatLng(place).setContent(make("div", { className: "popup" }, ...children)).openOn(map);
}

function blocksOf(ground) {
  const squares = Object.entries(ground.grid).map(([id, [name, bounds]]) => ({ id, name, layer: L.rectangle(boundsOf(bounds)) }));
  return [...squares, ...outlines.map((one) => ({ id: one.id, name: one.properties.name, layer: L.GeoJSON.geometryToLayer(one) }))];
}

// Blocks that only the old method has seen would look sound beside the others, so those are not shaded.
function shadedShares(figures) {
  const isMixed = Object.values(figures).some((one) => one.method === "spots");
  const shaded = Object.entries(figures).filter(([, one]) => one.seen === "seen" && (!isMixed || one.method === "spots"));
  return new Map(shaded.map(([id, one]) => [id, one.reviewed]));
}

function drawBlock({ id, name, layer }, figure, share, darkest) {
  const heat = share?.incidence / darkest;
  const shade = share ? `rgb(${[255 - 29 * heat, 246 - 134 * heat, 221 - 163 * heat].map(Math.round)})` : "#e9ebe7";
  const verdict = share ? percent(share.incidence) : figure?.seen === "seen" ? "old method" : (figure?.seen ?? "unvisited");
  layer.setStyle({ color: "#434d41", weight: 1.5, dashArray: share ? null : "5 4", fillColor: shade, fillOpacity: setup.background ? 0.45 : 1 });
  layer.addTo(shapes).on("click", ({ latlng }) => {
    const { damaged, views, low, high } = figure?.reviewed ?? {};
    const count = views && make("p", {}, `${damaged} of ${views} views (${percent(low)} to ${percent(high)})`);
    const trend = make("a", { href: link("/trends", { block: id, label: filters.label }) }, "Trend");
    pop(latlng, make("b", {}, `${name}: ${verdict}`), count, make("p", {}, trend));
  });
  const bounds = layer.getBounds();
  const [corner, opposite] = [bounds.getNorthWest(), bounds.getSouthEast()].map((one) => map.latLngToLayerPoint(one));
  const size = opposite.subtract(corner);
  const fits = (text) => LETTER_PX * text.length < size.x;
  const text = [id > 0 && `${name} ${verdict}`, verdict].find((one) => one && fits(one));
  if (!text || size.y < 30 || !bounds.intersects(map.getBounds())) return;
  const html = make("span", {}, text);
  const icon = L.divIcon({ html, className: "block-name", iconSize: [size.x, 18], iconAnchor: [size.x / 2, size.y * 0.42] });
  L.marker(layer.getCenter(), { icon, interactive: false, keyboard: false, zIndexOffset: -1000 }).addTo(marks);
}

function drawCoverage({ track, squares }) {
  const plain = { stroke: false, fillColor: "#17549c", interactive: false };
  for (const place of track ?? []) L.circleMarker(place, { ...plain, radius: 2.5, fillOpacity: 0.8 }).addTo(shapes);
  for (const { bounds, stretches } of track ? [] : squares) {
    if (stretches) L.circleMarker(boundsOf(bounds).getCenter(), { ...plain, radius: 2, fillOpacity: 0.6 }).addTo(shapes);
  }
}

// The heaviest points that are out of each other's reach lead, and each other point joins the nearest.
function clustered(points, reachPx) {
  const [leaders, rest] = [[], []];
  for (const point of points.sort((one, other) => other.count - one.count)) {
    const at = map.project(point.place);
    (leaders.some((one) => one.at.distanceTo(at) < reachPx) ? rest : leaders).push({ at, points: [point] });
  }
  for (const { at, points } of rest) {
    leaders.reduce((best, one) => (one.at.distanceTo(at) < best.at.distanceTo(at) ? one : best)).points.push(...points);
  }
  return leaders.map((leader) => leader.points);
}

async function showPhotos(points, count) {
  const findings = points[0].id
    ? await Promise.all(points.slice(0, 4).map(({ id }) => call("GET", `/api/findings/${id}`)))
    : await call("GET", link("/api/findings", { ...filters, square: points.slice(0, 200).map((one) => one.square), limit: 4 }));
  const photos = findings.map((one) => {
    const photo = one.has_photo && make("img", { src: `/api/findings/${one.id}/photo.jpg`, alt: "" });
    return make("a", { href: link("/review", { id: one.id }) }, photo, words(one.reviewed ?? one.answer));
  });
  const [{ block_name, row, node, time, reviewed }] = findings;
  const about = [block_name, row && `row ${row}`, node, time.slice(0, 16).replace("T", " "), reviewed && "reviewed"];
  const zoom = () => map.closePopup().setView(points[0].place, map.getZoom() + 2);
  const more = count > 1 && map.getZoom() < MOST_ZOOM && make("p", {}, make("button", { onclick: zoom }, "Zoom in"));
  const heading = make("b", {}, count > 1 ? `${count.toLocaleString("en")} findings` : about.filter(Boolean).join(" · "));
  pop(points[0].place, heading, make("div", { className: "photos" }, ...photos), more);
}

function drawFindings({ findings, squares }) {
  // Close up, a square's count must not be taken for a place.
  for (const { bounds } of findings || map.getZoom() < 16 ? [] : squares) {
    L.rectangle(boundsOf(bounds), { color: "#6d1108", weight: 1, dashArray: "2 4", fill: false, interactive: false }).addTo(shapes);
  }
  const points = findings
    ? findings.map((one) => ({ ...one, place: L.latLng(one.lat, one.lon) }))
    : squares.filter((one) => one.findings).map((one) => ({ square: one.square, place: boundsOf(one.bounds).getCenter(), count: one.findings }));
  for (const group of clustered(points, !findings ? SQUARES_PX : findings.length < 200 ? PIN_PX : CLUSTER_PX)) {
    const [{ place, answer, kind }] = group;
    const count = group.reduce((sum, point) => sum + point.count, 0);
    const isOne = findings && count === 1;
    const look = isOne ? `${answer === "unknown" ? "unknown" : ""} ${kind === "patrol" ? "" : "apart"}` : "cluster";
    const text = isOne ? answer === "unknown" && "?" : new Intl.NumberFormat("en", { notation: "compact" }).format(count);
    const icon = L.divIcon({ html: make("i", { className: `pin ${look}` }, text), className: "target", iconSize: [36, 36] });
    const marker = L.marker(place, { icon, title: isOne ? words(answer) : `${count} findings` });
    marker.addTo(marks).on("click", () => showPhotos(group, count).catch(toast));
  }
}

async function draw() {
  const [own, view] = [++turn, map.getBounds().pad(0.1).toBBoxString()];
  const ground = await call("GET", link("/api/map", { ...filters, view }));
  const state = JSON.stringify([ground, view]);
  if (own !== turn || state === drawn) return;
  drawn = state;
  shapes.clearLayers();
  marks.clearLayers();
  const shares = shadedShares(ground.blocks);
  const darkest = DARKEST_SHADES.find((top) => [...shares.values()].every((share) => share.incidence <= top));
  document.getElementById("worst").textContent = `${100 * darkest}%`;
  for (const block of blocksOf(ground)) drawBlock(block, ground.blocks[block.id], shares.get(String(block.id)), darkest);
  drawCoverage(ground);
  drawFindings(ground);
}

// Until there is something to show. A change of filter keeps the view.
let starting = null;
async function start() {
  outlines = (await call("GET", "/api/outlines")).features.filter((one) => one.geometry);
  const squares = outlines.length ? [] : (await call("GET", link("/api/map", filters))).squares;
  const parts = [...outlines.map((one) => L.geoJSON(one).getBounds()), ...squares.map((one) => boundsOf(one.bounds))];
  document.getElementById("nothing").hidden = parts.length > 0;
  if (!parts.length) return false;
  map.invalidateSize();
  const kept = document.referrer.startsWith(`${location.origin}/map`) && JSON.parse(sessionStorage.getItem("view"));
  if (kept && !setup.start) map.setView(kept.centre, kept.zoom);
  else map.fitBounds(setup.start ? boundsOf(setup.start) : parts.reduce((all, one) => all.extend(one)), { padding: [14, 14] });
  map.on("moveend", () => {
    sessionStorage.setItem("view", JSON.stringify({ centre: map.getCenter(), zoom: map.getZoom() }));
    draw().catch(toast);
  });
  return true;
}

async function update() {
  if (await (starting ??= start().catch(toast))) await draw();
  else starting = null;
}

live.listeners.push(update);
update().catch(toast);

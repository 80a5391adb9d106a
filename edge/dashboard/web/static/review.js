// A verdict is for the ticked photos, or else for the large one. New photos join at the end, so that none slips under a key.
import { call, make, toast, words } from "./api.js";
import { live } from "./live.js";

const DECK_SIZE = 25;
const [deck, target, undoButton, overlayButton, naming] = ["deck", "target", "undo", "overlay", "naming"].map((id) => document.getElementById(id));
const done = []; // each review, with its cards
const dealt = new Set([...deck.children].map((card) => card.dataset.finding));
let sending = Promise.resolve(); // verdicts go in order, and keys need not wait for them

const ticked = () => [...deck.querySelectorAll("li:has(:checked)")];

function show() {
  const count = ticked().length;
  target.textContent = count ? `For the ${count} selected` : "For the large photo";
  target.className = count ? "many" : "";
  undoButton.disabled = !done.length;
}

function judge(answer) {
  const cards = ticked().length ? ticked() : [...deck.children].slice(0, 1);
  if (!cards.length) return;
  const step = { cards };
  for (const card of cards) card.remove();
  done.push(step);
  show();
  sending = sending.then(async () => {
    try {
      Object.assign(step, await call("POST", "/api/reviews", { ids: cards.map((card) => card.dataset.finding), answer: answer || null }));
      toast(`${step.answer ? words(step.answer) : "Confirmed"}: ${step.count} photo${step.count > 1 ? "s" : ""}`);
    } catch (error) {
      if (done.includes(step)) done.splice(done.indexOf(step), 1);
      deck.prepend(...cards);
      toast(error);
    }
    show();
  });
}

function undo() {
  const step = done.pop();
  show();
  sending = sending.then(async () => {
    if (!step.review) return;
    try {
      await call("DELETE", `/api/reviews/${step.review}`);
      deck.prepend(...step.cards);
      toast("Undone");
    } catch (error) {
      toast(error);
    }
    show();
  });
}

// An overlay is square, and has to lie on a photo of any shape.
function fitOverlay(photo) {
  const [overlay, longest] = [photo.nextElementSibling, Math.max(photo.naturalWidth, photo.naturalHeight)];
  if (overlay && longest) overlay.style.scale = `${photo.naturalWidth / longest} ${photo.naturalHeight / longest}`;
}

// A disease that is new joins at the end too, so that no key changes its meaning.
function offerDiseases(buttons) {
  const offered = document.getElementById("diseases");
  for (const button of buttons) {
    if (![...offered.children].some((one) => one.dataset.answer === button.dataset.answer)) offered.append(document.importNode(button, true));
  }
  for (const [index, button] of [...offered.children].slice(0, 9).entries()) {
    if (!button.dataset.key) button.append(make("kbd", {}, (button.dataset.key = `${index + 1}`)));
  }
}

const actions = {
  undo,
  new: () => deck.children.length && naming.showModal(),
  skip: () => deck.append(...[...deck.children].slice(0, 1)),
  overlay: () => overlayButton.setAttribute("aria-pressed", deck.classList.toggle("overlaid")),
  all() {
    const isAll = ticked().length === deck.children.length;
    for (const box of deck.querySelectorAll("input")) box.checked = !isAll;
  },
};

document.getElementById("verdicts").addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.answer !== undefined) judge(button.dataset.answer);
  else if (button) actions[button.id]();
  show();
});
deck.addEventListener("change", show);
deck.addEventListener("load", ({ target }) => fitOverlay(target), true);
deck.addEventListener("click", ({ target }) => {
  const card = target.closest(".evidence")?.parentElement;
  if (!card) return;
  if (ticked().length) return card.querySelector("input").click();
  deck.prepend(card);
  scrollTo(0, 0);
});
naming.addEventListener("submit", ({ target, submitter }) => {
  if (submitter.value) judge(target.elements.name.value);
  setTimeout(() => target.reset());
});
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || naming.open || event.target.matches("select")) return;
  const button = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === event.key.toLowerCase());
  if (button) event.preventDefault();
  button?.click();
});

live.listeners.push((fresh) => {
  offerDiseases(fresh.querySelectorAll("#diseases button"));
  for (const card of fresh.querySelectorAll("#deck li")) {
    if (deck.children.length >= DECK_SIZE || dealt.has(card.dataset.finding)) continue;
    dealt.add(card.dataset.finding);
    deck.append(document.importNode(card, true));
  }
});
deck.querySelectorAll("img:first-child").forEach(fitOverlay);
offerDiseases([]);
show();

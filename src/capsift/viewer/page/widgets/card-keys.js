// The arrow keys in a list of cards.

const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

/** Move the focus to the first button of the next or the previous card. */
export function moveBetweenCards(event) {
  if (!Object.hasOwn(STEPS, event.key) || event.metaKey || event.ctrlKey) {
    return;
  }
  const cards = [...event.currentTarget.querySelectorAll(".card")];
  const position = cards.indexOf(event.target.closest(".card"));
  cards[position + STEPS[event.key]]?.querySelector("button").focus();
  event.preventDefault();
}

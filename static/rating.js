// Keyboard shortcuts: a key answers the current question, and Enter submits. They are optional.
const form = document.querySelector("form.rating");
const questions = [...form.querySelectorAll(".field")];
let currentIndex = 0;

function setCurrentQuestion(index) {
  currentIndex = index;
  questions.forEach((question, i) => question.classList.toggle("current", i === index));
}

// Focus a fieldset as a whole, since a focus ring around one option would suggest that answer.
// The last question stays current, so that an extra key cannot change an earlier answer.
function focusNextQuestion(index, focusOptions) {
  const next = questions[index + 1];
  const target = next?.querySelector("textarea") ?? next;
  (target ?? questions[index].querySelector(":checked")).focus(focusOptions);
}

// Where options are numbered, such as 0 to 10, a digit is the key of the option that shows it.
// Otherwise digits go by position. Options that get no digit get letters.
function assignKeys(question) {
  const labels = [...question.querySelectorAll(".options label")];
  const numbers = labels.map((label) => label.textContent.match(/^\s*([-−+]?\d+)(\s|$)/)?.[1]);
  const isNumbered = numbers.filter(Boolean).length > labels.length / 2;
  const spareKeys = [...(isNumbered ? "" : "123456789"), ..."abcdefghijklmnopqrstuvwxyz"];
  labels.forEach((label, index) => {
    const number = numbers[index];
    const hasDigit = isNumbered && number?.length === 1 && numbers.indexOf(number) === index;
    const key = hasDigit ? number : spareKeys.shift();
    if (key) label.dataset.key = key;
  });
}

questions.forEach((question, index) => {
  assignKeys(question);
  question.tabIndex = -1;
  question.addEventListener("focusin", () => setCurrentQuestion(index));
  // An arrow key also fires a click, with `detail` 0, and must not leave its question.
  question.addEventListener("click", ({ detail, target }) => {
    if (!detail || !target.closest(".options label")) return;
    if (questions[index + 1]?.querySelector("textarea")) return; // It would open a phone's keyboard.
    setTimeout(() => focusNextQuestion(index, { preventScroll: true }));
  });
});

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.repeat) return;
  const hasModifier = event.ctrlKey || event.metaKey;
  if (hasModifier ? event.key !== "Enter" : event.target.matches("textarea")) return;
  // `event.code` covers layouts in which a digit needs Shift.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase();
  const labels = [...(questions[currentIndex]?.querySelectorAll("[data-key]") ?? [])];
  const label = labels.find(({ dataset }) => dataset.key === key);
  if (label) {
    label.control.checked = true;
    focusNextQuestion(currentIndex);
  } else if (event.key === "Enter" && !event.target.closest("a, button, summary")) {
    form.requestSubmit();
  } else {
    return;
  }
  event.preventDefault();
});

form.classList.toggle("has-keys", form.querySelector("[data-key]") !== null);
form.querySelector(".keys").hidden = false;
setCurrentQuestion(0);

// On the study's form: fill in a question from a preset, and show only the fields that apply.
const getQuestionField = (question, name) => question.querySelector(`[name$="-${name}"]`);

function updateQuestionVisibility(question) {
  const [stage, kind] = ["stage", "kind"].map((name) => getQuestionField(question, name).value);
  const repeated = ["article", "list"].includes(stage);
  const metric = repeated && kind === "scale";
  // A field with a value stays visible, because the server will reject that value.
  const visibility = {
    preset: !getQuestionField(question, "text").defaultValue,
    scale: kind === "scale",
    options: kind !== "text" || getQuestionField(question, "options").value,
    name: metric,
    required: !metric,
    contact: (kind === "text" && !repeated) || getQuestionField(question, "contact").checked,
  };
  for (const [name, isVisible] of Object.entries(visibility)) {
    const row = question.querySelector(`.form-row.field-${name}`);
    row.style.display = isVisible || row.matches(".errors") ? "" : "none";
  }
}

document.addEventListener("change", ({ target }) => {
  const question = target.closest("#questions-group .inline-related");
  if (!question) return;
  if (target.matches(".preset") && target.value) {
    for (const [name, value] of Object.entries(JSON.parse(target.value))) {
      getQuestionField(question, name).value = value;
      getQuestionField(question, name).dispatchEvent(new Event("change", { bubbles: true }));
    }
    const options = getQuestionField(question, "options");
    options.rows = Math.max(3, options.value.split("\n").length);
  }
  updateQuestionVisibility(question);
});

document.addEventListener("DOMContentLoaded", () => {
  const questions = "#questions-group .inline-related:has(select)";
  document.querySelectorAll(questions).forEach(updateQuestionVisibility);
});

// Shows only the settings that apply to the choices made. Without scripts, all of them show.
document.addEventListener("DOMContentLoaded", () => {
  const form = document.getElementById("study_form");
  const getField = (name) => form.elements[name];
  if (!getField("corpus")) return; // The study has opened.

  const corpusHas = (feature) => getField("corpus").selectedOptions[0]?.hasAttribute(`data-${feature}`);
  const hasEnrollmentLink = () => getField("enrollment").value !== "personal";
  const usesProlific = () => getField("enrollment").value === "prolific";
  const acceptsOnlyAuthors = () => corpusHas("authors") && getField("open_to").value === "authors";
  const visibilityRules = {
    open_to: () => hasEnrollmentLink() && corpusHas("authors"),
    enrollment_cap: hasEnrollmentLink,
    completion_code: usesProlific,
    screen_out_code: usesProlific,
    prolific_identity_approved: usesProlific,
    exclude_coauthors: () => corpusHas("authors"),
    margin: () => getField("focal_method").value !== "" || getField("margin").value !== "",
    random_subjects: () => corpusHas("posts") || getField("random_subjects").value > 0,
    min_posts: () => corpusHas("posts"),
    min_picks: () => (hasEnrollmentLink() && !acceptsOnlyAuthors()) || getField("invitees").value.includes("@"),
    run_file: () => corpusHas("posts"),
    lists_due: () => getField("deferred_arms").value.trim() !== "",
  };

  function updateVisibility() {
    for (const [name, isVisible] of Object.entries(visibilityRules)) {
      const row = getField(name).closest(".form-row");
      row.hidden = !isVisible() && !row.classList.contains("errors");
    }
  }

  function groupMethods() {
    const [primary, collapsed] = document.getElementById("id_selected_methods").children;
    const labels = [...form.querySelectorAll(".methods label")];
    for (const label of labels.sort((a, b) => a.dataset.index - b.dataset.index)) {
      const isSupported = corpusHas("posts") || !("needsPosts" in label.dataset);
      (isSupported && !("variant" in label.dataset) ? primary : collapsed).append(label);
    }
    collapsed.open ||= Boolean(collapsed.querySelector(":checked"));
  }

  // A new study's enrollment follows its corpus until the researcher edits the subjects.
  function suggestEnrollment() {
    const isPristine = !getField("version") && !getField("invitees").value && getField("random_subjects").value === "0";
    if (!isPristine || getField("enrollment").dataset.edited) return;
    getField("enrollment").value = corpusHas("authors") || !corpusHas("posts") ? "public" : "personal";
  }

  function addScaleMetrics() {
    const metrics = getField("primary_metric");
    for (const input of form.querySelectorAll('[name^="questions-"][name$="-name"]')) {
      const getSiblingValue = (part) => getField(input.name.replace(/name$/, part)).value;
      const isMetric = getSiblingValue("kind") === "scale" && ["article", "list"].includes(getSiblingValue("stage"));
      const metric = `scale_${input.value}`;
      if (isMetric && input.value && ![...metrics.options].some(({ value }) => value === metric)) {
        metrics.add(new Option(input.value, metric));
      }
    }
  }

  // Suggests the arms' names. The default methods are named in the check's report.
  function suggestFocalMethods() {
    const checked = form.querySelectorAll("[name=selected_methods]:checked, [name$=_runs]:checked");
    const files = [...getField("run_file").files].map(({ name }) => name);
    const names = [...checked].map((box) => (box.name === "selected_methods" ? box.value : box.labels[0].textContent));
    names.push(...files, ...getField("deferred_arms").value.split(","));
    const arms = names.map((name) => name.trim().replace(/\.[a-z]+$/, ""));
    arms.push(...getField("custom_methods").value.split("\n"));
    const options = arms.filter((name) => name && name !== "default").map((name) => new Option(name));
    getField("focal_method").list.replaceChildren(...options);
  }

  form.append(Object.assign(document.createElement("datalist"), { id: "arm-names" }));
  getField("focal_method").setAttribute("list", "arm-names");
  getField("focal_method").addEventListener("focus", suggestFocalMethods);
  getField("corpus").addEventListener("change", () => {
    groupMethods();
    suggestEnrollment();
  });
  getField("enrollment").addEventListener("change", ({ target }) => (target.dataset.edited = true));
  for (const event of ["focus", "pointerdown"]) {
    getField("primary_metric").addEventListener(event, addScaleMetrics);
  }
  for (const event of ["input", "change"]) form.addEventListener(event, updateVisibility);
  for (const name of ["custom_methods", "deferred_arms", "focal_method"]) {
    if (getField(name).value) getField(name).closest("details")?.setAttribute("open", "");
  }
  updateVisibility();
});

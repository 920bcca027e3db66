// Saves picks in the background, in order, so the page does not move. The page works without it.
const REQUEST_TIMEOUT_MS = 15000;
const RETRY_DELAY_MS = 2000;

let saveQueue = Promise.resolve();
let pendingCount = 0;

function setChecked(articleNumber, isChecked) {
  for (const button of document.querySelectorAll(`#a${articleNumber}, #picked${articleNumber}`)) {
    button.setAttribute("aria-checked", isChecked);
    button.value = isChecked ? "1" : "";
  }
}

// Returns the response's HTML. Posting a pick is idempotent, so it is repeated until it arrives.
async function postWithRetry(fields) {
  const warning = document.querySelector("#unsaved");
  for (;;) {
    try {
      const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
      const response = await fetch("", { method: "POST", body: fields, signal });
      if (response.status < 500 && response.status !== 429) {
        const html = await response.text();
        warning.hidden = true;
        return html;
      }
    } catch {
      // A network error or a timeout.
    }
    warning.hidden = false;
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
}

async function savePick(fields) {
  const page = new DOMParser().parseFromString(await postWithRetry(fields), "text/html");
  if (!page.querySelector("#count")) { // The subject is at another step, or the study has closed.
    pendingCount = 0;
    location.reload();
    return;
  }
  document.querySelector("#count").textContent = page.querySelector("#count").textContent;
  document.querySelector("#done").disabled = page.querySelector("#done").disabled;
  document.querySelector("#suggest").hidden = page.querySelector("#suggest").hidden;
  if (fields.get("list") !== "picked") document.querySelector("#picks").replaceWith(page.querySelector("#picks"));
  pendingCount -= 1;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || pendingCount <= 0) return;
  event.preventDefault(); // Navigating now would drop the queued picks.
  saveQueue.then(() => link.click());
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.closest(".checklist")) {
    event.preventDefault();
    const fields = new URLSearchParams(new FormData(form, button));
    setChecked(fields.get("article"), !fields.get("remove"));
    pendingCount += 1;
    saveQueue = saveQueue.then(() => savePick(fields));
  } else if (pendingCount > 0) {
    event.preventDefault(); // This request must not arrive before the queued picks.
    saveQueue.then(() => form.requestSubmit(button));
  }
});

window.addEventListener("beforeunload", (event) => {
  if (pendingCount > 0) event.preventDefault();
});

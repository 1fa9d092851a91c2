// Corrects Label Studio's labelling screen, through the data manager's events and its wrapper of
// the editor (libs/datamanager/src/sdk/lsf-sdk.js in its sources). Django renders this file as a template.

const RETRY_INTERVAL_MS = 3_000;
// A dropped connection can hang without an error. A request takes well under a second.
const REQUEST_TIMEOUT_MS = 30_000;
// A reverse proxy gives these while the server is unreachable.
const GATEWAY_STATUSES = [502, 503, 504];

const projectPath = location.pathname.match(/^\/projects\/\d+/)[0];
const itemListPath = `${projectPath}/data`;
const offlineDialog = document.getElementById("vd-offline");
const contradictionsDialog = document.getElementById("vd-contradictions");
const nativeFetch = window.fetch;
let failingRequestCount = 0;

/** Like `fetch`, but repeats the request until the server responds. The guard makes that safe. */
async function fetchWithRetry(resource, options = {}) {
  let response = await tryFetch(resource, options);
  if (response) return response;
  failingRequestCount += 1;
  try {
    while (!response) {
      await waitForRetry();
      response = await tryFetch(resource, options);
    }
    return response;
  } finally {
    failingRequestCount -= 1;
    if (failingRequestCount === 0) offlineDialog.close();
  }
}

/** Returns the response once its whole body has arrived, or null after a network failure. */
async function tryFetch(resource, options) {
  const signals = [AbortSignal.timeout(REQUEST_TIMEOUT_MS), options.signal].filter(Boolean);
  try {
    const response = await nativeFetch(resource, { ...options, signal: AbortSignal.any(signals) });
    await response.clone().arrayBuffer();
    return GATEWAY_STATUSES.includes(response.status) ? null : response;
  } catch (error) {
    if (options.signal?.aborted) throw error;
    return null;
  }
}

function waitForRetry() {
  if (!offlineDialog.open) offlineDialog.showModal();
  return new Promise((resolve) => {
    setTimeout(resolve, RETRY_INTERVAL_MS);
    offlineDialog.addEventListener("submit", resolve, { once: true });
  });
}

async function fetchJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
  return response.ok ? response.json() : null;
}

async function showProgress() {
  const progress = await fetchJson(`${projectPath}/progress`);
  if (!progress) return;
  document.getElementById("vd-title").textContent = progress.title;
  document.getElementById("vd-progress").textContent = `${progress.done} of ${progress.total} done`;
}

/** Returns whether the rubric allows the annotation's answers, and shows the reasons if not. */
async function validateAnswers(store, annotation) {
  store.setFlags({ isLoading: true }); // so that no key or click changes the answers meanwhile
  const validation = await fetchJson(`${projectPath}/validate`, { result: annotation.serializeAnnotation() });
  if (!validation?.contradictions.length) return true;
  store.setFlags({ isLoading: false });
  contradictionsDialog.querySelector("p").textContent = validation.contradictions.join("\n");
  contradictionsDialog.showModal();
  return false;
}

/** Removes the item list's `answer` parameter from the address, and returns its value. */
function takeRequestedAnnotationId() {
  const address = new URL(location);
  const annotationId = address.searchParams.get("answer");
  address.searchParams.delete("answer");
  history.replaceState(history.state, "", address);
  return /^\d+$/.test(annotationId) ? annotationId : null;
}

/** Opens the requested annotation first, and the next open item after each update. */
function patchNavigation(wrapper, editor, requestedAnnotationId) {
  const loadTask = wrapper.loadTask.bind(wrapper);
  let pendingAnnotationId = requestedAnnotationId;
  let isUpdating = false;

  wrapper.loadTask = async (...args) => {
    const requested = pendingAnnotationId && (await fetchJson(`/api/annotations/${pendingAnnotationId}`));
    pendingAnnotationId = null;
    if (requested) {
      await loadTask(requested.task, String(requested.id), true);
      wrapper.lsf.addAnnotationToTaskHistory(String(requested.id));
    } else {
      await loadTask(...(isUpdating ? [] : args));
    }
    showProgress();
  };

  editor.off("updateAnnotation", wrapper.onUpdateAnnotation);
  editor.on("updateAnnotation", async (...args) => {
    isUpdating = true;
    await wrapper.onUpdateAnnotation(...args).finally(() => (isUpdating = false));
  });
}

/** Asks before a skip replaces an answer, and keeps a note that was typed without Enter. */
function patchSaving(wrapper, editor) {
  const commitNote = () => wrapper.currentAnnotation?.names.get("note")?.beforeSend();

  editor.off("skipTask", wrapper.onSkipTask);
  editor.on("skipTask", (...args) => {
    const { pk, skipped } = wrapper.currentAnnotation;
    if (pk && !skipped && !confirm("You have answered this item. Erase your answer and skip it?")) return;
    commitNote();
    return wrapper.onSkipTask(...args);
  });

  for (const [eventName, handler] of [["prevTask", wrapper.onPrevTask], ["nextTask", wrapper.onNextTask]]) {
    editor.off(eventName, handler);
    editor.on(eventName, (...args) => {
      commitNote();
      return handler(...args);
    });
  }
  editor.on("beforeSaveAnnotation", validateAnswers);
}

function patchDataManager(dataManager, requestedAnnotationId) {
  if (requestedAnnotationId) dataManager.project.show_instruction = false;
  dataManager.on("lsfInit", (wrapper, editor) => {
    patchNavigation(wrapper, editor, requestedAnnotationId);
    patchSaving(wrapper, editor);
  });
  // The server's item list replaces the data manager's.
  dataManager.on("modeChanged", (mode) => mode !== "labelstream" && location.replace(itemListPath));
}

/** The editor's hotkeys would otherwise act on an item that is hidden or already being saved. */
function blockHotkeysWhileBusy(event) {
  // The editor cancels Escape, which must close our dialog. Otherwise it closes the instructions.
  const isDialogOpen = offlineDialog.open || contradictionsDialog.open;
  if (isDialogOpen || (window.Htx?.isLoading && event.key !== "Escape")) event.stopPropagation();
}

const requestedAnnotationId = takeRequestedAnnotationId();
window.fetch = fetchWithRetry;
window.addEventListener("keydown", blockHotkeysWhileBusy, { capture: true });
// The dialog stays open until every request has succeeded.
for (const eventName of ["submit", "cancel"]) offlineDialog.addEventListener(eventName, (event) => event.preventDefault());
document.getElementById("vd-item-list").href = itemListPath;
// Label Studio assigns this global before it creates the editor.
Object.defineProperty(window, "dataManager", {
  configurable: true,
  set(dataManager) {
    Object.defineProperty(window, "dataManager", { value: dataManager, writable: true });
    patchDataManager(dataManager, requestedAnnotationId);
  },
});

// Delegated click handlers for the dashboard. Streamlit's HTML sanitizer drops a script whose text
// resembles a tag, so this file must not contain a less-than sign.
{
  // Safari reads a blob asynchronously after the click, so it can't be revoked at once.
  const BLOB_LIFETIME_MS = 60_000;

  const fetchBlob = async (url) => {
    const response = await fetch(url);
    if (!response.ok) throw new Error(await response.text());
    return response.blob();
  };

  const downloadFile = async (button) => {
    const errorMessage = button.nextElementSibling;
    errorMessage.textContent = "";
    button.ariaBusy = "true";
    try {
      const href = URL.createObjectURL(await fetchBlob(button.dataset.url));
      const download = button.dataset.fileName;
      Object.assign(document.createElement("a"), { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), BLOB_LIFETIME_MS);
    } catch (error) {
      errorMessage.textContent = `Download failed: ${error.message}`;
    } finally {
      button.ariaBusy = null;
    }
  };

  const handleClick = ({ target }) => {
    const button = target.closest(".download button:not([aria-busy])");
    if (button) downloadFile(button);
    target.closest(".stPagination button")?.closest(".st-key-paginated").scrollIntoView();
  };

  // The script runs again whenever Streamlit remounts it.
  document.removeEventListener("click", window.voirdireClickHandler, true);
  document.addEventListener("click", handleClick, true);
  window.voirdireClickHandler = handleClick;
}

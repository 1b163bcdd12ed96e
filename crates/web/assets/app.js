// Every page works without this. It adds buttons that copy a command, and shows the newest end of a timeline.
// It also keeps the filters in step with the results when Back brings a page out of the browser's memory.
addEventListener("pageshow", (event) => event.persisted && document.querySelector("form[role=search]")?.reset());
for (const button of navigator.clipboard ? document.querySelectorAll("button.copy") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
for (const timeline of document.querySelectorAll(".scroll")) timeline.scrollLeft = timeline.scrollWidth;

// Every form works without this. It spares a hopeless upload, and keeps progress fresh.
for (const input of document.querySelectorAll("input[data-limit]")) {
  input.addEventListener("change", () => {
    const limit = Number(input.dataset.limit);
    const message = `This file is over the limit of ${limit.toLocaleString("en")} bytes.`;
    input.setCustomValidity(input.files[0]?.size > limit ? message : "");
    input.reportValidity();
  });
}

document.addEventListener("submit", ({ target }) => target.setAttribute("aria-busy", "true"));
addEventListener("pageshow", () => document.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));

// A reload would stop the browser from going where it was just sent.
let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));

// Only the parts that changed are replaced, so that the keyboard keeps its place.
async function refresh() {
  const began = performance.now();
  const reply = await fetch(location.href, { redirect: "manual" }).catch(() => null);
  if (reply && reply.status < 500) {
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const newer = fresh.querySelector(`[data-live="${part.dataset.live}"]`);
      if (!newer) return isLeaving || location.reload();
      if (newer.innerHTML !== part.innerHTML) part.replaceChildren(...newer.childNodes);
    }
  }
  // The server holds a job's page for about this long, so its end is seen at once.
  setTimeout(refresh, began + 700 - performance.now());
}
if (document.querySelector("[data-live]")) refresh();

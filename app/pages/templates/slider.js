const slider = document.getElementById("slider");
const steps = JSON.parse(slider.dataset.steps);
const share = (part, whole) => (whole ? (part / whole).toFixed(3) : "\u2013");

slider.querySelector("input").addEventListener("input", (event) => {
  const { threshold, tp, fp, fn, tn } = steps[event.target.value];
  const shown = {
    threshold: threshold.toFixed(2),
    sensitivity: share(tp, tp + fn),
    specificity: share(tn, tn + fp),
    precision: share(tp, tp + fp),
    accuracy: share(tp + tn, tp + fp + fn + tn),
  };
  for (const [name, count] of Object.entries({ tp, fp, fn, tn })) {
    shown[name] = count.toLocaleString("en");
  }
  for (const cell of document.querySelectorAll("[data-shows]")) {
    cell.textContent = shown[cell.dataset.shows];
  }
});

const slider = document.getElementById("slider");
const steps = JSON.parse(slider.dataset.steps);
const input = slider.querySelector("input");

function show(step) {
  for (const cell of document.querySelectorAll("[data-shows]")) {
    cell.textContent = steps[step][cell.dataset.shows];
  }
  input.setAttribute("aria-valuetext", steps[step].threshold);
  slider.toggleAttribute("data-moved", step !== input.defaultValue);
}

input.addEventListener("input", () => show(input.value));
slider.addEventListener("reset", () => show(input.defaultValue));

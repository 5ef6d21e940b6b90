// The lay participant's pages: the timer of a question, and the redirect back to the survey panel.
"use strict";

const IDLE_TIMEOUT_MS = 120000;
const TIMER_INTERVAL_MS = 250;
const REDIRECT_DELAY_MS = 3000;

/** Keep in `input` the seconds for which the page was visible and in use. They survive a reload. */
function startTimer(input) {
  const key = `forescore-timer ${input.dataset.timer}`;
  let activeMs = Number(tryStorage(() => sessionStorage.getItem(key))) || 0;
  let lastTick = performance.now(), lastActivity = lastTick;
  const updateTimer = () => {
    const now = performance.now();
    // A longer gap between ticks means that the device was asleep.
    const isActive = !document.hidden && now - lastActivity < IDLE_TIMEOUT_MS && now - lastTick < 8 * TIMER_INTERVAL_MS;
    if (isActive) activeMs += now - lastTick;
    lastTick = now;
    input.value = (activeMs / 1000).toFixed(1);
    tryStorage(() => sessionStorage.setItem(key, activeMs));
  };
  for (const type of ["pointerdown", "pointermove", "keydown", "input", "scroll", "visibilitychange"]) {
    document.addEventListener(type, () => { lastActivity = performance.now(); }, { passive: true });
  }
  input.form.addEventListener("submit", updateTimer);
  setInterval(updateTimer, TIMER_INTERVAL_MS);
  updateTimer();
}

document.querySelectorAll("[data-timer]").forEach(startTimer);

// The content security policy forbids the server to redirect a form to another site.
const completionLink = document.querySelector("a[data-redirect]");
if (completionLink) setTimeout(() => location.assign(completionLink.href), REDIRECT_DELAY_MS);

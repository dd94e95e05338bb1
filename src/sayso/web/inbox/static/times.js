// Puts every <time> in the reader's zone. The style "relative" also says how far it is from now.
const clockSkew = Number(document.body.dataset.now ?? Date.now() / 1000) * 1000 - Date.now();
const format = (parts) => new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit", timeZoneName: "short", ...parts }).format;
const date = { year: "numeric", month: "short", day: "numeric" };
const [whole, ofADay, ofToday] = [{ ...date, hour: "2-digit", second: "2-digit" }, date, {}].map(format);

function span(seconds) {
  const units = [["days", 86400, 2 * 86400], ["h", 3600, 5400], ["min", 60, 60], ["s", 1, 0]];
  const [unit, size] = units.find(([, , threshold]) => seconds >= threshold);
  return `${Math.round(seconds / size)} ${unit}`;
}

function wordsFor({ dateTime, dataset }) {
  const [moment, now] = [new Date(dateTime), new Date(Date.now() + clockSkew)];
  if (dataset.style === "clock") return whole(moment);
  const clock = (moment.toDateString() === now.toDateString() ? ofToday : ofADay)(moment);
  if (dataset.style === "short") return clock;
  const ahead = (moment - now) / 1000;
  return `${ahead > 1 ? `in ${span(ahead)}` : ahead > -60 ? "just now" : `${span(-ahead)} ago`} (${clock})`;
}

export const withLocalTimes = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]{12}Z/g, (moment) => whole(new Date(moment)));

function update() {
  for (const time of document.querySelectorAll("time")) {
    const words = wordsFor(time);
    if (time.textContent !== words) time.textContent = words;
  }
}

update();
setInterval(update, 15_000);
new MutationObserver((changes) => changes.some(({ target }) => target.localName !== "time") && update())
  .observe(document.body, { childList: true, subtree: true });

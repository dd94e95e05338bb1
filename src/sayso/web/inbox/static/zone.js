// Tells the service the reader's time zone, in which it reads the dates of a search and counts days.
const { timeZone = "UTC" } = Intl.DateTimeFormat().resolvedOptions();
const cookie = `sayso_zone=${timeZone}:${-new Date().getTimezoneOffset()}`;
const isTold = () => document.cookie.split("; ").includes(cookie);
const wasTold = isTold();
document.cookie = `${cookie}; Path=/; Max-Age=31536000; SameSite=Lax`;

const label = document.querySelector("[data-zone]");
if (label && label.dataset.zone !== timeZone && !wasTold && isTold()) {
  // This page was made before the service knew.
  if ("matters" in label.dataset) location.reload();
  else label.textContent = timeZone;
}

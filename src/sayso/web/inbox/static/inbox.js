import { $, KEY, post } from "./common.js";
import "./clipped.js";
import "./deciding.js";
import "./editing.js";
import "./keys.js";
import "./live.js";
import { forget } from "./memory.js";
import "./people.js";
import "./posting.js";
import "./reading.js";
import "./selecting.js";

$("#sign-out").addEventListener("click", async () => {
  try {
    await post("/inbox/sign-out");
  } catch (error) {
    // A 401 is also the answer to a page that has lost its key, and then the cookie still reads.
    const isOver = error.status === 401 && (await fetch("/api/v1/me").catch(() => ({}))).status === 401;
    const why = error.status === 401 ? "Sign in again, and end this session under Your account." : error.message;
    if (!isOver) return ($("#sign-out-problem").textContent = `You are still signed in. ${why}`);
  }
  localStorage.removeItem(KEY);
  forget();
  location.assign("/sign-in");
});

// "/" shows whichever request is first. With its own address, a reload cannot swap it for another.
if ($("#card") && location.pathname === "/") history.replaceState(null, "", `/requests/${$("#card").dataset.id}`);
if (location.hash === "#moved") {
  history.replaceState(null, "", location.pathname);
  if (!$("#enrol") && $("#problem")) $("#problem").textContent = "Nothing was done yet. Your passkey works at this address: press again.";
}
if (location.hash === "#search") $("#search")?.focus();

import { $, KEY, post } from "./common.js";
import "./controls.js";
import "./deciding.js";
import "./editing.js";
import "./keys.js";
import "./live.js";
import "./people.js";

$("#sign-out").addEventListener("click", async () => {
  await post("/inbox/sign-out").catch(() => {});
  localStorage.removeItem(KEY);
  location.assign("/sign-in");
});

// "/" shows whichever request is first. With its own address, a reload cannot swap it for another.
if ($("#card") && location.pathname === "/") history.replaceState(null, "", `/requests/${$("#card").dataset.id}`);
if (location.hash === "#search") $("#search")?.focus();

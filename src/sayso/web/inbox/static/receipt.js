import { showMore } from "./clipped.js";
import { $ } from "./common.js";
import "./times.js";

// Paper has no "Show more".
$("#print").addEventListener("click", async () => {
  while ($("[data-part]")) if (!(await showMore($("[data-part]")))) return;
  print();
});

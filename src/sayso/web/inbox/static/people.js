// The forms and buttons of the People page. A new token or link is shown once, and is not kept in the page.
import { $, post } from "./common.js";

function fieldsOf(form) {
  const { groups, days, ...fields } = Object.fromEntries(new FormData(form));
  if (groups !== undefined) fields.groups = groups.split(/[\s,]+/).filter(Boolean);
  if (days) fields.seconds = days * 86400;
  return fields;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.send) return;
  event.preventDefault();
  try {
    const { token, url } = await post(form.dataset.send, fieldsOf(form));
    if (!token && !url) return location.reload();
    form.closest("dialog")?.close();
    $("#secret pre").textContent = token ?? url;
    $("#secret-use").textContent = form.dataset.use;
    $("#secret").showModal();
  } catch (error) {
    ($(".problem", form) ?? $("#problem")).textContent = error.message;
  }
});

$("#secret")?.addEventListener("close", () => location.reload());

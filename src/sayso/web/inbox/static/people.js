// The forms of the People and Account pages. A new token or link is shown once, and is not kept in the page.
import { $, $$, goTo, post } from "./common.js";
import { create } from "./passkeys.js";

function fieldsOf(form) {
  const { groups, days, ...fields } = Object.fromEntries(new FormData(form));
  if (groups !== undefined) fields.groups = groups.split(",").map((group) => group.trim()).filter(Boolean);
  if (days) fields.seconds = days * 86400;
  return fields;
}

async function send(form) {
  const fields = fieldsOf(form);
  if (form.id === "enrol") {
    const { seed, publicKey } = await post("/api/v1/me/passkey-options");
    Object.assign(fields, { seed, registration: await create(publicKey) });
  }
  const { token, url, held } = await post(form.dataset.send, fields);
  const goOn = () => (held ? location.assign(`/requests/${held.id}`) : location.reload());
  if (!token && !url) return goOn();
  form.closest("dialog")?.close();
  $("#secret pre").textContent = token ?? url;
  $("#secret-use").textContent = form.dataset.use + (held ? " It works once the change is approved." : "");
  $("#secret").onclose = goOn;
  $("#secret").showModal();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.send) return;
  event.preventDefault();
  // It stays busy once it has worked, since the page is then loaded again.
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await send(form).catch((error) => {
    ($(".problem", form) ?? $("#problem")).textContent = error.message;
    form.ariaBusy = null;
  });
});

// What was cancelled must not be saved with the next edit.
for (const form of $$("dialog > form[data-send]")) {
  form.parentElement.addEventListener("close", () => {
    form.reset();
    $(".problem", form).textContent = "";
  });
}

if ($("#enrol")) goTo($("#enrol").dataset.origin).catch((error) => ($("#problem").textContent = error.message));

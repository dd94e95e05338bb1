import { $, KEY, post } from "./common.js";

const goOn = () => location.replace(document.body.dataset.next);

async function signIn(secret) {
  try {
    localStorage.setItem(KEY, (await post("/sign-in", { secret })).key);
    goOn();
  } catch (error) {
    $("#problem").textContent = error.message;
  }
}

function useLink() {
  const secret = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (secret) signIn(secret);
}

$("#with-token").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn($("#token").value.trim());
});
// `sayso open` signs in in another tab, and this one follows.
addEventListener("storage", (event) => event.key === KEY && event.newValue && goOn());
addEventListener("hashchange", useLink);
useLink();

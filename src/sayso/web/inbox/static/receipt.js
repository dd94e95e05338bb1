import "./times.js";

document.getElementById("print").addEventListener("click", () => print());

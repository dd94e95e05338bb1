// The browser's side of WebAuthn. The service sends and takes bytes as base64url.

const bytesOf = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (each) => each.charCodeAt(0));
const textOf = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const decoded = (items) => items.map((item) => ({ ...item, id: bytesOf(item.id) }));

const PROBLEMS = {
  NotAllowedError: "The passkey was cancelled, or is not on this device. Nothing was done.",
  InvalidStateError: "This device already has a passkey of yours.",
};

async function ask(method, publicKey, parts) {
  if (!window.PublicKeyCredential) throw new Error("This browser has no passkeys here. Use another.");
  const { id, type, response } = await navigator.credentials[method]({ publicKey: { ...publicKey, challenge: bytesOf(publicKey.challenge) } }).catch((error) => {
    throw new Error(PROBLEMS[error.name] ?? `The passkey did not work: ${error.message}`);
  });
  return JSON.stringify({ id, rawId: id, type, response: Object.fromEntries(parts.map((part) => [part, textOf(response[part])])) });
}

export const sign = (options) =>
  ask("get", { ...options, allowCredentials: decoded(options.allowCredentials) }, ["clientDataJSON", "authenticatorData", "signature"]);

export const create = (options) =>
  ask("create", { ...options, user: decoded([options.user])[0], excludeCredentials: decoded(options.excludeCredentials) }, ["clientDataJSON", "attestationObject"]);

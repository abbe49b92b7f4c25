// Where the user sets the server's address and its key.
import type { Connection } from "../base/connection";
import { field, openDialog } from "../base/controls";
import { h } from "../base/dom";

// Takes what people paste: a bare host and port, or an address that ends in /v1.
function parseAddress(text: string): string | undefined {
  if (text === "") {
    return "";
  }
  try {
    const url = new URL(text.includes("://") ? text : `http://${text}`);
    const isPlain = /^https?:$/.test(url.protocol) && !url.username && !url.password;
    return isPlain ? url.origin + url.pathname.replace(/(\/v1)?\/*$/, "") : undefined;
  } catch {
    return undefined;
  }
}

export function openConnectionDialog(connection: Connection): void {
  const { target } = connection;
  const isLocked = connection.status === "locked";
  const address = h("input", { value: target.address, placeholder: connection.home, inputmode: "url" });
  const key = h("input", { type: "password", autocomplete: "off", autofocus: isLocked, pattern: "\\s*[!-~]*\\s*" });
  key.value = target.key;
  address.addEventListener("input", () => {
    const isValid = parseAddress(address.value.trim()) !== undefined;
    address.setCustomValidity(isValid ? "" : "Give an address such as http://192.168.1.20:8080.");
    if (key.value === target.key) {
      key.value = ""; // it belongs to the old address
    }
  });
  const demand = target.key ? "The server did not accept this key." : "This server needs an API key.";
  openDialog(
    "Connection",
    "Connect",
    () => connection.retarget({ address: parseAddress(address.value.trim()) ?? "", key: key.value.trim() }),
    isLocked && h("p", { class: "notice", role: "alert" }, demand),
    field("Server address", address, "Leave it empty for the server that sent this page."),
    field("API key", key, "The value of --api-key. It stays in this browser, and goes only to the address above."),
  );
}

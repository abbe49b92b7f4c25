// The button that names the model, or says what stands in the way, and opens the connection's settings.
import type { Connection, Status } from "../base/connection";
import { button } from "../base/controls";
import { fill, h } from "../base/dom";
import { openConnectionDialog } from "./connection_dialog";

const words: Record<Status, string> = {
  connecting: "Connecting",
  connected: "Connected",
  unreachable: "Offline",
  locked: "Key needed",
};

export function statusButton(connection: Connection): HTMLElement {
  const element = button("status", () => openConnectionDialog(connection));
  const update = () => {
    const model = connection.status === "connected" ? connection.model : undefined;
    const text = model?.id ?? words[connection.status];
    element.dataset.status = connection.status;
    element.title = `${connection.address}: set the address or key`;
    element.setAttribute("aria-label", `Connection: ${text}`);
    fill(element, h("i", "dot"), h("span", {}, text), model && h("small", {}, model.device));
  };
  connection.addEventListener("status", update);
  connection.addEventListener("locked", () => openConnectionDialog(connection));
  update();
  return element;
}

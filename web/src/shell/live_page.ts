// A page that shows a polled route. It keeps its last snapshot when a poll fails, and says so.
import type { Connection } from "../base/connection";
import { button } from "../base/controls";
import { type Child, fill, h, setText } from "../base/dom";
import { emptyState } from "../base/panels";
import { Poller } from "../base/poller";
import { openConnectionDialog } from "./connection_dialog";
import type { View } from "./view";

export interface LiveContent<Snapshot> {
  title: string;
  subtitle: string;
  path: string;
  intervalMs: number;
  action?: Child;
  element: HTMLElement;
  show(snapshot: Snapshot): void;
}

export function livePage<Snapshot>(connection: Connection, content: LiveContent<Snapshot>): View {
  const notice = h("p", { class: "notice", role: "status" });
  const reason = h("p");
  const settings = button("button", () => openConnectionDialog(connection), "Set the address or key");
  const absence = emptyState("plug", "Not connected", "", settings);
  absence.querySelector("p")?.replaceWith(reason);
  let hasSnapshot = false;
  const report = (failure?: string) => {
    content.element.hidden = !hasSnapshot;
    absence.hidden = hasSnapshot || !failure;
    setText(reason, failure ?? "");
    setText(notice, hasSnapshot && failure ? `Showing the last snapshot. ${failure}` : "");
  };
  const show = (snapshot: Snapshot) => {
    content.show(snapshot);
    hasSnapshot = true;
  };
  connection.addEventListener("target", () => {
    hasSnapshot = false; // it was another server's
    report();
  });
  report();

  const poller = new Poller(connection, content.path, content.intervalMs, { show, report });
  const titles = h("div", {}, h("h1", {}, content.title), h("p", {}, content.subtitle));
  const page = fill(h("div", "page"), h("header", {}, titles, content.action), notice, absence, content.element);
  return { element: h("div", "scroller", page), setActive: (active) => poller.setActive(active) };
}

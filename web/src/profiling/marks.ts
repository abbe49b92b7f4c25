// Makes a chart's marks readable by pointer and keyboard: one tab stop, the arrow keys within it, and a readout.
import { h, setText } from "../base/dom";

export interface Mark {
  id: number; // the same from one drawing to the next, so that the focus can stay
  text: string;
  element: HTMLElement;
}

export class Marks {
  readonly readout = h("p", { class: "readout", "aria-hidden": "true" }); // each mark says the same
  readonly element: HTMLElement;
  private marks: Mark[] = [];
  private restingText = "";

  constructor(label: string, kind: string) {
    this.element = h("div", { class: kind, role: "group", "aria-label": label });
    for (const type of ["pointerover", "focusin"]) {
      this.element.addEventListener(type, (event) => this.read(event.target));
    }
    this.element.addEventListener("pointerleave", () => this.read(document.activeElement));
    this.element.addEventListener("focusout", () => this.read(null));
    this.element.addEventListener("keydown", (event) => this.move(event));
  }

  show(marks: Mark[], restingText: string): void {
    const focused = this.find(document.activeElement);
    this.marks = marks;
    this.restingText = restingText;
    for (const { element, text } of marks) {
      element.setAttribute("role", "img");
      element.setAttribute("aria-label", text);
    }
    this.element.replaceChildren(...marks.map(({ element }) => element));
    const stop = marks.find(({ id }) => id === focused?.id) ?? marks.at(-1);
    this.setTabStop(stop);
    this.read(null);
    if (focused) {
      stop?.element.focus({ preventScroll: true });
    }
  }

  private find(target: EventTarget | null): Mark | undefined {
    return this.marks.find(({ element }) => target instanceof Node && element.contains(target));
  }

  private read(target: EventTarget | null): void {
    setText(this.readout, this.find(target)?.text ?? this.restingText);
  }

  private setTabStop(stop?: Mark): void {
    for (const mark of this.marks) {
      mark.element.tabIndex = mark === stop ? 0 : -1;
    }
  }

  private move(event: KeyboardEvent): void {
    const at = this.marks.findIndex(({ element }) => element === event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: this.marks.length - 1 }[event.key];
    const next = to === undefined ? undefined : this.marks[to];
    if (next) {
      event.preventDefault();
      this.setTabStop(next);
      next.element.focus();
    }
  }
}

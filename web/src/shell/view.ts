// One of the pages. Only the active one may ask the server for anything.

export interface View {
  readonly element: HTMLElement;
  setActive(active: boolean): void;
}

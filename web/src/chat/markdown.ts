// Shows Markdown that grows. Raw HTML stays text, and an image becomes a link, so an answer loads nothing.
import { marked } from "marked";
import { copyButton } from "../base/controls";
import { h } from "../base/dom";
import { highlight } from "./highlight";
import { sanitize } from "./sanitize";

const plainRenderer = new marked.Renderer();
// Only `false` would fall back to marked's own rule.
const matchNothing = () => undefined as never;

type Tokenizer = marked.Tokenizer & marked.TokenizerThis;
const plainTokenizer = marked.Tokenizer.prototype;
const fenceAtStart = /^ {0,3}(```|~~~)/;
const fenceOnAnyLine = new RegExp(fenceAtStart, "m");

// marked sees an open fence only if a newline ends the text, and it trims that newline from a list's item.
function fences(this: Tokenizer, source: string): marked.Tokens.Code {
  return fenceAtStart.test(source) ? plainTokenizer.fences.call(this, endLine(source)) : matchNothing();
}

// marked would take a line of dashes in code for the underline of a heading that began above the fence.
function lheading(this: Tokenizer, source: string): marked.Tokens.Heading {
  const [above = ""] = source.split("\n\n", 1);
  const fenceAt = above.search(fenceOnAnyLine);
  return plainTokenizer.lheading.call(this, fenceAt < 0 ? above : above.slice(0, fenceAt));
}

function endLine(text: string): string {
  return text.endsWith("\n") ? text : `${text}\n`;
}

marked.use({
  breaks: true,
  headerIds: false,
  mangle: false,
  tokenizer: { html: matchNothing, tag: matchNothing, fences, lheading },
  renderer: {
    image: (href, _title, text) => plainRenderer.link(href, null, text || "Image"),
    checkbox: (checked) => (checked ? "☑ " : "☐ "),
  },
});

// marked turns leading tabs into spaces, which would break a copied Makefile, so those in fences are disguised.
const fencedCode = /^ *(`{3,}|~{3,})[^`\n]*\n[^]*?(^ *\1|(?![^]))/gm;
const disguisedTab = "\ufdd0"; // not a character, so no text has it

function codeBlock(source: Element): HTMLElement {
  const language = source.className.replace(/^language-/, "");
  const code = (source.textContent ?? "").replace(/\n$/, "");
  const bar = h("div", "code-bar", h("span", {}, language || "text"), copyButton("Copy code", () => code));
  return h("div", "code", bar, h("pre", { tabindex: 0 }, h("code", {}, highlight(code, language))));
}

function renderBlock(token: marked.Token): HTMLElement {
  const block = h("div", "block", sanitize(marked.parser([token]).replaceAll(disguisedTab, "\t")));
  for (const code of block.querySelectorAll("pre > code")) {
    code.parentElement?.replaceWith(codeBlock(code));
  }
  for (const table of block.querySelectorAll("table")) {
    table.tabIndex = 0; // it may scroll
  }
  return block;
}

export class Markdown {
  readonly element = h("div", { class: "markdown", dir: "auto" });
  private text = "";
  private sources: string[] = []; // of each child

  show(text: string): void {
    if (text === this.text) {
      return;
    }
    this.text = text;
    try {
      this.update(marked.lexer(endLine(text).replace(fencedCode, (code) => code.replaceAll("\t", disguisedTab))));
    } catch {
      // Thousands of nested quotes overflow the lexer's stack.
      this.element.replaceChildren(h("p", "plain", text));
      this.sources = [];
    }
  }

  // Only the blocks that changed are made again, which is mostly the last one.
  private update(lexed: marked.TokensList): void {
    const tokens = lexed.filter((token) => token.type !== "space");
    const links = JSON.stringify(lexed.links); // a definition changes the blocks above it
    const sources = tokens.map((token) => token.raw.trimEnd() + links);
    const firstChange = sources.findIndex((source, at) => source !== this.sources[at]);
    const kept = firstChange < 0 ? sources.length : firstChange;
    [...this.element.children].slice(kept).forEach((child) => child.remove());
    this.element.append(...tokens.slice(kept).map(renderBlock));
    this.sources = sources;
  }
}

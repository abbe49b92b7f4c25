// Debian's types for highlight.js describe only its entry with every language.

declare module "highlight.js/lib/highlight" {
  const hljs: {
    configure(options: object): void;
    registerLanguage(name: string, grammar: unknown): void;
    getLanguage(name: string): object | undefined;
    highlight(language: string, code: string, ignoresIllegal: boolean): { value: string };
  };
  export default hljs;
}

declare module "highlight.js/lib/languages/*" {
  const grammar: unknown;
  export default grammar;
}

// Colours code, in the languages that answers use most: all of highlight.js's would triple the page.
import hljs from "highlight.js/lib/highlight";
import bash from "highlight.js/lib/languages/bash";
import cpp from "highlight.js/lib/languages/cpp";
import css from "highlight.js/lib/languages/css";
import diff from "highlight.js/lib/languages/diff";
import dockerfile from "highlight.js/lib/languages/dockerfile";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import kotlin from "highlight.js/lib/languages/kotlin";
import makefile from "highlight.js/lib/languages/makefile";
import php from "highlight.js/lib/languages/php";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import swift from "highlight.js/lib/languages/swift";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { sanitize } from "./sanitize";

const languages = {
  bash, cpp, css, diff, dockerfile, go, ini, java, javascript, json, kotlin, makefile, php, python, ruby, rust, sql,
  swift, typescript, xml, yaml,
};

// Some grammars take far more than linear time, above all on one long line.
const mostCharacters = 20_000;
const mostLineCharacters = 1000;

hljs.configure({ hideUpgradeWarningAcceptNoSupportOrSecurityUpdates: true });
for (const [name, grammar] of Object.entries(languages)) {
  hljs.registerLanguage(name, grammar);
}

export function highlight(code: string, language: string): Node | string {
  const isSmall = code.length <= mostCharacters && code.split("\n").every((line) => line.length <= mostLineCharacters);
  // The library looks a name up in a plain object, where "constructor" is found too.
  const isKnown = !(language.toLowerCase() in {}) && hljs.getLanguage(language);
  return isSmall && isKnown ? sanitize(hljs.highlight(language, code, true).value) : code;
}

// The one place where a string becomes elements. It allows what Markdown and the highlighter make, and no more.
import DOMPurify from "dompurify";

const tags = "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong table tbody td th thead tr ul";

export function sanitize(html: string): DocumentFragment {
  // Without the wrapper, the parser would drop leading white space, which code needs.
  const fragment = DOMPurify.sanitize(`<div>${html}</div>`, {
    ALLOWED_TAGS: [...tags.split(" "), "#text"],
    ALLOWED_ATTR: ["align", "class", "href", "start"],
    ADD_URI_SAFE_ATTR: ["align", "start"],
    ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
    RETURN_DOM_FRAGMENT: true,
  });
  for (const link of fragment.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return fragment;
}

// Elements are made only here. A string among the children always becomes text, never markup.

export function h(tag, properties, ...children) {
  return dressed(document.createElement(tag), properties, children);
}

export function svg(tag, properties, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return dressed(element, properties, children);
}

/** Replace all children. Lists are flattened, and what is false, empty or null is skipped. */
export function fill(parent, ...children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) all.append(child);
  parent.replaceChildren(all);
  return parent;
}

/** Like `fill`, but an element that is in its place stays, and so keeps focus and clicks. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  const focused = document.activeElement;
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

/** Like `fill`, but a node that has its like in place only passes on what differs. So scrolling,
 * unfolding and a selection last. Listeners are not passed on. */
export function update(parent, ...children) {
  const kindOf = (node) => `${node.nodeName} ${node.ariaLabel} ${node.classList?.[0]}`;
  const old = Map.groupBy([...parent.childNodes], kindOf);
  const wanted = [...fill(h("div"), children).childNodes].map((node) => {
    const like = old.get(kindOf(node))?.shift();
    if (!like || like.isEqualNode(node)) return like ?? node;
    if (node instanceof Text) {
      if (node.data.startsWith(like.data)) like.appendData(node.data.slice(like.length));
      else like.data = node.data;
      return like;
    }
    for (const { name, value } of node.attributes)
      if (name === "style") like.style.cssText = value;
      else like.setAttribute(name, value);
    update(like, [...node.childNodes]);
    return like;
  });
  arrange(parent, wanted);
}

/** Writing the same text again would make a screen reader repeat it, and end a selection. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function dressed(element, properties, children) {
  fill(element, children);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name === "value") element.value = value;
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

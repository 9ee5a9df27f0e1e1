// Building and updating elements. A string only ever becomes a text node or an attribute's value.

const handlers = ['onclick', 'oninput', 'onchange', 'onsubmit', 'onkeydown', 'onpointermove', 'onpointerleave', 'onblur'];

/** h('a.name', {href}, ...children) makes an element. null, undefined and false are left out. */
export const h = builder(tag => document.createElement(tag));

/** svg is h for SVG elements. */
export const svg = builder(tag => document.createElementNS('http://www.w3.org/2000/svg', tag));

const isGiven = value => value != null && value !== false;

function builder(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split('.');
    const element = create(tag);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (handlers.includes(name)) element[name] = value;
      else if (isGiven(value)) element.setAttribute(name, value === true ? '' : value);
    }
    if (classes.length) element.classList.add(...classes);
    element.append(...children.flat(Infinity).filter(isGiven));
    return element;
  };
}

const downloadStartsWithin = 60_000;

/** download has the browser save bytes or a Blob as a file, of a type that it never displays. */
export function download(name, data) {
  const href = URL.createObjectURL(new Blob([data], {type: 'application/octet-stream'}));
  h('a', {href, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(href), downloadStartsWithin);
}

/**
 * update makes a live element look like a freshly built one. It keeps the elements that it can,
 * matched by data-key or else by kind and order, and with them focus, selection and typed text.
 */
export function update(live, fresh) {
  const focused = document.activeElement;
  patch(live, fresh);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({preventScroll: true}); // it was moved
}

function patch(live, fresh) {
  if (live.nodeType === Node.TEXT_NODE) {
    if (live.data !== fresh.data) live.data = fresh.data;
    return;
  }
  for (const name of live.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== 'open') live.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) {
    if (live.getAttribute(name) !== value) live.setAttribute(name, value);
  }
  for (const name of handlers) live[name] = fresh[name];
  if (live.type === 'checkbox') live.checked = fresh.checked;
  patchChildren(live, [...fresh.childNodes]);
}

const identity = node => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;

function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = wanted.map(fresh => spare.get(identity(fresh))?.shift());
  for (const unused of [...spare.values()].flat()) unused.remove();
  wanted.forEach((fresh, i) => {
    const node = kept[i] ?? fresh;
    if (kept[i]) patch(node, fresh);
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

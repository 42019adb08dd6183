// Keeps each element that has `data-live` current, from the address in that attribute.
// When the fresh copy is no longer live, or has another `data-version`, the whole page loads again.
const PAUSE = 2000;
const PATIENCE = 10; // The pause is at least this many times as long as an answer took,
const LONGEST_PAUSE = 10000; // up to this, so that open tabs do not keep a large lab's service busy.

// Changes only the nodes that differ, so selected text, the focus and typed input all survive.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);

  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue; // The reader decides whether a section is open.
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  // A child is paired with the first unused one of its tag and id.
  const key = (child) => `${child.nodeName}#${child.id ?? ""}`;
  const unused = new Set(node.childNodes);
  const children = [...fresh.childNodes].map((child) => {
    const old = [...unused].find((one) => key(one) === key(child));
    if (!old) return child;
    unused.delete(old);
    patch(old, child);
    return old;
  });
  unused.forEach((child) => child.remove());
  // Moving an element would cost it the focus and the selection, so the text between them moves.
  let place = node.firstChild;
  for (const child of children) {
    if (child.nodeType === Node.ELEMENT_NODE && child.parentNode === node) {
      while (place.nodeType !== Node.ELEMENT_NODE) place = place.nextSibling;
    }
    if (child === place) place = place.nextSibling;
    else node.insertBefore(child, place);
  }
}

async function refresh(region) {
  const response = await fetch(region.dataset.live, { signal: AbortSignal.timeout(30000) });
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById(region.id);
  if (!fresh?.hasAttribute("data-live") || fresh.dataset.version !== region.dataset.version) {
    location.reload();
    await new Promise(() => {}); // Another reload would interrupt this one, which may be slow.
  }
  const focused = document.activeElement;
  patch(region, fresh);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

async function follow(region) {
  const notice = document.getElementById("stale");
  for (let pause = PAUSE; ; ) {
    await new Promise((wake) => setTimeout(wake, pause));
    if (document.hidden) continue;
    const start = performance.now();
    const answered = await refresh(region).then(() => true, () => false);
    pause = Math.min(Math.max(PAUSE, PATIENCE * (performance.now() - start)), LONGEST_PAUSE);
    if (notice) notice.hidden = answered;
  }
}

document.querySelectorAll("[data-live]").forEach(follow);

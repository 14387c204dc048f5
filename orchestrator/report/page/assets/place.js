// The reader's place within a view: what is scrolled to, unfolded and focused.
// A state always gives the same elements at the same size, so positions and pixels identify them.

const all = (selector) => [...document.querySelectorAll(selector)];
// Lists what can have the focus, without a chart's own buttons, which exist only once it is drawn.
const controls = () => all(":is(a, button, input, select, summary, [tabindex]):not(.chart *)");

const currentPlace = () => ({
  top: scrollY,
  listTop: document.querySelector(".list")?.scrollTop ?? 0,
  unfolded: all("details").map((node) => node.open),
  focus: controls().indexOf(document.activeElement),
});

function restorePlace({ top, listTop, unfolded, focus }) {
  all("details").forEach((node, index) => (node.open = unfolded[index] ?? node.open));
  document.querySelector(".list")?.scrollTo(0, listTop);
  controls()[focus]?.focus({ preventScroll: true });
  scrollTo(0, top);
}

// Scrolls a new view to its start. If it has replaced or hidden what had the focus, the keyboard
// goes on from that element's successor, or from the row that it asked for.
function startAtTop(focused) {
  const opened = narrow.matches && document.querySelector(".opened #detail");
  const listed = document.querySelector(".row[tabindex='0']");
  if (opened) opened.scrollIntoView();
  else scrollTo(0, 0);
  if (listed && !narrow.matches) {
    const list = listed.parentElement;
    list.scrollTop = listed.offsetTop - list.clientHeight / 2;
  }
  if (focused.checkVisibility()) return;
  if (narrow.matches && focused.matches(".back")) listed?.focus();
  else (opened || byId(focused.id) || listed || byId("view")).focus({ preventScroll: true });
}

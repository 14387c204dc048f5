// The one owner of the page's state. The address and the view are both made from it, together.

let state; // as `resolved` gives it; only `enter` sets it
let lastKey; // the row that was open last
let entry; // names the current entry of the browser's history

// The reader's place in each entry. Back tells the page only once the entry is left and can no
// longer be written to, so these are kept here too. The entry's own copy outlasts a reload.
const places = new Map();

function enter(wish, writeAddress) {
  const previous = state;
  state = resolved(wish, lastKey);
  lastKey = state.row ?? lastKey;
  writeAddress(addressFor(state));
  show(previous);
}

const replaceAddress = (address) => history.replaceState({ entry, lastKey }, "", address);

function pushAddress(address) {
  if (address === location.hash) return replaceAddress(address);
  entry = Math.random();
  history.pushState({ entry, lastKey }, "", address);
}

function savePlace() {
  places.set(entry, currentPlace());
  history.replaceState({ ...history.state, place: places.get(entry) }, "");
}

// Changes the state in place, with no step for Back.
const adjust = (changes) => enter({ ...state, ...changes }, replaceAddress);

// Goes to a new state, and shows it from its top.
function visit(wish, writeAddress = pushAddress) {
  const focused = document.activeElement;
  if (writeAddress === pushAddress) savePlace();
  enter(wish, writeAddress);
  startAtTop(focused);
}

// The open row stays if the filters still let it through. A narrow screen goes back to the list,
// which is what a filter changes.
function filterBy(changes, writeAddress) {
  const wish = { ...state, ...changes };
  const row = rowsByKey.get(state.row);
  const stays = row && !narrow.matches && isShown(row, wish);
  visit(stays ? wish : { ...wish, row: "" }, writeAddress);
}

// If that machine lacks the open row, History says so. If the filters hide it there, they win.
function chooseMachine(machine) {
  const wish = { ...state, machine };
  const row = onMachine(rowsByKey.get(state.row), machine);
  visit(row && !isShown(row, wish) ? { ...wish, row: "" } : wish);
}

const addressWith = (changes) => addressFor(resolved({ ...state, ...changes }, lastKey));
const addressOf = (row) =>
  addressWith({ view: "history", row: row.key, zoom: "", machine: state.machine && row.machine });

function follow(address) {
  stopTyping();
  visit(wishIn(address));
}

// For a page that was just opened, an address that was typed, and Back and Forward.
function readAddress() {
  const [focused, saved] = [document.activeElement, history.state];
  stopTyping();
  places.set(entry, currentPlace());
  [entry, lastKey] = [saved?.entry ?? Math.random(), saved?.lastKey];
  const place = places.get(entry) ?? saved?.place;
  enter(wishIn(location.hash), replaceAddress);
  if (place) restorePlace(place);
  else startAtTop(focused);
}

// For a new theme or layout.
function redraw() {
  const [wish, place] = [state, currentPlace()];
  state = undefined; // so that nothing is kept from the old view
  enter(wish, replaceAddress);
  restorePlace(place);
}

function startNavigation() {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", readAddress);
  addEventListener("click", (event) => {
    const target = event.target.closest?.("a[href^='#']");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    follow(target.hash);
  });
  addEventListener("beforeunload", savePlace);
  narrow.addEventListener("change", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  readAddress();
}

// The one owner of the page's state. The address and the view are both made from it, together.

let state; // as `resolved` gives it; only `enter` sets it
let lastKey; // the row that was open last
let entry; // names the current entry of the browser's history

// The reader's place in each entry. Back tells the page only once the entry is left and can no
// longer be written to, so these are kept here too. The entry's own copy outlasts a reload.
const places = new Map();

function enter(request, writeAddress) {
  const previous = state;
  state = resolved(request, lastKey);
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
function visit(request, writeAddress = pushAddress) {
  const focused = document.activeElement;
  if (writeAddress === pushAddress) savePlace();
  enter(request, writeAddress);
  startAtTop(focused);
}

// Changes the filters. The open row stays if they still let it through. A narrow screen goes back
// to the list, which is what a filter changes.
function filterBy(changes, writeAddress) {
  const request = { ...state, ...changes };
  const row = rowsByKey.get(state.row);
  const stays = row && !narrow.matches && isShown(row, request);
  visit(stays ? request : { ...request, row: "" }, writeAddress);
}

// Switches to a machine, and closes the open row only if the filters hide it there.
function chooseMachine(machine) {
  const request = { ...state, machine };
  const row = onMachine(rowsByKey.get(state.row), machine);
  visit(row && !isShown(row, request) ? { ...request, row: "" } : request);
}

const addressWith = (changes) => addressFor(resolved({ ...state, ...changes }, lastKey));
const addressOf = (row) =>
  addressWith({ view: "history", row: row.key, zoom: "", machine: state.machine && row.machine });

function follow(address) {
  stopTyping();
  visit(requestIn(address));
}

// Takes the state from the address: on opening, after typing one, and on Back and Forward.
function readAddress() {
  const [focused, saved] = [document.activeElement, history.state];
  stopTyping();
  places.set(entry, currentPlace());
  [entry, lastKey] = [saved?.entry ?? Math.random(), saved?.lastKey];
  const place = places.get(entry) ?? saved?.place;
  enter(requestIn(location.hash), replaceAddress);
  if (place) restorePlace(place);
  else startAtTop(focused);
}

// Draws the same state from scratch, for a new theme or layout.
function redraw() {
  const [request, place] = [state, currentPlace()];
  state = undefined; // so that nothing is kept from the old view
  enter(request, replaceAddress);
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

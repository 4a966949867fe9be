// Names reach the page only through textContent and attributes, so they stay text.
const ACTIONS = {
  search: ["Search from this", "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20"],
  like: ["More like this", "M12 5v14M5 12h14"],
  unlike: ["Less like this", "M5 12h14"],
  open: ["Large view", "M14 4h6v6M10 20H4v-6M20 4l-6 6M4 20l6-6"],
  remove: ["Remove this example", "M6 6l12 12M18 6 6 18"],
};
const KEPT_LETTERS = 8;

function add(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

export default function ({ data, parentElement, setTriggerValue }) {
  const grid = parentElement.querySelector(".grid") ?? add(parentElement, "div", "grid");
  grid.act = (name, id) => setTriggerValue("action", { name, id });
  const content = JSON.stringify(data);
  if (grid.content === content) return;
  const buttons = () => [...grid.querySelectorAll("button")];
  const focused = buttons().indexOf(grid.getRootNode().activeElement);
  Object.assign(grid, { content, className: `grid ${data.size}` }).replaceChildren();

  for (const tile of data.tiles) {
    const figure = add(grid, "figure", tile.tone ?? "");
    const button = (parent, action, className) => {
      const made = add(parent, "button", className);
      made.title = ACTIONS[action][0];
      made.setAttribute("aria-label", `${made.title}: ${tile.name}`);
      // The second click of a double click may land on another photo, which has taken this one's place.
      made.onclick = (event) => event.detail > 1 || grid.act(action, tile.id);
      return made;
    };
    const frame = add(figure, "div", "frame");
    Object.assign(add(button(frame, data.click, "photo"), "img", ""), { src: tile.src, alt: "" });
    if (tile.rank) add(frame, "span", "rank", tile.rank);
    const bar = add(frame, "div", "actions");
    for (const action of data.buttons) {
      button(bar, action, action).innerHTML = `<svg viewBox="0 0 24 24"><path d="${ACTIONS[action][1]}"/></svg>`;
    }
    const caption = add(figure, "figcaption", "");
    // Names often differ only at their ends, so a long one is cut in the middle.
    const name = Object.assign(add(caption, "span", "name"), { title: tile.name }), letters = [...tile.name];
    add(name, "span", "start", letters.slice(0, -KEPT_LETTERS).join(""));
    add(name, "span", "end", letters.slice(-KEPT_LETTERS).join(""));
    if (tile.note) add(caption, "span", "note", tile.note);
    if (tile.detail) add(figure, "div", "detail", tile.detail);
  }
  if (focused >= 0) (buttons()[focused] ?? buttons().at(-1))?.focus({ preventScroll: true });
}

const LEAST = 0.02;
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, -1], ArrowDown: [1, 1] };
const STEP = 0.05;

const within = (value, low, high) => Math.min(high, Math.max(low, value));

export default function ({ data, parentElement, setTriggerValue }) {
  if (parentElement.querySelector(".area")) return;
  const area = parentElement.appendChild(Object.assign(document.createElement("div"), { className: "area", tabIndex: 0 }));
  area.setAttribute("role", "application");
  area.setAttribute("aria-label", "The part to search for");
  const image = area.appendChild(Object.assign(new Image(), { src: data.src, draggable: false, alt: "The example" }));
  const box = area.appendChild(Object.assign(document.createElement("div"), { className: "box" }));
  let start, corners;

  function draw(now) {
    const [left, top, right, bottom] = (corners = now).map((share) => 100 * share);
    box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }
  function point(event) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => within(share, 0, 1));
  }
  const reset = () => draw([0.25, 0.25, 0.75, 0.75]);
  reset();
  area.onpointerdown = (event) => {
    area.setPointerCapture(event.pointerId);
    draw([...(start = point(event)), ...start]);
  };
  area.onpointermove = (event) => {
    if (!start) return;
    const [x, y] = point(event);
    draw([Math.min(x, start[0]), Math.min(y, start[1]), Math.max(x, start[0]), Math.max(y, start[1])]);
  };
  area.onpointerup = () => {
    if (start && corners[2] - corners[0] > LEAST && corners[3] - corners[1] > LEAST) setTriggerValue("box", corners);
    else reset();
    start = null;
  };
  area.onkeydown = (event) => {
    if (event.key === "Enter") return setTriggerValue("box", corners);
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [axis, sign] = ARROWS[event.key], now = [...corners], size = now[axis + 2] - now[axis];
    if (!event.shiftKey) now[axis] = within(now[axis] + sign * STEP, 0, 1 - size);
    now[axis + 2] = now[axis] + (event.shiftKey ? within(size + sign * STEP, STEP, 1 - now[axis]) : size);
    draw(now);
  };
  image.onload = () => area.focus();
}

export default function ({ data, parentElement, setTriggerValue }) {
  parentElement.querySelector(".area")?.remove();
  const area = parentElement.appendChild(Object.assign(document.createElement("div"), { className: "area" }));
  const image = area.appendChild(Object.assign(new Image(), { src: data.src, draggable: false, alt: "The example" }));
  const box = area.appendChild(Object.assign(document.createElement("div"), { className: "box", hidden: true }));
  let start, corners;

  function point(event) {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => Math.min(1, Math.max(0, share)));
  }
  area.onpointerdown = (event) => {
    area.setPointerCapture(event.pointerId);
    [start, corners] = [point(event), null];
  };
  area.onpointermove = (event) => {
    if (!start) return;
    const [x, y] = point(event);
    corners = [Math.min(x, start[0]), Math.min(y, start[1]), Math.max(x, start[0]), Math.max(y, start[1])];
    const [left, top, right, bottom] = corners.map((share) => 100 * share);
    box.hidden = false;
    box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  };
  area.onpointerup = () => {
    start = null;
    if (corners && corners[2] - corners[0] > 0.02 && corners[3] - corners[1] > 0.02) setTriggerValue("box", corners);
    else box.hidden = true;
  };
}

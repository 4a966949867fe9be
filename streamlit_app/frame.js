// Streamlit runs this again whenever its data changes, so what must last lives on the window.
const UPLOADER = '[data-testid="stFileUploader"] input[type="file"]';
const SETTLING_MS = 1500;

const scroller = () => document.querySelector('[data-testid="stMain"]');

// A picture pasted or dropped anywhere goes to Streamlit's uploader, which gives no reason when it refuses one.
function takePictures(frame) {
  function isTooLarge(file, event) {
    if (file.size <= frame.mostBytes) return false;
    event.stopPropagation();
    frame.send("refused", file.name);
    return true;
  }
  function receive(event) {
    const [file] = (event.clipboardData ?? event.dataTransfer).files;
    const input = document.querySelector(UPLOADER);
    if (!file) return;
    event.preventDefault();
    if (!input || isTooLarge(file, event)) return;
    if (event.target.closest?.('[data-testid="stFileUploaderDropzone"]') && event.type === "drop") return;
    const one = new DataTransfer();
    one.items.add(file);
    input.files = one.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  }
  function chosen(event) {
    if (event.target.matches?.(UPLOADER) && event.target.files[0] && isTooLarge(event.target.files[0], event)) {
      event.target.value = "";
    }
  }
  const listeners = { paste: receive, drop: receive, change: chosen, dragover: (event) => event.preventDefault() };
  for (const [name, listener] of Object.entries(listeners)) window.addEventListener(name, listener, true);
}

// The browser restores only the window's place, and Streamlit scrolls an element.
function keepPlaces(frame) {
  const places = new Map();
  // A press comes before any change of the address, while scrolling also follows one.
  const note = () => frame.returning || places.set(location.search, scroller()?.scrollTop ?? 0);
  for (const name of ["pointerdown", "click", "keydown", "wheel", "touchmove", "paste", "drop"]) {
    window.addEventListener(name, () => { frame.returning = null; note(); }, { capture: true, passive: true });
  }
  window.addEventListener("scrollend", note, true);
  window.addEventListener("popstate", () => {
    const wanted = (frame.returning = { top: places.get(location.search) ?? 0, until: performance.now() + 4 * SETTLING_MS });
    (function hold() {
      if (frame.returning !== wanted) return;
      scroller()?.scrollTo({ top: wanted.top });
      if (performance.now() < wanted.until) requestAnimationFrame(hold);
      else frame.returning = null;
    })();
  });
}

export default function ({ data, setTriggerValue }) {
  if (!window.cbirFrame) {
    takePictures((window.cbirFrame = {}));
    keepPlaces(window.cbirFrame);
  }
  const frame = window.cbirFrame;
  if (frame.subject !== data.subject && !frame.returning) scroller()?.scrollTo({ top: 0 });
  Object.assign(frame, data, { send: setTriggerValue });
}

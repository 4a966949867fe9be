// A picture pasted or dropped anywhere goes to Streamlit's uploader, whose limits then apply.
export default function () {
  function receive(event) {
    const { files } = event.clipboardData ?? event.dataTransfer;
    const input = document.querySelector('[data-testid="stFileUploader"] input[type="file"]');
    if (!files.length || !input || event.defaultPrevented) return;
    event.preventDefault();
    const one = new DataTransfer();
    one.items.add(files[0]);
    input.files = one.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  }
  const listeners = { paste: receive, drop: receive, dragover: (event) => event.preventDefault() };
  for (const [name, listener] of Object.entries(listeners)) document.addEventListener(name, listener);
  return () => Object.entries(listeners).forEach(([name, listener]) => document.removeEventListener(name, listener));
}

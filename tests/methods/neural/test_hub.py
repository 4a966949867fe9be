"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("onnxruntime", reason="the neural extra is not installed")

FILES = {
    "config.json": b'{"model_type": "dinov2"}',
    "model.safetensors": bytes(range(256)) * 8000,
    "model.bin": b"pickle",
}
FETCH = (
    "import logging; logging.basicConfig(level='INFO'); from cbir_faiss.methods.neural import models;"
    "print(models.fetch('someone/model').folder)"
)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path.partition("?")[0].rpartition("/")[2], self.headers["Range"]))
        start = int((self.headers["Range"] or "bytes=0-")[6:-1])
        if "/tree/" in self.path:
            body = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"}
                | {"lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 1}}
                for name, data in FILES.items()
            ]
        else:
            body = FILES.get(self.path.rpartition("/")[2], {"id": "someone/model", "sha": "c" * 40})
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start:])

    def log_message(self, *arguments):
        pass


def test_a_download_resumes_is_checked_and_happens_once(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
            "NO_PROXY": "*",
        }

        def fetch():
            server.asked.clear()
            return subprocess.run(
                [sys.executable, "-c", FETCH], env=os.environ | settings, capture_output=True, text=True
            )

        (folder := tmp_path / "models--someone--model" / "snapshots" / ("c" * 40)).mkdir(parents=True)
        (folder / "model.safetensors.part").write_bytes(b"damaged")
        assert "arrived damaged" in fetch().stderr
        (folder / "model.safetensors.part").write_bytes(FILES["model.safetensors"][:500_000])
        done = fetch()
        assert done.stdout.strip() == str(folder) and "2 MB" in done.stderr
        assert server.asked[-1] == ("model.safetensors", "bytes=500000-")
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == {
            name: FILES[name] for name in list(FILES)[:2]
        }
        assert (fetch().stdout.strip(), server.asked) == (str(folder), [])
        server.shutdown()

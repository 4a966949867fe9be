"""The helper process: batches of pixels in on stdin, class tokens out on stdout. It ends when stdin does."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

_BATCH = 32
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def serve(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that a library prints may reach the answers

    import torch
    import transformers

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
    model = model.float().to(device).eval()
    preprocessing = folder / "preprocessor_config.json"
    settings = _IMAGENET | (json.loads(preprocessing.read_text()) if preprocessing.exists() else {})
    mean, spread = (torch.tensor(settings[key], device=device) for key in _IMAGENET)
    while header := requests.read(32):
        shape = np.frombuffer(header, np.int64)
        pixels = torch.tensor(np.frombuffer(requests.read(int(shape.prod())), np.uint8).reshape(shape))
        with torch.inference_mode():
            batches = (((part.to(device) / 255 - mean) / spread).permute(0, 3, 1, 2) for part in pixels.split(_BATCH))
            tokens = torch.cat([model(pixel_values=batch).last_hidden_state[:, 0] for batch in batches])
        answer = tokens.cpu().numpy().tobytes()
        answers.write(len(answer).to_bytes(8) + answer)
        answers.flush()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))

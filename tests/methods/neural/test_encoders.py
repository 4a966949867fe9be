"""Each family's graph against transformers, on small models with random weights."""

import json

import numpy as np
import pytest
from PIL import Image
from support.pictures import scene

import cbir_faiss as cbir

onnx = pytest.importorskip("onnx", reason="the neural extra is not installed")
torch = pytest.importorskip("torch", reason="the reference extra is not installed")
transformers = pytest.importorskip("transformers", reason="the reference extra is not installed")

SMALL = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
VISION, TEXT = SMALL | {"image_size": 64, "patch_size": 16}, SMALL | {"vocab_size": 8, "max_position_embeddings": 9}
FAMILIES = {
    "dinov2": ("Dinov2Model", SMALL | {"image_size": 518, "patch_size": 14}),
    "swiglu": ("Dinov2Model", SMALL | {"image_size": 112, "patch_size": 14, "use_swiglu_ffn": True}),
    "registers": ("Dinov2WithRegistersModel", SMALL | {"image_size": 518, "patch_size": 14}),
    "vit": ("ViTForImageClassification", SMALL | {"image_size": 224, "patch_size": 32}),
    "siglip": ("SiglipModel", {"vision_config": VISION, "text_config": TEXT}),
    "clip": ("CLIPModel", {"vision_config": VISION, "text_config": TEXT | {"eos_token_id": 1}, "projection_dim": 20}),
}


def saved(family, folder, dtype=None):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    torch.manual_seed(0)
    kind = getattr(transformers, FAMILIES[family][0])
    model = kind(kind.config_class(**FAMILIES[family][1])).eval()
    with torch.no_grad():
        for weights in model.parameters():  # biases start at 0 and scales at 1, which would hide a mix-up
            weights += 0.1 * torch.randn_like(weights)
    model.to(dtype).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3] * 3})
    )
    words = Tokenizer(models.WordLevel({"<unk>": 0, "</s>": 1, "red": 2, "bus": 3}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    words.add_special_tokens(["<unk>", "</s>"])
    words.save(str(folder / "tokenizer.json"))
    return model.float()


def pixels(image, side):
    values = (np.asarray(image.resize((side, side), Image.Resampling.BICUBIC)) / 255 - [0.4, 0.5, 0.6]) / 0.3
    return torch.tensor(values.transpose(2, 0, 1)[None], dtype=torch.float32)


def cosine(ours, theirs):
    theirs = theirs.detach().numpy().ravel()
    return ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)


@pytest.fixture(params=["bytes", "floats"])
def least_cosine(request, monkeypatch, tmp_path):
    """Floats are what a GPU gets."""
    from cbir_faiss.methods.neural import running

    monkeypatch.setenv("CBIR_CACHE", str(tmp_path / "cache"))
    if request.param == "floats":
        session = running._session
        monkeypatch.setattr(running, "_session", lambda graph: session(lambda _: graph(False)))
    return 0.995 if request.param == "bytes" else 0.99999


@pytest.mark.parametrize("family", ["dinov2", "swiglu", "registers", "vit"])
def test_class_tokens(family, least_cosine, tmp_path):
    model, image = saved(family, tmp_path, torch.bfloat16 if family == "vit" else None), scene(1, (300, 200))
    method = cbir.get_method("dinov2", model=tmp_path)
    expected = model.base_model(pixel_values=pixels(image, 224)).last_hidden_state[:, 0]
    assert method.dim == 48 and cosine(cbir.describe(image, method), expected) > least_cosine


@pytest.mark.parametrize(("family", "ids"), [("siglip", [2, 3] + [1] * 7), ("clip", [2, 3, 1])])
def test_pictures_and_words(family, ids, least_cosine, tmp_path):
    model, image = saved(family, tmp_path), scene(1, (300, 200))
    method = cbir.get_method("siglip", model=tmp_path)
    expected = model(input_ids=torch.tensor([ids]), pixel_values=pixels(image, 64))
    assert cosine(cbir.describe(image, method), expected.image_embeds) > least_cosine
    assert cosine(method.describe_words("Red bus"), expected.text_embeds) > least_cosine
    for text, message in (("red " * 9, "too long"), ("tram", "knows no word")):
        with pytest.raises(cbir.InvalidInputError, match=message):
            method.describe_words(text)


def test_merging_tokens_that_are_the_same_changes_nothing(least_cosine, tmp_path):
    model = saved("siglip", tmp_path)
    model.vision_model.embeddings.position_embedding.weight.data *= 0
    model.save_pretrained(tmp_path)
    plain = Image.new("RGB", (64, 64), "teal")
    merged = cbir.describe(plain, cbir.get_method("siglip", model=tmp_path, merge=5))
    assert cosine(merged, model.vision_model(pixel_values=pixels(plain, 64)).pooler_output) > least_cosine


def test_any_other_model_as_an_onnx_file(tmp_path):
    make = onnx.helper
    ends = [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 3, 32, 40]) for name in "xy"]
    graph = make.make_graph([make.make_node("Identity", ["x"], ["y"])], "own", ends[:1], ends[1:])
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 18)], ir_version=8), tmp_path / "own.onnx")
    method = cbir.get_method("dinov2", model=tmp_path / "own.onnx")
    expected = (np.array([1, 0, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert method.dim == 3 and cbir.describe(Image.new("RGB", (9, 9), "red"), method) == pytest.approx(expected, 1e-4)

    (tmp_path / "bad.onnx").write_bytes(b"no model")
    (tmp_path / "config.json").write_text('{"model_type": "beit"}')
    (tmp_path / "model.safetensors").touch()
    for model, message in (("bad.onnx", "Cannot load"), ("missing.onnx", "Cannot get"), (".", r"'beit'.*\.onnx file")):
        with pytest.raises(cbir.InvalidInputError, match=message):
            cbir.describe(scene(1), cbir.get_method("dinov2", model=tmp_path / model))

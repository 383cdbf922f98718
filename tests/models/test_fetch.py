"""Downloading and converting a model."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.worker import Context

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


def source_logits(tokens):
    """The Llama architecture, straight from the source weights."""
    config = json.loads(Path(hf_hub_download(SMALLEST, "config.json")).read_bytes())
    weights = {name: value.float() for name, value in load_file(hf_hub_download(SMALLEST, "model.safetensors")).items()}
    size = config["hidden_size"] // config["num_attention_heads"]
    angles = torch.outer(torch.arange(len(tokens)), config["rope_theta"] ** -(torch.arange(0, size, 2) / size))

    def norm(x, name):
        return rms_norm(x, x.shape[-1:], weights[f"model.{name}.weight"], config["rms_norm_eps"])

    def rotate(x):
        turned = torch.complex(*x.chunk(2, dim=-1)) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag], dim=-1)

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in (f"layers.{n}" for n in range(config["num_hidden_layers"])):
        w = {key.split(".")[-2]: value for key, value in weights.items() if key.startswith(f"model.{layer}.")}
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(h, w[f"{part}_proj"]).unflatten(1, (-1, size)).transpose(0, 1) for part in "qkv")
        attended = scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True, enable_gqa=True)
        x = x + linear(attended.transpose(0, 1).flatten(1), w["o_proj"])
        h = norm(x, f"{layer}.post_attention_layernorm")
        x = x + linear(silu(linear(h, w["gate_proj"])) * linear(h, w["up_proj"]), w["down_proj"])
    return linear(norm(x, "norm"), weights["model.embed_tokens.weight"])[-1].numpy()


def test_a_model_is_converted_once_and_gives_the_sources_logits(tmp_path):
    reports = []
    file = obtain(SMALLEST, tmp_path, lambda *report: reports.append(report))
    shares = [share for doing, share in reports if doing.startswith("Converting")]
    assert shares == sorted(shares)
    assert shares[-1] > 0.9
    reports.clear()
    assert obtain(SMALLEST, tmp_path, lambda *report: reports.append(report)) == file
    assert not reports

    context = Context(str(file.path), 1)
    assert context.tokens("<|im_end|>", special=True) == [2]
    assert 2 not in context.tokens("<|im_end|>")
    context.feed(tokens := context.tokens("An attacker broke into server 12 last night, so the analyst restored the"))
    expected = source_logits(tokens)
    assert context.logits().argmax() == expected.argmax()
    assert np.corrcoef(context.logits(), expected)[0, 1] > 0.995


def test_a_refused_download_says_why_offers_the_rules_teacher_and_leaves_no_run(tmp_path, home):
    class Missing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Missing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
        settings |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "WATCHFLOOR_CACHE": str(tmp_path / "cache")}
        command = [sys.executable, "-m", "watchfloor", "train", "--headless"]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
        hub.shutdown()
    assert result.returncode == 2
    assert "SmolLM2-360M-Instruct cannot be downloaded" in result.stderr
    assert "--teacher rules" in result.stderr
    assert not list(home.iterdir())

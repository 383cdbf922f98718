"""Getting a model: from the hub or a folder, as GGUF or converted."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
import transformers
from support import SMALLEST
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from watchfloor.engine import paths
from watchfloor.engine.spec import load_spec
from watchfloor.models.llm import convert
from watchfloor.models.llm.context import Context
from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.hub import download_model
from watchfloor.models.llm.messages import Load, Prompt
from watchfloor.models.llm.protocol import Field, ModelError

TEXT = "An attacker broke into server 12 last night, so the analyst restored the"
CORPUS = [TEXT, convert.PROBE, "host1 host10 host11 host2 action1 action2"] * 3


def quietly(*_):
    pass


def open_context(file):
    return Context(Load(str(file.path), 1, 256))


def source_logits(folder, tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.inference_mode():
        return model(torch.tensor([tokens])).logits[0].numpy()


def tiny_llama(folder, sentencepiece=False, **changes):
    """Random weights in several shards, with an output layer of its own and a tokenizer that has learned a little."""
    trainer = {"vocab_size": 360, "special_tokens": ["<unk>", "<s>", "</s>"], "show_progress": False}
    tokenizer = Tokenizer(models.BPE(byte_fallback=sentencepiece))
    if sentencepiece:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.train_from_iterator([line.replace("\n", " ") for line in CORPUS], trainers.BpeTrainer(**trainer))
        rules = json.loads(tokenizer.to_str())
        known = rules["model"]["vocab"]
        known |= {f"<0x{byte:02X}>": len(known) + byte for byte in range(256)}
        tokenizer = Tokenizer.from_str(json.dumps(rules))
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(initial_alphabet=alphabet, **trainer))
    names = {
        "unk_token": "<unk>",
        "bos_token": "<s>",
        "eos_token": "</s>",
        "chat_template": "{{ messages[-1].content }}",
    }
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names).save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.LlamaConfig(
        vocab_size=tokenizer.get_vocab_size() + 3, num_key_value_heads=2, initializer_range=0.2, **sizes | changes
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder, max_shard_size="100KB")
    return folder


def test_a_hub_model_gives_its_sources_logits():
    context = open_context(obtain(SMALLEST, paths.models(), quietly))
    assert context.split("<|im_end|>", special=True) == [2]
    assert 2 not in context.split("<|im_end|>")
    tokens = context.split(TEXT)
    ours, theirs = context.logits_after(tokens), source_logits(download_model(SMALLEST, "", quietly), tokens)[-1]
    assert ours.argmax() == theirs.argmax()
    assert np.corrcoef(ours, theirs)[0, 1] > 0.995


LLAMA_3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    "changes",
    [
        {"sentencepiece": True, "attention_bias": True},
        {"head_dim": 32, "rope_parameters": LLAMA_3 | {"original_max_position_embeddings": 16}},
    ],
)
def test_a_llama_folder_is_converted_once_and_again_when_it_changes(tmp_path, changes):
    folder, reports = tiny_llama(tmp_path / "tiny", **changes), []
    file = obtain(str(folder), tmp_path / "cache", lambda *report: reports.append(report))
    shares = [share for _, share in reports]
    assert shares == sorted(shares)
    assert obtain(str(folder), tmp_path / "cache", lambda *_: pytest.fail("it was converted again")) == file
    context = open_context(file)
    tokens = context.split(TEXT)
    assert np.corrcoef(context.logits_after(tokens), source_logits(folder, tokens)[-1])[0, 1] > 0.995
    (folder / "notes.txt").touch()
    assert obtain(str(folder), tmp_path / "cache", quietly).path != file.path


def test_words_that_share_their_first_tokens_get_the_models_own_probabilities():
    context, source = open_context(obtain(SMALLEST, paths.models(), quietly)), download_model(SMALLEST, "", quietly)
    prompt, words = Prompt("Count: host7, host8,", " host9,", ""), (" host1", " host10", " host11", " host2")
    [ours] = context.choose(prompt, [Field("host", "", words)], greedy=False).probabilities
    tokens = context.split("Count: host7, host8, host9, host1")
    first, second = torch.tensor(source_logits(source, tokens)[-2:]).softmax(dim=1).numpy()
    zero, one, two = (context.split(digit)[0] for digit in "012")
    theirs = np.array([*first[one] * np.array([1 - second[zero] - second[one], second[zero], second[one]]), first[two]])
    assert ours == pytest.approx(theirs / theirs.sum(), abs=0.03)
    forced = context.choose(prompt, [Field("host", "", words)], greedy=True)
    assert (forced.text, forced.probabilities) == (" host10", ((0, 1, 0, 0),))


def test_a_conversion_that_changes_the_logits_is_refused_and_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(convert, "_interleave", lambda weights, _: weights)
    with pytest.raises(ModelError, match="other logits once converted"):
        obtain(str(tiny_llama(tmp_path / "tiny")), tmp_path / "cache", quietly)
    assert [file.suffix for file in (tmp_path / "cache").iterdir()] in ([], [".lock"])


@pytest.mark.parametrize(
    ("config", "cause"),
    [('{"model_type": "gpt2"}', "only Llamas"), ("[", "no config.json"), ('{"model_type": "llama"}', "cannot be read")],
)
def test_a_folder_that_holds_no_llama_says_so(tmp_path, config, cause):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(ModelError, match=cause):
        obtain(str(tmp_path), tmp_path / "cache", quietly)


def test_a_name_is_a_path_only_if_it_exists_or_could_not_be_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my/llama").mkdir(parents=True)
    for name in ("owner/repo", "owner/repo:Q4_K_M", "owner/repo/sub/file.gguf", "http://localhost:8080#a/b"):
        assert load_spec("guided", {"llm.model": name}).llm.model == name
    for name in ("my/llama", "my/gone.gguf", "gone.GGUF", "./a/b/c.gguf"):
        assert load_spec("guided", {"llm.model": name}).llm.model == str(tmp_path / name)


@contextmanager
def hub(tmp_path, files, cut=False):
    """Yields a way to run the command line against a hub on loopback that holds `files` in owner/repo."""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            listing = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in files.items()]
            body = json.dumps(listing).encode() if "/tree/" in self.path else files.get(self.path.rpartition("/")[2])
            if not files or body is None:
                return self.send_error(404)
            self.send_response(200)
            for header in (("Content-Length", len(body)), ("ETag", f'"{len(body)}"'), ("X-Repo-Commit", "a" * 40)):
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(b"" if cut and "/tree/" not in self.path else body)
            return None

        do_HEAD = do_GET

    def run(*arguments):
        command = [sys.executable, "-m", "watchfloor", *arguments]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        settings |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "WATCHFLOOR_CACHE": str(tmp_path / "cache")}
        yield run
        server.shutdown()


def test_a_gguf_comes_from_the_hub_by_file_or_quantisation_and_then_needs_no_network(tmp_path):
    with hub(tmp_path, {"m-Q4_0.gguf": b"four", "m-Q8_0.gguf": b"eight"}) as run:
        for model, content in (("owner/repo/m-Q4_0.gguf", b"four"), ("owner/repo:q8_0", b"eight")):
            with open(json.loads(run("teacher", "pull", "--model", model, "--json").stdout)["path"], "rb") as file:  # noqa: PTH123
                assert file.read() == content
        assert "m-Q4_0.gguf, m-Q8_0.gguf" in run("teacher", "pull", "--model", "owner/repo").stderr
    assert "is ready" in run("teacher", "pull", "--model", "owner/repo:q8_0").stdout


@pytest.mark.parametrize("files", [{}, {"m.gguf": b"weights"}])
def test_a_refused_or_cut_download_says_why_offers_the_rules_teacher_and_leaves_no_run(tmp_path, home, files):
    with hub(tmp_path, files, cut=True) as run:
        result = run("train", "--headless")
    assert result.returncode == 2
    assert "SmolLM2-360M-Instruct cannot be downloaded" in result.stderr
    assert "--teacher rules" in result.stderr
    assert not list(home.iterdir())
    assert not list((tmp_path / "cache").glob("models/*.gguf"))

"""Getting a model: from the hub or a folder, as GGUF or converted."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from support import SMALLEST, wait_for
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from watchfloor.engine import paths
from watchfloor.engine.config.loading import load_spec
from watchfloor.models.llm import convert
from watchfloor.models.llm.client import LanguageModel
from watchfloor.models.llm.context import Context
from watchfloor.models.llm.fetch import obtain
from watchfloor.models.llm.hub import _choose, download_model
from watchfloor.models.llm.messages import Decide, Load, Prompt
from watchfloor.models.llm.names import parse_hub_name
from watchfloor.models.llm.protocol import Chat, Field, ModelError
from watchfloor.models.settings import LLMSettings
from watchfloor.prompts.chat import apply_chat_template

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
    asked = (prompt,), (Field("host", "", words),)
    [ours] = context.answer(Decide(*asked, "logits", 8))[0].probabilities
    tokens = context.split("Count: host7, host8, host9, host1")
    first, second = torch.tensor(source_logits(source, tokens)[-2:]).softmax(dim=1).numpy()
    zero, one, two = (context.split(digit)[0] for digit in "012")
    theirs = np.array([*first[one] * np.array([1 - second[zero] - second[one], second[zero], second[one]]), first[two]])
    assert ours == pytest.approx(theirs / theirs.sum(), abs=0.03)
    [forced] = context.answer(Decide(*asked, "constrained", 8))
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


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("hf.co/owner/repo:Q4_K_M", "owner/repo:Q4_K_M"),
        ("huggingface.co/owner/repo:latest", "owner/repo"),
        ("owner/Qwen2.5-GGUF:UD-Q4_K_XL", "owner/Qwen2.5-GGUF:UD-Q4_K_XL"),
        ("owner/repo@v1.0", "owner/repo@v1.0"),
        ("owner/repo:Q8_0@refs/pr/3", "owner/repo@refs/pr/3:Q8_0"),
        ("owner/repo/m.gguf@v1", "owner/repo@v1/m.gguf"),
        ("hf://owner/repo@v1/sub/m.gguf", "owner/repo@v1/sub/m.gguf"),
        ("https://huggingface.co/owner/repo/", "owner/repo"),
        ("https://huggingface.co/owner/repo/resolve/v1/a%20b.gguf?download=true", "owner/repo@v1/a b.gguf"),
    ],
)
def test_the_ways_of_writing_a_hub_name_are_understood(typed, meant):
    settings = load_spec("guided", {"llm.model": typed}).llm
    assert not settings.is_server
    assert str(parse_hub_name(settings.model)) == meant


@contextmanager
def hub(tmp_path, files, cut=False, gated=False, revision="main", stall=None):
    """Yield a function that runs the command line against a hub on loopback that holds `files` in owner/repo.

    With `stall`, a download hangs until that event is set.
    """

    class Hub(BaseHTTPRequestHandler):
        def refuse(self, status, code):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        def do_GET(self):
            kind, asked, name = re.search(r"/(tree|resolve)/([^/?]+)/?([^?]*)", self.path).groups()
            listing = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in files.items()]
            body = json.dumps(listing).encode() if kind == "tree" else files.get(name)
            if not files:
                return self.refuse(404, "RepoNotFound")
            if asked != revision:
                return self.refuse(404, "RevisionNotFound")
            if body is None:
                return self.refuse(404, "EntryNotFound")
            if gated and kind == "resolve":
                return self.refuse(401, "GatedRepo")
            self.send_response(200)
            etag = hashlib.sha256(body).hexdigest()
            for header in (("Content-Length", len(body)), ("ETag", f'"{etag}"'), ("X-Repo-Commit", "a" * 40)):
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                if stall and kind == "resolve":
                    stall.wait()
                with suppress(ConnectionError):
                    self.wfile.write(b"" if cut and kind == "resolve" else body)
            return None

        do_HEAD = do_GET

    def run(*arguments, start=False, **variables):
        command, env = [sys.executable, "-m", "watchfloor", *arguments], os.environ | settings | variables
        if start:
            return subprocess.Popen(command, env=env)
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        settings |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "WATCHFLOOR_CACHE": str(tmp_path / "cache")}
        settings |= {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        try:
            yield run
        finally:
            if stall:
                stall.set()
            server.shutdown()


def pulled(run, model, **variables):
    result = run("teacher", "pull", "--model", model, "--json", **variables)
    assert result.returncode == 0, result.stderr
    return Path(json.loads(result.stdout)["path"])


def test_a_gguf_comes_from_the_hub_by_file_or_quantisation_and_then_needs_no_network(tmp_path):
    with hub(tmp_path, {"m-Q4_0.gguf": b"four", "m-Q8_0.gguf": b"eight"}) as run:
        for model, content in (("owner/repo/m-Q4_0.gguf", b"four"), ("owner/repo:q8_0", b"eight")):
            assert pulled(run, model).read_bytes() == content
        assert "m-Q4_0.gguf, m-Q8_0.gguf" in run("teacher", "pull", "--model", "owner/repo").stderr
    assert "is ready" in run("teacher", "pull", "--model", "owner/repo:q8_0").stdout


@pytest.mark.parametrize("files", [{}, {"m.gguf": b"weights"}])
def test_a_refused_or_cut_download_says_why_offers_the_rules_teacher_and_leaves_no_run(tmp_path, home, files):
    with hub(tmp_path, files, cut=True) as run:
        result = run("train", "--headless")
    assert result.returncode == 2
    assert "SmolLM2-1.7B-Instruct cannot be downloaded" in result.stderr
    assert "--teacher rules" in result.stderr
    assert not list(home.iterdir())
    assert not list((tmp_path / "cache").glob("models/*.gguf"))


@pytest.mark.parametrize(
    ("quantisation", "chosen"),
    [
        ("F16", "m-F16.gguf"),
        ("q2_k", "m-Q2_K.gguf"),
        ("Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("UD-Q2_K", "m-UD-Q2_K.gguf"),
        ("Q4_0", "m_q4_0-it.gguf"),
    ],
)
def test_a_quantisation_means_one_file_among_its_lookalikes(quantisation, chosen):
    names = "m-F16", "m-BF16", "mmproj-F16", "m-Q2_K", "m-Q2_K_L", "m-UD-Q2_K", "m-UD-Q4_K_XL", "m_q4_0-it"
    assert _choose([f"{name}.gguf" for name in names], quantisation) == [chosen]


def split_in_two(file, folder):
    """Return the shards of a GGUF file by name."""
    reader = gguf.GGUFReader(file)
    writer = gguf.GGUFWriter(folder / "m-Q8_0.gguf", "llama", split_max_tensors=len(reader.tensors) - 2)
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {shard.name: shard.read_bytes() for shard in sorted(folder.glob("m-Q8_0-*.gguf"))}


@pytest.fixture(scope="module")
def tiny_gguf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return obtain(str(tiny_llama(folder / "tiny")), folder / "cache", quietly)


def test_a_split_gguf_from_the_hub_loads_and_a_lost_shard_is_fetched_again(tmp_path, tiny_gguf):
    shards = {f"Q8_0/{name}": data for name, data in split_in_two(tiny_gguf.path, tmp_path).items()}
    whole = open_context(tiny_gguf)
    with hub(tmp_path, shards) as run:
        first = pulled(run, "hf.co/owner/repo:Q8_0")
        first.with_name("m-Q8_0-00002-of-00002.gguf").unlink()
        assert pulled(run, "owner/repo:Q8_0") == pulled(run, "owner/repo/Q8_0/m-Q8_0-00002-of-00002.gguf") == first
    tokens = whole.split(TEXT)
    assert (Context(Load(str(first), 1, 256)).logits_after(tokens) == whole.logits_after(tokens)).all()


def test_a_split_ggufs_hash_covers_every_shard_and_a_single_files_is_its_own(tmp_path):
    first, second = (tmp_path / f"m-0000{number}-of-00002.gguf" for number in (1, 2))
    first.write_bytes(b"header")
    with pytest.raises(ModelError, match=f"No such file.*{second.name}"):
        obtain(str(first), tmp_path, quietly)
    second.write_bytes(b"weights")
    before = obtain(str(first), tmp_path, quietly)
    assert obtain(str(second), tmp_path, quietly) == before
    second.write_bytes(b"other weights")
    assert obtain(str(first), tmp_path, quietly).sha256 != before.sha256
    single = second.rename(tmp_path / "m.gguf")
    assert obtain(str(single), tmp_path, quietly).sha256 == hashlib.sha256(b"other weights").hexdigest()


def test_a_revision_is_fetched_and_then_comes_from_the_hubs_cache_offline(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "WATCHFLOOR_CACHE": str(tmp_path / "fresh")}
    with hub(tmp_path, {"m-Q4_0.gguf": b"four", "m-Q8_0.gguf": b"eight"}, revision="v1") as run:
        assert pulled(run, "owner/repo@v1:Q8_0").read_bytes() == b"eight"
        assert "no branch, tag or commit v2" in run("teacher", "pull", "--model", "owner/repo:Q8_0@v2").stderr
        assert pulled(run, "owner/repo@v1:Q8_0", **offline).read_bytes() == b"eight"
        assert "HF_HUB_OFFLINE is set" in run("teacher", "pull", "--model", "owner/repo@v1:Q4_0", **offline).stderr


def test_a_gated_repository_says_how_to_get_in(tmp_path):
    with hub(tmp_path, {"m.gguf": b"weights"}, gated=True) as run:
        assert re.search("gated.*Accept its terms.*HF_TOKEN", run("teacher", "pull", "--model", "owner/repo").stderr)


def test_a_model_that_cannot_be_converted_is_refused_before_its_weights_are_fetched(tmp_path):
    with hub(tmp_path, {"config.json": b'{"model_type": "qwen3"}', "model.safetensors": b"weights"}) as run:
        assert "only Llamas are converted" in run("teacher", "pull", "--model", "owner/repo").stderr
    assert not list(tmp_path.rglob("model.safetensors"))


def test_downloads_that_were_cut_off_do_not_pile_up(tmp_path):
    def partial_files():
        return set(tmp_path.rglob("*.incomplete"))

    def cut_off(how):
        before = partial_files()
        with run("teacher", "pull", "--model", "owner/repo", start=True) as pull:
            try:
                wait_for(lambda: partial_files() - before)
            finally:
                pull.send_signal(how)
        return len(partial_files())

    with hub(tmp_path, {"m.gguf": b"weights"}, stall=threading.Event()) as run:
        assert [cut_off(how) for how in (signal.SIGKILL, signal.SIGKILL, signal.SIGINT)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("asks", "template", "prompt"),
    [(True, "", "<s>Hi"), (True, "{{ bos_token }}", "<s>Hi"), (False, "{{ bos_token }}", "<s>Hi"), (False, "", "Hi")],
)
def test_a_file_that_asks_for_a_first_token_gets_exactly_one(tmp_path, tiny_gguf, asks, template, prompt):
    shutil.copy(tiny_gguf.path, file := tmp_path / "tiny.gguf")
    gguf.GGUFReader(file, "r+").fields["tokenizer.ggml.add_bos_token"].parts[-1][0] = asks

    def apply_template(source, *rest):
        return apply_chat_template(template + source, *rest)

    with closing(LanguageModel.connect(LLMSettings(str(file)), tmp_path, apply_template, quietly).backend) as model:
        assert "".join(model.transcribe(Chat((), "", "Hi"))) == prompt

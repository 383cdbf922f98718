"""Refuses the `llm.` settings that would have no effect. Only new work is checked, so a stored run always resumes."""

import re
from collections.abc import Collection, Sequence

from msgspec import structs

from ....models.settings import LLMSettings
from ...errors import InputError
from ...protocols import Game
from .briefing import Briefing

# For each setting that would have no effect, the reason and what to do instead.
Unused = dict[str, str]

_SERVER_DECIDES = "a server decides this itself. Leave it out, and start the server with"
_ON_A_SERVER = {
    "threads": f"{_SERVER_DECIDES} --threads (llama-server) or num_thread (Ollama)",
    "context": f"{_SERVER_DECIDES} --ctx-size (llama-server) or OLLAMA_CONTEXT_LENGTH (Ollama)",
    "gpu_layers": f"{_SERVER_DECIDES} --gpu-layers (llama-server) or num_gpu (Ollama)",
    "reuse_prefix": f"{_SERVER_DECIDES} the prompt cache that you want",
}
_LOCALLY = {"retries": "only a server is asked again. Leave it out"}
_IN_PROPOSALS = "trees are proposed with a prompt of their own, from the model's own probabilities. Leave it out"


def require_honoured(game: Game, contenders: Sequence[LLMSettings], given: Collection[str] = ()) -> None:
    """Refuse a setting that none of these teachers would use, and a prompt that is broken.

    A setting counts only if it differs from its default, or if its dotted key is among those `given`.
    """
    if set(contenders) == {LLMSettings()} and not any(key.lower().startswith("llm") for key in given):
        return  # a run with the defaults starts without trying its prompts twice
    unused = [_unused_by_teacher(game, settings) for settings in contenders]
    by_all = {key: reason for key, reason in unused[0].items() if all(key in others for others in unused)}
    _refuse_unused(contenders[0], by_all, given)


def require_honoured_by_lookup(game: Game, settings: LLMSettings, given: Collection[str] = ()) -> None:
    """Refuse a setting that only a model would use, and a prompt in which there is nothing to look up."""
    Briefing(game, settings).require_examples()
    about_the_model = (key for key in LLMSettings.__struct_fields__ if key not in ("prompt", "temperature"))
    _refuse_unused(settings, dict.fromkeys(about_the_model, "lookup asks no model. Leave it out"), given)


def require_honoured_in_proposals(settings: LLMSettings, given: Collection[str] = ()) -> None:
    """Refuse a setting that would have no effect on the trees that a model proposes for `evolve`."""
    if settings.reader == "text":
        raise InputError(
            "llm.reader=text: free text cannot be held to the grammar of trees. Use llm.reader=logits or constrained."
        )
    unused = dict.fromkeys(
        ("prompt", "rationale", "state", "meaning", "temperature", "reading_tokens", "batch"), _IN_PROPOSALS
    )
    _refuse_unused(settings, unused | _unused_by_model(settings), given)


def _refuse_unused(settings: LLMSettings, unused: Unused, given: Collection[str]) -> None:
    named = {key.lower().replace("-", "_") for key in given}
    for key, reason in unused.items():
        changed = getattr(settings, key) != getattr(LLMSettings(), key)
        left_to_us = key == "threads" and settings.threads == 0
        if changed or (f"llm.{key}" in named and not left_to_us):
            raise InputError(f"llm.{key} would have no effect: {reason}.")


def _unused_by_model(settings: LLMSettings) -> Unused:
    return _ON_A_SERVER if settings.is_server else _LOCALLY


def _unused_by_teacher(game: Game, settings: LLMSettings) -> Unused:
    briefing = Briefing(game, settings)
    _require_room_to_answer(briefing, settings)
    unused = dict(_unused_by_model(settings))
    if settings.state and not _shows_state(game, settings):
        unused["state"] = (
            f"the prompt {settings.prompt} does not give the state in two forms. Leave it out, or use --prompt standard"
        )
    if briefing.prompt.reading_tokens:
        unused["rationale"] = (
            f"the rationale of the prompt {settings.prompt} is the reading that the model writes before it chooses. "
            "Leave it out, or use --prompt per-host"
        )
    else:
        unused["reading_tokens"] = f"the prompt {settings.prompt} asks for no reading. Leave it out"
    # A server's answer that strays from the form is read as free text, whatever the reader.
    if settings.reader != "text" and not settings.is_server:
        unused["meaning"] = "only free text is read by its meaning. Leave it out, or set llm.reader=text"
    if settings.reader != "logits" and briefing.prompt.scope == "network":
        unused["temperature"] = (
            f"a whole-network answer that is read as {settings.reader} is one certain action. "
            "Leave it out, or set llm.reader=logits"
        )
    return unused


def _shows_state(game: Game, settings: LLMSettings) -> bool:
    """Return whether `llm.state` changes what the prompt says."""
    as_json = Briefing(game, structs.replace(settings, state="json"))
    in_sentences = Briefing(game, structs.replace(settings, state="sentences"))
    return as_json.sample != in_sentences.sample


def _require_room_to_answer(briefing: Briefing, settings: LLMSettings) -> None:
    """Refuse an `llm.max_tokens` that is too low for the longest allowed answer.

    An answer has at least as many tokens as it has words, numbers and marks, since no tokeniser joins those.
    """
    pieces = re.compile(r"[^\W\d]+|\d+|[^\w ]+")
    least = sum(max(len(pieces.findall(blank.lead + word)) for word in blank.words) for blank in briefing.prompt.blanks)
    # A local model that only picks among the allowed words ignores the limit, so its default is never too low.
    binds = settings.is_server or settings.reader == "text" or settings.max_tokens != LLMSettings().max_tokens
    if binds and settings.max_tokens < least:
        raise InputError(
            f"llm.max_tokens = {settings.max_tokens}: an answer to {settings.prompt} takes {least} or more. Raise it."
        )

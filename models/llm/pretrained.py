"""Loads a folder of safetensors with transformers. No code that comes with it is run, and nothing is unpickled."""

from pathlib import Path
from typing import Any

from .protocol import ModelError


def load_pretrained(folder: Path, name: str, kind: str) -> tuple[Any, Any]:
    """The tokenizer and the model. `kind` names one of transformers' Auto classes."""
    import transformers

    logging: Any = transformers.logging
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    safely = {"trust_remote_code": False, "local_files_only": True}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        loader = getattr(transformers, kind)
        model, notes = loader.from_pretrained(folder, use_safetensors=True, output_loading_info=True, **safely)
    except Exception as error:  # a damaged folder can raise nearly anything
        raise ModelError(f"The model {name} cannot be read: {str(error).strip()[:300].rstrip('.')}.") from error
    if missing := sorted(notes["missing_keys"]):
        raise ModelError(f"The model {name} lacks {len(missing)} of its tensors, such as {missing[0]}.")
    return tokenizer, model.eval()

"""`Embedding`: cosine similarity under a pretrained sentence model in ONNX format."""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recommender.engine.algorithms.tfidf import TextAlgorithm
from recommender.engine.arrays import IntArray
from recommender.engine.base import Query, Scores, once
from recommender.engine.data.catalog import Text
from recommender.engine.data.posts import Posts
from recommender.engine.parameters import between
from recommender.errors import InputError
from recommender.progress import ProgressCallback, ignore_progress

type Vectors = NDArray[np.float32]

FULL_PRECISION_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_MODEL = f"{FULL_PRECISION_MODEL}#quantized"
"""A hub name or a directory. The suffix `#VARIANT` selects the file `model_VARIANT.onnx`."""
MAX_PENDING_TEXTS = 200

EXTRA_MODULES = "huggingface_hub", "onnxruntime", "tokenizers"
MISSING_EXTRA = 'it needs the embeddings extra (in a clone: pip install ".[embeddings]")'
TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
MODULES_FILE = "modules.json"
POOLED_OUTPUT = "sentence_embedding"

# Both libraries send telemetry unless it is disabled before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


@dataclass(frozen=True)
class Embedding(TextAlgorithm):
    """Articles nearest in meaning to the library, by a pretrained language model.

    score = the cosine between the article's vector and the library's mean vector, after the
    corpus's mean vector is subtracted from both. Texts without a title or abstract are left out.
    """

    model: str = DEFAULT_MODEL
    revision: str = ""
    max_tokens: int = between(16, 8192, default=256)
    max_entries: int = between(1, 20_000, default=100)
    """A larger library is sampled, since its owner waits while it is embedded."""

    def score(self, query: Query) -> Scores:
        corpus, library = _center_vectors(query.posts, self), query.library
        if library.users:
            liked = np.intersect1d(library.liked_articles, corpus.articles)
            vectors = self.load_vectors(query.posts)[liked]
        else:
            vectors = self._embed_texts(_sample_entries(library.entries, self.max_entries))
        if not len(vectors):
            return Scores(np.zeros(0, int), np.zeros(0))
        profile = _normalize_vectors(vectors.mean(axis=0, dtype=np.float32) - corpus.mean)
        return Scores(corpus.articles, (corpus.vectors @ profile).astype(float))

    def obstacle(self, posts: Posts) -> str:
        return super().obstacle(posts) or ("" if _is_extra_installed() else MISSING_EXTRA)

    def prepare(self, posts: Posts, progress: ProgressCallback) -> None:
        _load_encoder(self)
        self.load_vectors(posts, progress)
        _center_vectors(posts, self)

    def pinned(self) -> Self:
        location = _locate_model(self.model, self.revision)
        return replace(self, model=location.model, revision=location.revision)

    def get_pretrained_model(self) -> str:
        return f"{self.model}@{self.revision}" if self.revision else self.model

    def load_vectors(self, posts: Posts, progress: ProgressCallback = ignore_progress) -> Vectors:
        """Return a vector for each article, computed once for each model and `max_tokens`."""
        location = _locate_model(self.model, self.revision)
        key = f"{location.revision} {self.max_tokens} {location.variant}".rstrip()
        name = f"embeddings-1-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        return posts.catalog.stored_rows(name, lambda texts: self._embed_texts(texts, progress))

    def _embed_texts(
        self, texts: Sequence[Text], progress: ProgressCallback = ignore_progress
    ) -> Vectors:
        rows: list[Vectors] = []
        for vector in _load_encoder(self).encode_texts(map(_join_fields, texts)):
            progress("Embedding articles", len(rows), len(texts))
            rows.append(vector.astype(np.float16))  # Half the size, at a cosine of 0.9999999.
        return np.array(rows)


class CenteredVectors(NamedTuple):
    articles: IntArray
    """The articles with a title or an abstract."""
    vectors: Vectors
    mean: Vectors


@once
def _center_vectors(posts: Posts, algorithm: Embedding) -> CenteredVectors:
    """Subtract the corpus's mean, which describes the field and not one reader."""
    articles = (posts.catalog.metadata.has_title | posts.catalog.has_abstract).nonzero()[0]
    vectors = algorithm.load_vectors(posts)[articles].astype(np.float32)
    mean = vectors.mean(axis=0, dtype=float).astype(np.float32)
    return CenteredVectors(articles, _normalize_vectors(vectors - mean), mean)


def _normalize_vectors(vectors: Vectors) -> Vectors:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def _join_fields(text: Text) -> str:
    return ". ".join(filter(None, [text.title, text.abstract]))


def _sample_entries(entries: Sequence[Text], count: int) -> list[Text]:
    """Return at most `count` entries with text, whatever their order in the file."""
    non_empty = filter(_join_fields, entries)
    shuffled = sorted(non_empty, key=lambda entry: zlib.crc32(_join_fields(entry).encode()))
    return shuffled[:count]


class SentenceEncoder:
    """Runs the tokenizer and the ONNX model in `directory`. Raises if they cannot embed a text."""

    def __init__(self, directory: Path, max_tokens: int, variant: str = "") -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnx_files = _list_onnx_files(variant)
        path = next(filter(Path.exists, map(directory.joinpath, onnx_files)), None)
        if path is None or not (directory / TOKENIZER_FILE).exists():
            raise ValueError(f"it needs the files {onnx_files[0]} and {TOKENIZER_FILE}")
        tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILE))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_tokens)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Errors are raised, and need not be printed too.
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.input_names = [node.name for node in self.session.get_inputs()]
        if unknown := set(self.input_names).difference(_build_inputs([])):
            raise ValueError(f"it needs the unsupported input {min(unknown)}")
        self.output_name, self.pooling_mode = _select_output(self.session, directory)
        try:
            vector = self._encode_text("a " * max_tokens)
        except Exception as error:  # onnxruntime's errors have no other common base class.
            self._encode_text("a")
            raise ValueError(f"it fails on {max_tokens} tokens, so lower max_tokens") from error
        if vector.ndim != 1 or not np.isfinite(vector).all():
            raise ValueError(f"its output {self.output_name} is not a vector of finite numbers")

    def encode_texts(self, texts: Iterable[str]) -> Iterator[Vectors]:
        """Encode one text on each core. Padding would make a vector depend on its batch."""
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:
            yield from executor.map(self._encode_text, texts, buffersize=MAX_PENDING_TEXTS)

    def _encode_text(self, text: str) -> Vectors:
        inputs = _build_inputs(self.tokenizer.encode(text).ids)
        feed = {name: inputs[name] for name in self.input_names}
        output = self.session.run([self.output_name], feed)[0][0]
        if output.ndim == 2:  # A vector for each token. Otherwise the model has pooled them.
            output = output[0] if self.pooling_mode == "cls" else output.mean(axis=0)
        return _normalize_vectors(output)


def _build_inputs(token_ids: Sequence[int]) -> dict[str, IntArray]:
    ids = np.array([token_ids], np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.arange(ids.size, dtype=np.int64)[None],
    }


def _select_output(session: Any, directory: Path) -> tuple[str, str]:
    """Return the name of the output to read, and its pooling mode, or "" if it is pooled."""
    outputs = session.get_outputs()
    if any(output.name == POOLED_OUTPUT for output in outputs):
        return POOLED_OUTPUT, ""
    return outputs[0].name, "" if len(outputs[0].shape) == 2 else _read_pooling_mode(directory)


def _is_extra_installed() -> bool:
    return all(map(find_spec, EXTRA_MODULES))


@lru_cache(maxsize=2)
def _load_encoder(algorithm: Embedding) -> SentenceEncoder:
    location = _locate_model(algorithm.model, algorithm.revision)
    try:
        return SentenceEncoder(location.directory, algorithm.max_tokens, location.variant)
    except Exception as error:  # Both libraries raise a bare Exception for a damaged file.
        raise InputError(f"The model {algorithm.model} cannot be used: {error}.") from error


class ModelLocation(NamedTuple):
    model: str
    """The `model` parameter, with an absolute path for a local directory."""
    directory: Path
    variant: str
    revision: str
    """The hub's commit, or a hash of the local files."""


@lru_cache
def _locate_model(model: str, revision: str) -> ModelLocation:
    if not _is_extra_installed():
        raise InputError(f"Embedding cannot run: {MISSING_EXTRA}.")
    source, separator, variant = (model, "", "") if Path(model).is_dir() else model.partition("#")
    onnx_files = _list_onnx_files(variant)
    data_files = [f"{name}_data" for name in onnx_files]
    files = [*onnx_files, *data_files, TOKENIZER_FILE, POOLING_FILE, MODULES_FILE]
    if not (directory := Path(source)).is_dir():
        directory = _download_model(source, revision, files)
        return ModelLocation(model, directory, variant, directory.name)
    digest = hashlib.sha256()
    for path in filter(Path.exists, map(directory.joinpath, files)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    if revision not in ("", digest.hexdigest()):
        raise InputError(f"The files in {source} are no longer revision {revision}. Restore them.")
    absolute = f"{directory.resolve()}{separator}{variant}"
    return ModelLocation(absolute, directory, variant, digest.hexdigest())


def _list_onnx_files(variant: str) -> list[str]:
    name = f"model_{variant}.onnx" if variant else "model.onnx"
    return [f"onnx/{name}", name]


def _download_model(repository: str, revision: str, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(repository, revision=revision or None, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The model {repository} is not a local directory, and its download from the Hugging "
            f"Face hub failed ({type(error).__name__}). Check its name and the connection, or "
            "download it elsewhere and give its directory as model=."
        ) from error


def _read_pooling_mode(directory: Path) -> str:
    """Return "mean" or "cls", from sentence-transformers' files. The default is "mean"."""

    def read_json(name: str) -> Any:
        return json.loads((directory / name).read_bytes()) if (directory / name).exists() else {}

    config, modules = read_json(POOLING_FILE), read_json(MODULES_FILE)
    # Older files have a flag for each mode.
    flags = (key.split("_")[2] for key in config if key.startswith("pooling_mode_") and config[key])
    mode = config.get("pooling_mode") or "+".join(flags) or "mean"
    if mode not in ("mean", "cls") or any(module["type"].endswith("Dense") for module in modules):
        raise ValueError("only models that end in mean or CLS pooling are supported")
    return mode

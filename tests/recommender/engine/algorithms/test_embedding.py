"""Embedding, with the real default model, which the first run downloads."""

import json
import shutil

import numpy as np
import pytest

from recommender.engine.algorithms import embedding
from recommender.engine.algorithms.embedding import DEFAULT_MODEL, Embedding, SentenceEncoder
from recommender.engine.data.catalog import Text
from recommender.engine.registry import parse_method, restore_method, validate_model
from recommender.errors import InputError
from tests.recommender.engine.algorithms.test_tfidf import build_text_corpus, build_text_library
from tests.recommender.engine.corpora import recommend_ids

requires_model = pytest.mark.extra("onnxruntime")


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(embedding._locate_model(DEFAULT_MODEL, "").directory, tmp_path / "model")


@requires_model
def test_it_finds_articles_that_share_meaning_and_no_word():
    posts = build_text_corpus()
    ids = recommend_ids(
        posts, "Embedding", build_text_library(posts, Text("Pollination by honeybee colonies"))
    )
    assert ids[0] == "bees"
    assert set(ids) == set(posts.articles) - {"unknown"}


@requires_model
def test_a_user_and_a_newcomer_with_the_same_articles_get_the_same_list():
    posts = build_text_corpus(ann={"bees": 1, "types": 1, "unknown": 1})
    picks = posts.build_picked_library(posts.get_library("ann").articles)
    assert (
        recommend_ids(posts, "Embedding", "ann") == recommend_ids(posts, "Embedding", picks) != []
    )


@requires_model
def test_a_large_library_is_sampled_whatever_its_order():
    posts, entries = build_text_corpus(), [Text("Wasps"), Text(), Text("Lexers")]

    def recommend_for(*texts):
        return recommend_ids(posts, "Embedding:max_entries=1", build_text_library(posts, *texts))

    assert recommend_for(*entries) == recommend_for(*reversed(entries))
    assert recommend_for(*entries) in [recommend_for(entries[0]), recommend_for(entries[2])]


def test_a_study_of_the_second_release_keeps_its_model_and_sample_size():
    stored = {"model": "Xenova/all-MiniLM-L6-v2", "revision": "abc", "max_tokens": 256}
    assert restore_method("Embedding", "Embedding", stored).parameters == stored | {
        "max_entries": 200
    }


@requires_model
def test_the_corpus_is_embedded_once_with_progress():
    posts, steps = build_text_corpus(), []
    for method in Embedding(), Embedding().pinned():
        method.prepare(posts, lambda stage, done, total: steps.append((done, total)))
    assert steps == [(done, 7) for done in range(7)]


@requires_model
def test_a_hub_model_is_pinned_to_its_commit():
    assert len(parse_method("Embedding").pinned().parameters["revision"]) == 40


@requires_model
def test_a_directory_gives_the_same_lists_until_its_files_change(model_directory):
    posts, method = (
        build_text_corpus(ann={"bees": 1}),
        parse_method(f"Embedding:model={model_directory}#quantized").pinned(),
    )
    assert recommend_ids(posts, method, "ann") == recommend_ids(posts, "Embedding", "ann")
    with (model_directory / "tokenizer.json").open("a") as file:
        file.write("\n")
    embedding._locate_model.cache_clear()
    with pytest.raises(InputError, match="no longer revision"):
        recommend_ids(posts, method, "ann")


@requires_model
def test_pooling_follows_the_models_own_file(model_directory):
    def encode_text(pooling):
        (model_directory / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
        return next(
            SentenceEncoder(model_directory, 256, "quantized").encode_texts(
                ["How bees find flowers"]
            )
        )

    (model_directory / "1_Pooling").mkdir()
    first = encode_text({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False})
    assert np.array_equal(first, encode_text({"pooling_mode": "cls"}))
    assert first @ encode_text({"pooling_mode": "mean"}) < 0.9
    with pytest.raises(ValueError, match="mean or CLS"):
        encode_text({"pooling_mode": "max"})


@requires_model
@pytest.mark.parametrize(
    ("name", "message"),
    [("", r"needs the files onnx/model\.onnx"), ("no/such", "is not a local directory")],
)
def test_a_missing_model_says_what_to_do(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        recommend_ids(build_text_corpus(), f"Embedding:model={tmp_path / name}", "everyone")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(embedding, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*\[embeddings\]"):
        recommend_ids(build_text_corpus(), "Embedding", "everyone")


@pytest.mark.parametrize("spec", ["Embedding", "Embedding:model=lab/model", "Text"])
def test_the_default_and_the_operators_models_are_allowed(spec):
    assert validate_model(parse_method(spec), ["lab/model"]) is None


@pytest.mark.parametrize("override", ["model=/etc", "model=lab/other", "revision=refs/pr/1"])
def test_other_models_are_refused(override):
    with pytest.raises(InputError, match="CITESTUDY_MODELS"):
        validate_model(parse_method(f"Embedding:{override}"), ["lab/model"])


@requires_model
def test_more_tokens_than_the_model_takes_are_refused_when_it_loads():
    with pytest.raises(InputError, match="fails on 1024 tokens, so lower max_tokens"):
        recommend_ids(build_text_corpus(), "Embedding:max_tokens=1024", "everyone")


def write_model(directory, outputs, inputs=("input_ids",)):
    """Write a synthetic model with one-hot token vectors and max pooling."""
    from onnx import TensorProto, helper, numpy_helper, save
    from tokenizers import Tokenizer

    model = {"type": "WordLevel", "vocab": {"a": 0, "b": 1, "c": 2}, "unk_token": "c"}
    config = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}}
    Tokenizer.from_str(json.dumps(config)).save(str(directory / "tokenizer.json"))
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])] + [
        helper.make_node("ReduceMax", ["tokens"], [name], axes=[1], keepdims=0)
        for name in outputs
        if name != "tokens"
    ]
    graph = helper.make_graph(
        nodes,
        "synthetic",
        [helper.make_tensor_value_info(name, TensorProto.INT64, [1, None]) for name in inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.eye(3, dtype=np.float32), "table")],
    )
    opsets = [helper.make_opsetid("", 13)]
    save(helper.make_model(graph, ir_version=8, opset_imports=opsets), directory / "model.onnx")


@requires_model
@pytest.mark.parametrize(
    ("outputs", "direction"),
    [
        (["tokens"], [2, 1, 0]),
        (["tokens", "pooler_output"], [2, 1, 0]),
        (["pooled"], [1, 1, 0]),
        (["tokens", "sentence_embedding"], [1, 1, 0]),
    ],
)
def test_a_pooled_output_is_read_as_it_is(tmp_path, outputs, direction):
    write_model(tmp_path, outputs)
    (vector,) = SentenceEncoder(tmp_path, 16).encode_texts(["a a b"])
    assert vector == pytest.approx(direction / np.linalg.norm(direction))


@requires_model
def test_an_unsupported_input_is_named(tmp_path):
    write_model(tmp_path, ["tokens"], inputs=["input_ids", "task_id"])
    with pytest.raises(InputError, match="unsupported input task_id"):
        recommend_ids(build_text_corpus(), f"Embedding:model={tmp_path}", "everyone")

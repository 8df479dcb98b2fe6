import numpy as np
import pytest
import torch

import raywe
from raywe.config.embed import EmbedSettings
from raywe.embedding.checkpoint import State
from raywe.embedding.export import to_vectors
from raywe.embedding.simulation import simulate
from raywe.embedding.word2vec import Plan

pytest.importorskip("triton")
needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")


@pytest.mark.triton
@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_the_engine_follows_the_cpu_engine(topic_corpus, model):
    from raywe.embedding.gpu_engine import GpuEngine

    plan = Plan.make(topic_corpus, EmbedSettings(model=model, dim=20, sample=1e-2, epochs=1))
    blocks = list(plan.schedule.blocks(topic_corpus, plan.model, 0, 0, 1))[:14]
    results = []
    for engine in (
        plan.engine(),
        GpuEngine(plan.model, "cuda" if torch.cuda.is_available() else "cpu"),
    ):
        rows = plan.model.busiest_first
        engine.load(rows, plan.model.initial_table(1)[rows])
        loss, examples = np.sum([engine.train(block) for block in blocks], axis=0)
        results.append((loss / examples, examples, engine.values().shape))
    (cpu_loss, cpu_examples, cpu_shape), (loss, examples, shape) = results
    assert loss < 0.95 * plan.model.initial_loss
    assert loss == pytest.approx(cpu_loss, rel=0.1)
    assert examples == pytest.approx(cpu_examples, rel=0.05)
    assert shape == cpu_shape


@needs_card
@pytest.mark.gpu
@pytest.mark.parametrize("model", ["skipgram", "cbow"])
def test_auto_trains_on_the_card(topic_text, purity, model):
    vectors = raywe.embed(topic_text, model=model, dim=32, sample=1e-2)
    assert vectors.summary["device"] == "cuda"
    assert purity(vectors) > 0.95


@needs_card
@pytest.mark.gpu
def test_a_model_without_a_kernel_says_that_it_uses_the_cpu(topic_text, caplog):
    assert raywe.embed(topic_text, loss="hs", dim=8, epochs=1).summary["device"] == "cpu"
    assert "training on the CPU" in caplog.text


@needs_card
@pytest.mark.gpu
def test_gpu_workers_share_parameter_servers(topic_corpus, purity):
    settings = EmbedSettings(dim=32, sample=1e-2, workers=3)
    plan = Plan.make(topic_corpus, settings, "cuda")
    state, _ = simulate(plan, State.fresh(plan.model.initial_table(1)))
    assert purity(to_vectors(state.table, plan.model, topic_corpus, settings, {})) > 0.95


@needs_card
@pytest.mark.gpu
@pytest.mark.ray
def test_ray_train_workers_share_a_card(topic_text, purity):
    vectors = raywe.embed(topic_text, dim=32, sample=1e-2, workers=2)
    assert vectors.summary["device"] == "cuda"
    assert purity(vectors) > 0.95

"""JoeyNMT and CTranslate2, for benchmarks/seq2seq.py. This runs in the peer's own environment.

`python seq2seq_peers.py PART FOLDER [PRECISION]` reads FOLDER's text (already in pieces),
weights and setup.json, and prints one JSON object.
"""

import json
import logging
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

BEAM, BATCH, RUNS = 5, 64, 3
CTRANSLATE2_BATCH = 32
"""It searches faster with this many than with 64 or 128."""


def position_codes(dim):
    angles = np.arange(1024)[:, None] * 10_000 ** (-np.arange(0, dim, 2) / dim)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)


def joey_config(folder, setup):
    side = {"level": "word", "voc_file": str(folder / "vocab.txt"), "lowercase": False}
    stack = {
        "type": "transformer",
        "num_layers": setup["layers"],
        "num_heads": setup["heads"],
        "hidden_size": setup["dim"],
        "ff_size": setup["feed_forward"],
        "embeddings": {"embedding_dim": setup["dim"], "scale": True},
        "dropout": setup["dropout"],
        "layer_norm": "pre",
    }
    (folder / "joey").mkdir(exist_ok=True)
    return {
        "name": "peer",
        "model_dir": str(folder / "joey"),
        "use_cuda": False,
        "data": {
            "train": str(folder / "train"),
            "dev": str(folder / "val"),
            "src": side | {"lang": "en"},
            "trg": side | {"lang": "de"},
        },
        "model": {
            "tied_embeddings": True,
            "tied_softmax": True,
            "encoder": stack,
            "decoder": stack,
        },
        "training": {
            "adam_betas": [0.9, 0.98],
            "scheduling": "warmupinversesquareroot",
            "learning_rate": 2e-3,
            "learning_rate_min": 1e-8,
            "learning_rate_warmup": max(1, setup["updates"] // 10),
            "normalization": "tokens",
            "clip_grad_norm": 1,
            "batch_type": "token",
            "batch_size": 1024,
            "epochs": 1000,
            "print_valid_sents": [],
            **dict.fromkeys(("updates", "logging_freq", "validation_freq"), setup["updates"]),
        },
        # Only the loss is read, so its validation need not write whole translations.
        "testing": {"max_output_length": 2, "eval_metrics": ["bleu"]},
    }


def joeynmt_training(folder, setup):
    import torch
    from joeynmt.training import train

    torch.set_num_threads(setup["threads"])
    records, handler = [], logging.Handler()
    handler.emit = records.append
    for name in ("joeynmt.training", "joeynmt.prediction"):
        logging.getLogger(name).addHandler(handler)
    train(0, None, joey_config(folder, setup), skip_test=True)

    def first(pattern):
        return next((r.created, m) for r in records if (m := re.search(pattern, r.getMessage())))

    end, speed = first(r"Tokens per Sec: +(\d+)")
    return {
        "seconds": end - first("EPOCH 1")[0],
        "tokens_per_second": float(speed[1]),
        "valid_loss": float(np.log(float(first(r"Evaluation result.*ppl: +([\d.]+)")[1][1]))),
    }


def joey_weights(weights, layers):
    """Our Transformer's weights under JoeyNMT's names."""
    named = {}

    def attention(to, parts, out):
        for letter, part in zip("qkv", parts, strict=True):
            named[f"{to}.{letter}_layer.weight"] = part
        named[f"{to}.output_layer.weight"] = weights[f"{out}.out.weight"]

    def norm(to, ours):
        named.update({f"{to}.{part}": weights[f"{ours}.{part}"] for part in ("weight", "bias")})

    for stack, own, own_norm in (
        ("encoder", "src_src", "layer"),
        ("decoder", "trg_trg", "x_layer"),
    ):
        norm(f"{stack}.layer_norm", f"{stack}_norm")
        for number in range(layers):
            to, ours = f"{stack}.layers.{number}", f"{stack}.{number}"
            parts = np.split(weights[f"{ours}.own.project.weight"], 3)
            attention(f"{to}.{own}_att", parts, f"{ours}.own")
            norm(f"{to}.{own_norm}_norm", f"{ours}.own.norm")
            norm(f"{to}.feed_forward.layer_norm", f"{ours}.feed_forward.norm")
            for place, name in ((0, "widen"), (3, "narrow")):
                matrix = weights[f"{ours}.feed_forward.{name}.weight"]
                named[f"{to}.feed_forward.pwff_layer.{place}.weight"] = matrix
            if stack == "decoder":
                parts = np.split(weights[f"{ours}.source.keys_values.weight"], 2)
                query = weights[f"{ours}.source.query.weight"]
                attention(f"{to}.src_trg_att", [query, *parts], f"{ours}.source")
                norm(f"{to}.dec_layer_norm", f"{ours}.source.norm")
    return named | {"src_embed.lut.weight": weights["source_embedding.weight"]}


def joeynmt_decoding(folder, setup):
    import torch
    from joeynmt.batch import Batch
    from joeynmt.config import parse_global_args
    from joeynmt.model import build_model
    from joeynmt.search import search
    from joeynmt.vocabulary import Vocabulary

    torch.set_num_threads(setup["threads"])
    args = parse_global_args(joey_config(folder, setup), rank=0, mode="train")
    vocab = Vocabulary(setup["tokens"][4:], args.data["special_symbols"])
    model = build_model(args.model, src_vocab=vocab, trg_vocab=vocab).eval()
    named = joey_weights(np.load(folder / "weights.npz"), setup["layers"])
    for name, parameter in model.named_parameters():
        parameter.data[:] = torch.from_numpy(named[name]) if name in named else 0
    for stack in (model.encoder, model.decoder):
        stack.pe.pe[0, :1024] = torch.from_numpy(position_codes(setup["dim"]))

    def translate(sentences):  # JoeyNMT pads with 1, and ends with 3.
        for start in range(0, len(sentences), BATCH):
            ids = [[*map(vocab.lookup, pieces), 3] for pieces in sentences[start : start + BATCH]]
            source = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, ids)), True, 1)
            lengths, rows = (source != 1).sum(1), torch.arange(len(ids))
            batch = Batch(source, lengths, None, None, None, rows, torch.device("cpu"), 1, 3, False)
            limit = 3 * source.shape[1] + 10
            with torch.no_grad():
                found = search(
                    model, batch, limit, BEAM, 1, autocast={"device_type": "cpu", "enabled": False}
                )
            for row in found[0].tolist():
                yield [setup["tokens"][n] for n in row[: [*row, 3].index(3)]]

    return timed(translate, folder, 1)


def ctranslate2_store(folder, setup, precision):
    """Our weights as CTranslate2's model, in the folder named like `precision`."""
    import ctranslate2

    weights = np.load(folder / "weights.npz")
    spec = ctranslate2.specs.TransformerSpec.from_config(setup["layers"], setup["heads"])

    def norm(to, ours):
        to.gamma, to.beta = weights[f"{ours}.weight"], weights[f"{ours}.bias"]

    def block(to, linears, ours, names):
        norm(to.layer_norm, f"{ours}.norm")
        for linear, name in zip(linears, names, strict=True):
            linear.weight = weights[f"{ours}.{name}.weight"]

    for name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = position_codes(setup["dim"])
        norm(stack.layer_norm, f"{name}_norm")
        for number, layer in enumerate(stack.layer):
            ours, own, ffn = f"{name}.{number}", layer.self_attention, layer.ffn
            block(own, own.linear, f"{ours}.own", ("project", "out"))
            block(ffn, (ffn.linear_0, ffn.linear_1), f"{ours}.feed_forward", ("widen", "narrow"))
            if name == "decoder":
                names = "query", "keys_values", "out"
                block(layer.attention, layer.attention.linear, f"{ours}.source", names)
    for table in (spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection):
        table.weight = weights["source_embedding.weight"]
    spec.register_source_vocabulary(setup["tokens"])
    spec.register_target_vocabulary(setup["tokens"])
    spec.config.add_source_eos = True
    spec.validate()
    spec.optimize(quantization=precision)
    (folder / precision).mkdir(exist_ok=True)
    spec.save(str(folder / precision))


def ctranslate2_decoding(folder, setup, precision):
    import ctranslate2

    ctranslate2_store(folder, setup, precision)

    def run(**threads):
        model = ctranslate2.Translator(str(folder / precision), compute_type=precision, **threads)

        def translate(sentences):
            results = model.translate_batch(
                sentences, beam_size=BEAM, max_batch_size=CTRANSLATE2_BATCH
            )
            return [result.hypotheses[0] for result in results]

        return timed(translate, folder, RUNS) | threads

    # The threads either share each operation, or take a batch each. The faster way counts.
    ways = run(intra_threads=setup["threads"]), run(inter_threads=setup["threads"], intra_threads=1)
    return max(ways, key=lambda result: result["sentences_per_second"])


def timed(translate, folder, runs):
    sentences = [line.split(" ") for line in (folder / "test.en").read_text("utf-8").splitlines()]
    speed, pieces = median_speed(translate, sentences, runs)
    return {"sentences_per_second": speed, "pieces": pieces}


def median_speed(translate, sentences, runs):
    """Sentences a second, once warm, and their translations."""
    list(translate(sentences[:8]))
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        found = list(translate(sentences))
        seconds.append(time.perf_counter() - start)
    return len(found) / statistics.median(seconds), found


if __name__ == "__main__":
    parts = {f.__name__: f for f in (joeynmt_training, joeynmt_decoding, ctranslate2_decoding)}
    _, part, home, *more = sys.argv
    setup = json.loads(Path(home, "setup.json").read_text())
    print(json.dumps(parts[part](Path(home), setup, *more)))

"""Data on which a k-NN graph misleads. Each returns (points, labels), -1 being noise."""

from pathlib import Path

import numpy as np

from disco_dist.workloads import islands

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of sentence-transformers/all-MiniLM-L6-v2


def close_clusters(n, d=128, seed=0):
    """Full-rank Gaussians whose sizes halve, with centres about as far apart as their own points, in noise."""
    rng = np.random.default_rng(seed)
    shares = 0.5 ** np.arange(10)
    labels = rng.choice(10, n, p=shares / shares.sum())
    points = rng.normal(size=(10, d))[labels] + rng.normal(size=(n, d)) * rng.uniform(0.7, 1.1, 10)[labels, None]
    noise = rng.random(n) < 0.03
    points[noise], labels[noise] = rng.normal(size=(noise.sum(), d)) * 1.8, -1
    return points.astype(np.float32), labels


def tiny_islands(n, d=64):
    """50 points per island: 2,000 of them at 100,000 points."""
    return islands(n, d, clusters=n // 50, noise=0.01)


def duplicated(n, d=64, seed=0):
    """30% of the rows are copies, from pairs to one row repeated thousands of times."""
    rng = np.random.default_rng(seed)
    points, labels = islands(n, d)
    copies = rng.choice(n, int(0.3 * n), replace=False)
    originals = np.setdiff1d(np.arange(n), copies)
    chosen = originals[(rng.zipf(1.2, len(copies)) - 1) % len(originals)]
    points[copies], labels[copies] = points[chosen], labels[chosen]
    return points, labels


def far_apart(n, d=64):
    """Skewed: two thirds of the clusters are shrunk 100 times or moved by 1e7, and all is moved by 1e9."""
    points, labels = islands(n, d)
    points = points.astype(np.float64)
    points[labels % 3 == 0] /= 100
    points[labels % 3 == 1] += 1e7
    return points + 1e9, labels


def sentences(n, seed=0):
    """Embeddings of Princeton WordNet's noun definitions, labelled with its own categories.

    Needs `apt-get install wordnet-base`, and downloads the model.
    """
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer

    lines = [line for line in Path("/usr/share/wordnet/data.noun").read_text().splitlines() if line[0].isdigit()]
    lines = sorted(
        np.random.default_rng(seed).choice(lines, n, replace=False), key=lambda line: len(line.split("|")[1])
    )
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = Padding()  # to the longest of each batch
    compiled = tokenizer.compile()
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = []
    for start in range(0, n, 128):
        encoded = compiled.encode_batch([line.split("|")[1].strip() for line in lines[start : start + 128]])
        ids, mask = np.array([one.ids for one in encoded]), np.array([one.attention_mask for one in encoded])
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        vectors.append((tokens * mask[..., None]).sum(axis=1))
    points = np.concatenate(vectors)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points.astype(np.float32), np.array([int(line.split()[1]) for line in lines])


def rotated(flat: np.ndarray, d: int, seed: int = 0) -> np.ndarray:
    """The same distances in d dimensions, so that `flat` gives the exact score cheaply."""
    return flat @ np.linalg.qr(np.random.default_rng(seed).normal(size=(d, flat.shape[1])))[0].T


def bridge(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Two balls in 3-D, and an arch of 300 points between them with one gap, which is the tree's top edge."""
    rng = np.random.default_rng(seed)
    labels, points = np.arange(n) % 2, rng.normal(size=(n, 3))
    points /= np.maximum(1, np.linalg.norm(points, axis=1) / 2)[:, None]
    points[:, 0] += 10 * labels - 5
    half = np.linspace(0, np.pi / 2 - 0.17, 150)
    angles = np.r_[half, np.pi - half]
    points[:300] = np.c_[5 * np.cos(angles), 9 * np.sin(angles), np.zeros(300)]
    labels[:300] = points[:300, 0] > 0
    return points, labels


def tracks(n: int, clusters: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Random walks in 6-D, a cluster each. Two walks come close in many places, and only the closest counts."""
    rng, steps = np.random.default_rng(seed), n // clusters
    walks = [
        rng.normal(size=6) * 0.6 * steps**0.5 + rng.normal(size=(steps, 6)).cumsum(axis=0) for _ in range(clusters)
    ]
    return np.vstack(walks), np.arange(steps * clusters) // steps


def heavy_tails(n, d=6, seed=0):
    """Student-t clusters with two degrees of freedom, whose outliers reach into each other."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 12, n)
    return 25 * rng.normal(size=(12, d))[labels] + rng.standard_t(2, (n, d)), labels


def spikes(n, d=32, seed=0):
    """Full-rank Gaussians far apart. Each has a thin trail towards the next, and one pair of points sets each gap."""
    rng = np.random.default_rng(seed)
    centres, labels = 12 * rng.normal(size=(6, d)), np.arange(n) % 6
    points = centres[labels] + rng.normal(size=(n, d))
    along = np.linspace(0, rng.uniform(0.5, 0.8, 6), 40).reshape(-1, 1)
    points[:240] += along * (centres[(labels[:240] + 1) % 6] - centres[labels[:240]])
    return points, labels

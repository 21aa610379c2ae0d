"""Real points in many dimensions."""

import gzip
import importlib.util
import re
from pathlib import Path

import numpy as np


def fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    """70,000 x 784 uint8 pixels, training set first. Needs `apt-get install dataset-fashion-mnist`."""

    def read(kind: str, header: int) -> np.ndarray:
        folder = Path("/usr/share/datasets/fashion-mnist")
        files = [folder / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files])

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).astype(np.int64)


def patches(n: int = 1_000_000) -> np.ndarray:
    """Real 14 x 14 patches of Fashion-MNIST, shuffled, float32. At most 1,120,000; some are blank, so identical."""
    images = fashion_mnist()[0].reshape(-1, 28, 28)
    windows = np.lib.stride_tricks.sliding_window_view(images, (14, 14), axis=(1, 2))[:, 1::4, 1::4].reshape(-1, 196)
    return windows[np.random.default_rng(0).permutation(len(windows))[:n]].astype(np.float32)


def glosses(n: int = 117_659) -> tuple[object, np.ndarray]:
    """TF-IDF of WordNet's glosses, shuffled, and their lexicographers' files. Needs `apt-get install wordnet-base`."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    files = [Path(f"/usr/share/wordnet/data.{part}") for part in ("noun", "verb", "adj", "adv")]
    entries = [entry for file in files for entry in file.read_text().splitlines() if not entry.startswith(" ")]
    entries = [entries[row] for row in np.random.default_rng(0).permutation(len(entries))[:n]]
    words = TfidfVectorizer().fit_transform(entry.partition("|")[2] for entry in entries)
    return words, np.array([int(entry.split()[1]) for entry in entries])


def passages(n: int = 1_000_000, words: int = 8, seed: int = 0) -> np.ndarray:
    """Real text embeddings: overlapping passages of two dictionaries, as 256-D float32 unit vectors. At most a million.

    Needs `apt-get install dict-gcide wordnet-base`, `pip install safetensors 'tokenizers>=1'`, and for the token
    vectors `pip install --no-deps wordllama==0.4.0.post1`. Score them with the cosine metric.
    """
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    model = Path(importlib.util.find_spec("wordllama").origin).parent
    (table,) = load_file(model / "weights/l2_supercat_256.safetensors").values()
    table = table.astype(np.float32)
    tokenizer = Tokenizer.from_file(str(model / "tokenizers/l2_supercat_tokenizer_config.json")).compile()
    text = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes()).decode("latin-1")
    text = re.sub(r"\[[^\]]*\]|\\[^\\]*\\", " ", text)  # etymologies, sources and pronunciations
    for part in ("noun", "verb", "adj", "adv"):
        entries = Path(f"/usr/share/wordnet/data.{part}").read_text().splitlines()
        text += " ".join(entry.partition("|")[2] for entry in entries)
    vocabulary, word_ids = np.unique(re.findall(r"[a-z]{2,}", text.lower()), return_inverse=True)
    encoded = tokenizer.encode_batch(vocabulary.tolist(), add_special_tokens=False)
    vectors = np.array([table[word.ids].sum(axis=0) for word in encoded])
    starts = 4 * np.random.default_rng(seed).permutation(1_000_000)[:n]
    points = np.zeros((n, 256), np.float32)
    for offset in range(words):
        points += vectors[word_ids[starts + offset]]
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def tenths(points: np.ndarray) -> np.ndarray:
    """Labels by the first column. The lowest tenth is noise."""
    return np.argsort(np.argsort(points[:, 0])) * 10 // len(points) - 1

"""Draws the chart of docs/performance.md from the `curve` case of gpu.py.

python benchmarks/chart.py gpu.json docs/images/perplexity.png
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

# From the sampler study: another run, on the same kind of GPU.
CULDA = {"seconds": [18.8], "perplexity": [3078]}


def main(results: str, picture: str) -> None:
    ours = next(each for each in json.loads(Path(results).read_text())["results"] if each["case"] == "curve")
    figure, axes = plt.subplots(figsize=(7.2, 3.8), layout="constrained")
    axes.axhline(CULDA["perplexity"][-1], color="0.8", linewidth=1)
    axes.plot("seconds", "perplexity", "o-", data=ours, color="#1f5fbf", label="gibbsflow, 10 to 200 sweeps")
    axes.plot(
        "seconds", "perplexity", "s", data=CULDA, color="0.4", label="CuLDA_CGS, 200 sweeps (another run)"
    )
    axes.set(xscale="log", xlabel="Seconds of training on one H100", ylabel="Held-out perplexity")
    axes.set_xticks([0.2, 0.5, 1, 2, 5, 10, 20], ["0.2", "0.5", "1", "2", "5", "10", "20"])
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(picture, dpi=130)


if __name__ == "__main__":
    main(*sys.argv[1:])

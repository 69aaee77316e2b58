"""One settled sweep of wiki(5) at 1,024 topics, with no Dask, for NVIDIA's profiler.

    ncu --profile-from-start off --section SpeedOfLight --section InstructionStats \
        --section Occupancy --section MemoryWorkloadAnalysis python benchmarks/kernel.py
"""

import cupyx.profiler
import numpy as np

from common import Chain


def main() -> None:
    chain = Chain("gpu", copies=5)
    for number in range(200):
        chain.step(number)
    print(np.array([len(chunk.words) for chunk in chain.waves[0]]), "tokens in the profiled chunks")
    with cupyx.profiler.profile():
        chain.step(200)
        chain.device.wait()


if __name__ == "__main__":
    main()

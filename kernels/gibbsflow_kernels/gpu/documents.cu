// Work on whole documents: moving them, starting them off, counting their topics and scoring them.
#include "common.cuh"
#include "alpha.cuh"

// Copies runs of `units`-wide values (2 bytes a unit) from `sources` to `targets`. A warp takes a run.
extern "C" __global__ void copy_runs(
    i64 runs, const i64* lengths, const u16* from, const i64* sources, u16* to, const i64* targets, int units) {
    for (i64 r = thread_id() / 32; r < runs; r += grid_threads() / 32) {
        const u16* source = from + sources[r] * units;
        u16* target = to + targets[r] * units;
        for (i64 i = lane_id(), n = lengths[r] * units; i < n; i += 32) target[i] = source[i];
    }
}

extern "C" __global__ void randomise(i64 documents, Chunk chunk, int K, u64 sweep_key) {
    for (i64 d = thread_id() / 32; d < documents; d += grid_threads() / 32) {
        const u64 key = document_key(sweep_key, chunk.numbers[d]);
        const i64 first = chunk.starts[d];
        for (u32 i = lane_id(); i < chunk.starts[d + 1] - first; i += 32)
            chunk.topics[first + i] = __umulhi(random_bits(key, i, 0) >> 32, K);
    }
}

// Counts each chosen document's topics in `out.lengths`, which starts at zero. Given room, it also writes them.
extern "C" __global__ void count_topics(i64 chosen, const i64* documents, Chunk chunk, int K, Counts out) {
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const u32* n_dk = count_tokens(chunk.topics, chunk.starts[documents[c]], chunk.starts[documents[c] + 1], K);
        for (int k = threadIdx.x; k < K; k += blockDim.x) {
            if (!n_dk[k]) continue;
            const int place = atomicAdd(out.lengths + c, 1);
            if (out.starts) out.topics[out.starts[c] + place] = k, out.counts[out.starts[c] + place] = n_dk[k];
        }
    }
}

// Adds each chosen document's n_dk above 0 to row k of `tallies`, and its length to row K.
extern "C" __global__ void tally_topics(
    i64 chosen, const i64* documents, Chunk chunk, int K, const i64* bounds, i64 width, u64* tallies) {
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const i64 first = chunk.starts[documents[c]], last = chunk.starts[documents[c] + 1];
        const u32* n_dk = count_tokens(chunk.topics, first, last, K);
        for (int k = threadIdx.x; k <= K; k += blockDim.x)
            if (const i64 count = k < K ? n_dk[k] : last - first)
                atomicAdd(tallies + k * width + first_reaching(bounds, count), 1ull);
    }
}

// Adds up ln sum_k theta_k phi_kw over up to `most` evenly spaced words of each chosen document, with
// theta from its tokens. `sums` gets the logarithms, in units of 2^-24, and the number of words.
extern "C" __global__ void score(
    i64 chosen, const i64* documents, Chunk chunk, int K, i64 most, Counts counts, Rows rows, u64* sums, Room room) {
    const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const i64 d = documents[c], first = chunk.starts[d], last = chunk.starts[d + 1];
        const u32* n_dk = count_tokens(chunk.topics, first, last, K);
        const float* alpha = rows.link.alpha;
        float alpha_sum = rows.alpha_sum;
        if (rows.link.kind != COMMON) {
            const OwnAlpha own = block_alpha(rows.link, chunk.features, d, K, room);
            alpha = own.alpha, alpha_sum = own.sum();
        }
        const auto share = [&](int k) { return ((double)n_dk[k] + (double)alpha[k]) * rows.scales[k].x; };
        double smoothed = 0;
        for (int k = lane_id(); k < K; k += 32) smoothed += share(k) * rows.beta;
        const double whole = (double)(last - first) + alpha_sum;

        const i64 step = (last - first) / most + 1;
        i64 logarithms = 0, words = 0;
        for (i64 i = first + warp * step; i < last; i += warps * step, words++) {
            const i64 row = counts.starts[chunk.words[i]], end = row + counts.lengths[chunk.words[i]];
            double p = smoothed;
            for (i64 cell = row + lane_id(); cell < end; cell += 32)
                p += share(counts.topics[cell]) * counts.counts[cell];
            logarithms += llrint(log(warp_sum(p) / whole) * (1 << 24));
        }
        if (lane_id() == 0) atomicAdd(sums, (u64)logarithms), atomicAdd(sums + 1, (u64)words);
    }
}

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

// Finds how many topics each chosen document has. Given room, it also writes them, commonest first.
extern "C" __global__ void count_topics(
    i64 chosen, Samples samples, int depth, i64 tokens, int K, Counts out, u16* unsorted) {
    __shared__ int length;
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const i64 d = samples.documents[c], row = samples.rows[c];
        u32* n_dk = count_samples(samples.topics, depth, tokens, samples.starts[d], samples.starts[d + 1], K);
        const i64 first = out.starts ? out.starts[row] : 0;
        if (threadIdx.x < 32) {  // one warp packs the non-zero counts to the front, in topic order
            u32 top = 0;
            for (int k = lane_id(); k < K; k += 32) top = max(top, n_dk[k]);
            const u32 least = max(min((depth + 1) / 2, (warp_max(top) + 19) / 20), 1);
            int packed = 0;
            for (int base = 0; base < K; base += 32) {
                const u32 count = base + lane_id() < K && n_dk[base + lane_id()] >= least ? n_dk[base + lane_id()] : 0;
                const u32 present = __ballot_sync(ALL, count != 0);
                const int at = packed + __popc(present & lanes_below());
                __syncwarp();  // all have read before any writes
                if (out.starts && count) n_dk[at] = count, unsorted[first + at] = base + lane_id();
                packed += __popc(present);
            }
            if (lane_id() == 0) out.lengths[row] = length = packed;
        }
        __syncthreads();
        for (int i = threadIdx.x; out.starts && i < length; i += blockDim.x) {
            int rank = 0;
            for (int j = 0; j < length; j++) rank += n_dk[j] + (j < i) > n_dk[i];
            out.topics[first + rank] = unsorted[first + i];
            out.counts[first + rank] = n_dk[i];
        }
    }
}

// Adds each chosen document's n_dk above 0 to row k of `tallies`, and its length to row K.
extern "C" __global__ void tally_topics(
    i64 chosen, const i64* documents, Chunk chunk, int K, const i64* bounds, i64 width, u64* tallies) {
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const i64 first = chunk.starts[documents[c]], last = chunk.starts[documents[c] + 1];
        const u32* n_dk = count_samples(chunk.topics, 1, 0, first, last, K);
        for (int k = threadIdx.x; k <= K; k += blockDim.x)
            if (const i64 count = k < K ? n_dk[k] : last - first)
                atomicAdd(tallies + k * width + first_reaching(bounds, count), 1ull);
    }
}

// Adds up ln sum_k theta_k phi_kw over up to `most` evenly spaced words of each chosen document, with
// theta from the samples. `sums` gets the logarithms, in units of 2^-24, and the number of words.
extern "C" __global__ void score(
    i64 chosen, const i64* documents, const i64* starts, const u16* samples, int depth, i64 tokens, int K,
    Chunk scored, i64 most, Counts counts, Rows rows, u64* sums, Room room) {
    const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const i64 d = documents[c];
        const u32* n_dk = count_samples(samples, depth, tokens, starts[d], starts[d + 1], K);
        const float* alpha = rows.link.alpha;
        float alpha_sum = rows.alpha_sum;
        if (rows.link.kind != COMMON) {
            const OwnAlpha own = block_alpha(rows.link, scored.features, d, K, room);
            alpha = own.alpha, alpha_sum = own.sum();
        }
        const auto share = [&](int k) { return ((double)n_dk[k] + (double)alpha[k] * depth) * rows.scales[k].x; };
        double smoothed = 0;
        for (int k = lane_id(); k < K; k += 32) smoothed += share(k) * rows.beta;
        const double whole = ((double)(starts[d + 1] - starts[d]) + alpha_sum) * depth;

        const i64 first = scored.starts[d], last = scored.starts[d + 1], step = (last - first) / most + 1;
        i64 logarithms = 0, words = 0;
        for (i64 i = first + warp * step; i < last; i += warps * step, words++) {
            const i64 row = counts.starts[scored.words[i]], end = row + counts.lengths[scored.words[i]];
            double p = smoothed;
            for (i64 cell = row + lane_id(); cell < end; cell += 32)
                p += share(counts.topics[cell]) * counts.counts[cell];
            logarithms += llrint(log(warp_sum(p) / whole) * (1 << 24));
        }
        if (lane_id() == 0) atomicAdd(sums, (u64)logarithms), atomicAdd(sums + 1, (u64)words);
    }
}

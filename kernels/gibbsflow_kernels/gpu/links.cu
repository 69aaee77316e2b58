// Work on documents that have an alpha of their own: listing it, starting from it, and regressing it.
// A block takes one document at a time.
#include "common.cuh"
#include "alpha.cuh"

extern "C" __global__ void alphas(i64 documents, const float* features, Link link, int K, float* out, Room room) {
    for (i64 d = blockIdx.x; d < documents; d += gridDim.x) {
        const OwnAlpha own = block_alpha(link, features, d, K, room);
        for (int k = threadIdx.x; k < K; k += blockDim.x) out[d * K + k] = own.alpha[k];
    }
}

extern "C" __global__ void draw_from_alpha(i64 documents, Chunk chunk, Link link, int K, u64 sweep_key, Room room) {
    for (i64 d = blockIdx.x; d < documents; d += gridDim.x) {
        const OwnAlpha own = block_alpha(link, chunk.features, d, K, room);
        const u64 key = document_key(sweep_key, chunk.numbers[d]);
        const i64 first = chunk.starts[d];
        for (u32 i = threadIdx.x; i < chunk.starts[d + 1] - first; i += blockDim.x)
            chunk.topics[first + i] = own.pick(random_bits(key, i, 0) >> 32);
    }
}

// digamma(prior + count) - digamma(prior): the sum of 1 / (prior + i), with late terms taken in runs.
__device__ __forceinline__ float rise(float prior, i64 count) {
    float total = 0.0f;
    for (i64 i = 0, run; i < count; i += run) {
        run = min((i >> 4) + 1, count - i);
        total += (float)run / (prior + (float)(2 * i + run - 1) * 0.5f);
    }
    return total;
}

// cpu/links.py explains the terms.
extern "C" __global__ void regression_sums(
    i64 chosen, const i64* documents, Chunk chunk, Link link, int K, u64* sums, Room room) {
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const i64 d = documents[c], first = chunk.starts[d], last = chunk.starts[d + 1];
        const u32* n_dk = count_tokens(chunk.topics, first, last, K);
        const OwnAlpha own = block_alpha(link, chunk.features, d, K, room);
        const float* x = chunk.features + d * room.features;
        const float whole = rise(own.sum(), last - first);
        for (int k = threadIdx.x; k < K; k += blockDim.x) {
            const auto add = [&](int row, int column, float term) {
                if (term) atomicAdd(sums + (row * (room.features + 1) + column) * K + k, (u64)llrintf(term));
            };
            const float found = own.alpha[k] * rise(own.alpha[k], n_dk[k]), expected = own.alpha[k] * whole;
            const float gradient = (found - expected) * SUM_UNITS, curvature = (found + expected) * (SUM_UNITS / 2);
            for (int f = 0; f < room.features; f++) {
                add(f, room.features, x[f] * gradient);
                for (int g = 0; x[f] && g <= f; g++) add(f, g, x[f] * x[g] * curvature);
            }
        }
    }
}

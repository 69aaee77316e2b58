// What merging two topics would add to the log-likelihood, and giving topics new numbers.
// The arithmetic is that of cpu/merges.py, operation for operation.
#include "common.cuh"

constexpr int MULTIPLIED = 8;
constexpr double GAIN_UNITS = 1 << 12;
constexpr i64 NO_PAIR = -(1ll << 62);

extern "C" __global__ void renumber(i64 length, u16* topics, const u16* numbers) {
    for (i64 i = thread_id(); i < length; i += grid_threads()) topics[i] = numbers[topics[i]];
}

__device__ __forceinline__ double series_log(double x) {
    int exponent;
    double mantissa = frexp(x, &exponent);
    if (mantissa < 0.7071067811865476) mantissa *= 2, exponent--;
    const double t = (mantissa - 1) / (mantissa + 1), s = t * t;
    const double series =
        1 + s * (1.0 / 3 + s * (1.0 / 5 + s * (1.0 / 7 + s * (1.0 / 9 + s * (1.0 / 11 + s * (1.0 / 13))))));
    return exponent * 0.6931471805599453 + 2 * t * series;
}

__device__ __forceinline__ double stirling(double z) { return (z - 0.5) * series_log(z) + 1 / (12 * z); }

// ln [Gamma(x + y + prior) Gamma(prior) / (Gamma(x + prior) Gamma(y + prior))]
__device__ double pooled(i64 x, i64 y, double prior) {
    const i64 few = min(x, y);
    const double many = max(x, y) + prior;
    double above = 1, below = 1;
    for (int j = 0; j < few && j < MULTIPLIED; j++) above *= many + j, below *= prior + j;
    double gain = series_log(above / below);
    if (few > MULTIPLIED) {
        gain += stirling(many + few) - stirling(many + MULTIPLIED);
        gain -= stirling(prior + few) - stirling(prior + MULTIPLIED);
    }
    return gain;
}

__device__ __forceinline__ bool is_smaller(const i64* totals, int a, int b) {
    return totals[a] < totals[b] || (totals[a] == totals[b] && a < b);
}

// The block adds `gain_of(i, j)` for every two places in a list of different topics.
template <typename Gain>
__device__ __forceinline__ void add_pairs(
    const u16* topics, int length, const i64* totals, int K, u64* gains, Gain gain_of) {
    for (int i = threadIdx.x / 32; i < length; i += blockDim.x / 32)
        for (int j = lane_id(); j < i; j += 32) {
            const int a = topics[i], b = topics[j];
            const i64 pair = is_smaller(totals, a, b) ? (i64)a * K + b : (i64)b * K + a;
            atomicAdd(gains + pair, (u64)(i64)gain_of(i, j));
        }
}

// The first term of every gain, from the topics' sizes. `pairs` is K squared.
extern "C" __global__ void size_gains(i64 pairs, const i64* totals, int K, double v_beta, i64* gains) {
    for (i64 pair = thread_id(); pair < pairs; pair += grid_threads()) {
        const int a = pair / K, b = pair % K;
        gains[pair] = is_smaller(totals, a, b) ? -(i64)(GAIN_UNITS * pooled(totals[a], totals[b], v_beta)) : NO_PAIR;
    }
}

// A block takes one word at a time.
extern "C" __global__ void word_gains(i64 words, Counts cells, const i64* totals, int K, double beta, u64* gains) {
    for (i64 w = blockIdx.x; w < words; w += gridDim.x) {
        const int* n_wk = cells.counts + cells.starts[w];
        add_pairs(cells.topics + cells.starts[w], cells.lengths[w], totals, K, gains, [&](int i, int j) {
            return GAIN_UNITS * pooled(n_wk[i], n_wk[j], beta);
        });
    }
}

// A block takes one document at a time. Shared memory holds its K counts, and then a list of its topics.
extern "C" __global__ void document_gains(
    i64 chosen, const i64* documents, Chunk chunk, const i64* totals, int K, const double* alpha, double units,
    u64* gains) {
    __shared__ int found;
    u16* present = (u16*)((u32*)shared_memory + K);
    for (i64 c = blockIdx.x; c < chosen; c += gridDim.x) {
        const i64 d = documents[c];
        const u32* n_dk = count_tokens(chunk.topics, chunk.starts[d], chunk.starts[d + 1], K);
        if (threadIdx.x == 0) found = 0;  // counting has a barrier, so the last list is finished with
        __syncthreads();
        for (int k = threadIdx.x; k < K; k += blockDim.x)
            if (n_dk[k]) present[atomicAdd(&found, 1)] = k;
        __syncthreads();  // listed, then read
        add_pairs(present, found, totals, K, gains, [&](int i, int j) {
            const int a = present[i], b = present[j];
            return units * pooled(n_dk[a], n_dk[b], alpha[a] + alpha[b]);
        });
    }
}

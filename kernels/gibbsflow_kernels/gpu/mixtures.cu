// Documents' mixtures under fixed counts. cpu/mixtures.py defines the arithmetic, and docs/sampler.md derives it.
// A block takes one document at a time. Each lane holds a token. A group of neighbouring lanes weighs the cells of
// its tokens, one token after another.
#include "common.cuh"
#include "alpha.cuh"

constexpr float WEIGHT_UNITS = 4294967296.0f, TOKEN_UNITS = 1048576.0f;
constexpr float IF_EMPTY = 1.0f / 1125899906842624.0f;  // 2^-50
constexpr float LEAST_ALPHA = 1e-20f;
constexpr int RUN = 2048;

struct Topics {
    Counts counts;
    const i64* totals;
    Rows rows;
    i64 by_size;
};

struct Mixtures {
    Counts counts;  // which are floats here
    i64* log_likelihoods;
};

// Global memory to work in.
struct Scratch {
    float* likelihoods;  // of each of the chunk's tokens
    float2* n_dk;        // K for each block. x: as this pass has found them, y: as it assumes them
    float2* shares;      // K for each block, or null if they are in shared memory
};

struct Pass {
    float2* shares;  // x: s_k, y: 1 / D_k
    float others, own, smoothed;
    u32 mask;
    int lanes;  // in a group: a power of two
};

// A word's cells.
struct Row {
    i64 first;
    int length;

    __device__ Row of_member(int member, int lanes) const {
        return {__shfl_sync(ALL, first, member, lanes), __shfl_sync(ALL, length, member, lanes)};
    }
};

__device__ __forceinline__ i64 log_as_on_cpu(float x) {
    const int power = (__float_as_int(x) - __float_as_int(0.70710678f)) >> 23;
    const float rest = __int_as_float(__float_as_int(x) - power * (1 << 23)), t = (rest - 1.0f) / (rest + 1.0f);
    const float series = fmaf(fmaf(t * t, 0.2f, (float)(1.0 / 3)), t * t, 1.0f);
    return power * 11629080ll + (i64)(t * series * 33554432.0f);
}

// s_k b_k. An empty topic has next to none, unless the pass `scores` hidden words.
__device__ __forceinline__ float smoothing(const Topics& topics, const float2* shares, int k, bool scores) {
    const float floor = topics.rows.beta * shares[k].y;
    return shares[k].x * (scores || __ldg(topics.totals + k) ? floor : floor * IF_EMPTY);
}

// A group calls `take(topic, weight)` for each cell of one token, a cell in each lane.
template <typename Take>
__device__ __forceinline__ void for_each_cell(const Topics& topics, const Pass& pass, Row row, float z, Take take) {
#pragma unroll 2
    for (int j = lane_id() & (pass.lanes - 1); j < row.length; j += pass.lanes) {
        const u32 topic = __ldg(topics.counts.topics + row.first + j);
        const float2 share = pass.shares[topic];
        // It is rounded as a tail's entry is, since the CPU reads those where it can.
        const u32 bits = __float_as_uint((float)__ldg(topics.counts.counts + row.first + j) * share.y);
        const float entry = __uint_as_float(((bits - topic + pass.mask / 2) & ~pass.mask) + topic);
        take(topic, share.x * entry / fmaf(pass.own, entry, z));
    }
}

// The block weighs `count` tokens, and each thread returns its part of their log-likelihood. Unless `units` is null,
// it takes their shares, with the smoothing's in `units[K]`, and `likelihoods` are brought up to date.
__device__ __forceinline__ i64 weigh_tokens(
    const Topics& topics, int K, int head_size, const Pass& pass, const int* words, int count, float* likelihoods,
    u32* units) {
    const int lanes = pass.lanes, groups = blockDim.x / lanes, own = threadIdx.x & (lanes - 1);
    i64 logarithms = 0;
    for (int base = 0; base < count; base += blockDim.x) {
        // The groups take turns, so that all have work in a short document. A warp's first group has the most.
        const int i = base + own * groups + threadIdx.x / lanes;
        const int tokens = __popc(__ballot_sync(ALL, i < count && lane_id() < lanes));
        Row row = {0, 0};
        float likelihood = 1.0f;
        if (i < count) {
            const i64 word = words[i];
            row = {topics.counts.starts[word], topics.counts.lengths[word]};
            if (pass.own) likelihood = likelihoods[i];
            else likelihood = __uint_as_float(topics.rows.heads[word * head_size + HEADER]) + *topics.rows.floor;
        }
        const float z = likelihood * pass.others, smoothed = pass.smoothed / z;

        i64 weights = 0;
        for (int member = 0; member < tokens; member++) {
            i64 part = 0;
            const auto add = [&](u32, float weight) { part += __float2ll_ru(weight * WEIGHT_UNITS); };
            for_each_cell(topics, pass, row.of_member(member, lanes), __shfl_sync(ALL, z, member, lanes), add);
            for (int d = lanes / 2; d; d /= 2) part += __shfl_xor_sync(ALL, part, d);
            if (member == own) weights = part;
        }
        const float whole = fmaf((float)weights, 1.0f / WEIGHT_UNITS, smoothed), scale = TOKEN_UNITS / whole;
        if (i < count) logarithms += log_as_on_cpu(likelihood * whole);
        if (!units) continue;

        if (i < count) likelihoods[i] = likelihood * whole;
        const u32 from_smoothing = warp_sum(i < count ? (u32)fmaf(smoothed, scale, 0.5f) : 0u);
        if (lane_id() == 0) atomicAdd(units + K, from_smoothing);
        for (int member = 0; member < tokens; member++) {
            const float its_scale = __shfl_sync(ALL, scale, member, lanes);
            const auto add = [&](u32 topic, float weight) {
                if (const u32 share = (u32)fmaf(weight, its_scale, 0.5f)) atomicAdd(units + topic, share);
            };
            for_each_cell(topics, pass, row.of_member(member, lanes), __shfl_sync(ALL, z, member, lanes), add);
        }
    }
    return logarithms;
}

// The block lists a document's topics in a row of `out`. `keys` is room for K, and `found` starts at 0.
__device__ __forceinline__ void list_topics(const float2* n_dk, int K, u64* keys, int* found, Counts out, i64 row) {
    u32 top = 0;
    for (int k = lane_id(); k < K; k += 32) top = max(top, __float_as_uint(n_dk[k].x));
    const float least = fminf(0.5f, __uint_as_float(warp_max(top)) * 0.05f);
    for (int k = threadIdx.x; k < K; k += blockDim.x)
        if (n_dk[k].x > least) keys[atomicAdd(found, 1)] = (u64)__float_as_uint(n_dk[k].x) << 16 | (0xffff - k);
    __syncthreads();  // all are listed
    const i64 first = out.starts[row];
    const int listed = *found, length = min(listed, (int)(out.starts[row + 1] - first));
    if (threadIdx.x == 0) out.lengths[row] = length;
    for (int i = threadIdx.x; i < listed; i += blockDim.x) {
        int rank = 0;
        for (int j = 0; j < listed; j++) rank += keys[j] > keys[i];
        if (rank >= length) continue;
        out.topics[first + rank] = 0xffff - (keys[i] & 0xffff);
        out.counts[first + rank] = keys[i] >> 16;
    }
}

// Shared memory holds K shares (unless `scratch` does), and then K + 1 units. `hidden.starts` may be null.
// Only one thread writes a topic's n_dk and share, and it is always the same.
extern "C" __global__ void __launch_bounds__(1024, 1) mixtures(
    i64 documents, Chunk chunk, const i64* places, Chunk hidden, Topics topics, int K, int head_size, int lanes,
    Mixtures out, Scratch scratch, Room room) {
    __shared__ int found;
    float2* n_dk = scratch.n_dk + (i64)blockIdx.x * K;
    float2* shares = scratch.shares ? scratch.shares + (i64)blockIdx.x * K : (float2*)shared_memory;
    u32* units = (u32*)shared_memory + (scratch.shares ? 0 : 2 * K);
    for (int k = threadIdx.x; k <= K; k += blockDim.x) units[k] = 0;
    u32 earlier_smoothing = 0;  // units[K] is never cleared, and wraps round.

    for (i64 d = blockIdx.x; d < documents; d += gridDim.x) {
        const i64 first = chunk.starts[d];
        const int length = chunk.starts[d + 1] - first, passes = 32 - __clz(length);
        const float* alpha = topics.rows.link.alpha;
        if (topics.rows.link.kind != COMMON) alpha = block_alpha(topics.rows.link, chunk.features, d, K, room).alpha;
        __syncthreads();  // the last document's topics are listed
        if (threadIdx.x == 0) found = 0;

        i64 logarithms = 0;
        for (int number = 0; number < passes + (hidden.starts != 0); number++) {
            const bool scores = number == passes;
            for (int k = threadIdx.x; k < K; k += blockDim.x) {
                float assumed = number ? n_dk[k].x : 0.0f;
                if (number > 1 && !scores) assumed = fmaxf(assumed + assumed - n_dk[k].y, assumed / 4.0f);
                if (!scores) n_dk[k] = make_float2(0.0f, assumed);
                const float4 scale = topics.rows.scales[k];
                float share = assumed + alpha[k];
                if (!number && topics.by_size) share *= scale.z / fmaxf(topics.rows.link.alpha[k], LEAST_ALPHA);
                shares[k] = make_float2(share, scale.x);
            }
            __syncthreads();  // set, then read
            float all = 0.0f, smoothed = 0.0f;
            for (int k = lane_id(); k < K; k += 32) all += shares[k].x, smoothed += smoothing(topics, shares, k, scores);
            const float own = number && !scores ? 1.0f : 0.0f;
            const Pass pass = {shares, warp_sum(all) - own, own, warp_sum(smoothed), topic_mask(K), lanes};

            if (scores) {
                const int count = hidden.starts[d + 1] - hidden.starts[d];
                logarithms = weigh_tokens(topics, K, head_size, pass, hidden.words + hidden.starts[d], count, 0, 0);
                __syncthreads();  // the shares are finished with
                break;
            }
            logarithms = 0;
            for (i64 at = first; at < first + length; at += RUN) {
                const int count = min((int)(first + length - at), RUN);
                float* likelihoods = scratch.likelihoods + at;
                logarithms += weigh_tokens(topics, K, head_size, pass, chunk.words + at, count, likelihoods, units);
                __syncthreads();  // all of the run's shares have arrived
                const u32 from_smoothing = units[K] - earlier_smoothing;
                earlier_smoothing += from_smoothing;
                for (int k = threadIdx.x; k < K; k += blockDim.x) {
                    const float part = smoothing(topics, shares, k, false) / pass.smoothed;
                    n_dk[k].x = fmaf(fmaf(part, (float)from_smoothing, (float)units[k]), 1.0f / TOKEN_UNITS, n_dk[k].x);
                    units[k] = 0;
                }
                __syncthreads();  // and have been taken
            }
        }
        logarithms = warp_sum(logarithms);
        if (lane_id() == 0) atomicAdd((u64*)out.log_likelihoods + places[d], (u64)logarithms);
        list_topics(n_dk, K, (u64*)shares, &found, out.counts, places[d]);
    }
}

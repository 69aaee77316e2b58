// From exact counts to the rows that a draw reads.
#include "common.cuh"

// `rows.floor` starts at zero. Positive floats order as their bits do.
extern "C" __global__ void scale_topics(
    i64 K, const i64* totals, const double* alpha, double v_beta, Rows rows) {
    for (i64 k = thread_id(); k < K; k += grid_threads()) {
        const double all = totals[k] + v_beta, others = max(totals[k] - 1, 0ll) + v_beta;
        const float4 scale = make_float4(1 / all, 1 / others, all, alpha[k]);
        rows.scales[k] = scale;
        atomicMax((u32*)rows.floor, __float_as_uint(rows.beta * scale.y));
    }
}

// The float nearest to n_wk / D whose lowest bits are the topic.
__device__ __forceinline__ u32 entry_of(const Counts& counts, i64 cell, const Rows& rows, u32 mask) {
    const u32 topic = counts.topics[cell];
    const u32 weight = __float_as_uint((float)counts.counts[cell] * rows.scales[topic].x);
    return ((weight - topic + mask / 2) & ~mask) + topic;
}

// Larger entries stay nearer their home bucket, whatever the order in which they arrive.
__device__ __forceinline__ void insert(u32* tail, u32 wrap, u32 slot, u32 entry) {
    for (; entry; slot = (slot + 1) & wrap)
        entry = min(entry, atomicMax(tail + slot, entry));
}

// A lane's largest entries, in falling order. It seldom has more than these in the head.
struct Largest {
    static constexpr int KEPT = 6;
    u32 entries[KEPT] = {};

    __device__ void offer(u32 entry) {
#pragma unroll
        for (int j = 0; j < KEPT; j++) {
            const u32 smaller = min(entries[j], entry);
            entries[j] = max(entries[j], entry), entry = smaller;
        }
    }

    __device__ void drop_first() {
#pragma unroll
        for (int j = 0; j < KEPT; j++) entries[j] = j + 1 < KEPT ? entries[j + 1] : 0;
    }
};

// A warp takes one word at a time.
extern "C" __global__ void build_rows(
    i64 words, Counts counts, const uint2* regions, Rows rows, int K, int head_size) {
    const u32 mask = topic_mask(K), spread = (1u << 31) / K;
    const int entries = head_size - HEADER;
    for (i64 w = thread_id() / 32; w < words; w += grid_threads() / 32) {
        const uint2 region = regions[w];
        const int length = counts.lengths[w];
        const i64 first = counts.starts[w] + lane_id(), last = counts.starts[w] + length;
        const u32 bits = min(region.y, 32u - __clz(length > entries ? max(length * 3 / 2, 63) : length * 2 | 2));
        u32* tail = rows.tails + (i64)region.x * SLOT_GROUP;
        for (int slot = lane_id(); slot < min(1 << bits, K); slot += 32) tail[slot] = 0;
        __syncwarp();  // the table is clear before anything goes in

        Largest mine;
#pragma unroll 4
        for (i64 cell = first; cell < last; cell += 32) {
            const u32 entry = entry_of(counts, cell, rows, mask);
            if (1 << bits >= K) tail[entry & mask] = entry;
            else insert(tail, (1u << bits) - 1, home_slot(entry & mask, spread, bits), entry);
            mine.offer(entry);
        }

        // Each lane offers its largest entry, and the lane that wins moves on to its next.
        u32* head = rows.heads + w * head_size;
        u32 top = warp_max(mine.entries[0]);
        int taken = 0;
        for (; taken < entries && top; taken++) {
            if (mine.entries[0] == top) {
                head[HEADER + taken] = top;
                mine.drop_first();
                if (!mine.entries[0] && length > 32 * Largest::KEPT)
                    for (i64 cell = first; cell < last; cell += 32) {
                        const u32 entry = entry_of(counts, cell, rows, mask);
                        mine.offer(entry < top ? entry : 0);
                    }
            }
            top = warp_max(mine.entries[0]);
        }
        for (int j = taken + lane_id(); j < entries; j += 32) head[HEADER + j] = 0;
        if (lane_id() == 0) {
            head[0] = ((top + 255) & ~255u) | region.y << 4 | bits;
            head[1] = region.x;
        }
    }
}

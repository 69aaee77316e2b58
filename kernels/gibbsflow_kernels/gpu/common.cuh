// Types, random numbers and warp helpers. The structs mirror the tuples of layout.py, field for field.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 ALL = 0xffffffffu;
enum : u32 { SLOT_GROUP = 4, HEADER = 2, SUM_UNITS = 1 << 20 };
enum : i64 { COMMON, REGRESSION, SOFTMAX, LABELS };
constexpr u64 GOLDEN = 0x9E3779B97F4A7C15ull;

struct Chunk {
    const i64* starts;
    const int* words;
    u16* topics;
    const i64* numbers;
    const float* features;
    i64 width;
};

struct Counts {
    const i64* starts;
    int* lengths;
    u16* topics;
    int* counts;
};

struct Link {
    i64 kind;
    const float* weights;
    const float* alpha;
};

struct Rows {
    u32* heads;
    u32* tails;
    float4* scales;  // x: 1 / D, y: 1 / (D - 1), z: D, w: alpha
    float* floor;
    const uint2* alias;
    Link link;
    i64 final_size;
    float alpha_sum, beta, same_alpha;
};

extern __shared__ uint4 shared_memory[];

__device__ __forceinline__ u64 mix(u64 x) {
    x = (x ^ (x >> 32)) * 0xD6E8FEB86659FD93ull;
    x = (x ^ (x >> 32)) * 0xD6E8FEB86659FD93ull;
    return x ^ (x >> 32);
}

__device__ __forceinline__ u64 document_key(u64 sweep_key, i64 number) {
    return mix(sweep_key + number * GOLDEN);
}

// Each token owns 65,536 random numbers, so any lane can make any of them.
__device__ __forceinline__ u64 random_bits(u64 key, u32 position, u32 which) {
    return mix(key + position * (GOLDEN << 16) + which * GOLDEN);
}

__device__ __forceinline__ int lane_id() { return threadIdx.x % 32; }
__device__ __forceinline__ u32 lanes_below() { return (1u << lane_id()) - 1; }
__device__ __forceinline__ i64 thread_id() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ i64 grid_threads() { return (i64)gridDim.x * blockDim.x; }

__device__ __forceinline__ u32 warp_max(u32 x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL, x);
#else
    for (int d = 16; d; d /= 2) x = max(x, __shfl_xor_sync(ALL, x, d));
    return x;
#endif
}

template <typename T>
__device__ __forceinline__ T warp_sum(T x) {
    for (int d = 16; d; d /= 2) x += __shfl_xor_sync(ALL, x, d);
    return x;
}

// The block counts one document's topics into shared memory.
__device__ __forceinline__ u32* count_tokens(const u16* topics, i64 first, i64 last, int K) {
    u32* n_dk = (u32*)shared_memory;
    __syncthreads();  // the last document's counts are finished with
    for (int k = threadIdx.x; k < K; k += blockDim.x) n_dk[k] = 0;
    __syncthreads();
    for (i64 i = first + threadIdx.x; i < last; i += blockDim.x) atomicAdd(n_dk + topics[i], 1u);
    __syncthreads();
    return n_dk;
}

// The histogram bin of `count`: the first of the rising bounds that is not below it. Nearly all counts are small.
__device__ __forceinline__ int first_reaching(const i64* bounds, i64 count) {
    int place = 0;
    while (bounds[place] < count) place++;
    return place;
}

__device__ __forceinline__ u32 topic_mask(int K) { return (1u << (32 - __clz(K - 1))) - 1; }

// Where a topic's search starts in a tail of 2^bits slots: at its own slot if there is one for every topic,
// and otherwise with the topics spread evenly. `spread` is 2^31 / K.
__device__ __forceinline__ u32 home_slot(u32 topic, u32 spread, u32 bits) {
    return min(topic, topic * spread >> (31 - bits)) & ~(SLOT_GROUP - 1);
}

// A change to one cell of a word's region. A region of K slots or more holds plain counts, by topic; a
// smaller one is a hash table of count << 16 | topic + 1.
struct CellChange {
    u32 topic;
    int amount;

    // Takes a slot of a hash table if it is empty, and returns what it held.
    __device__ __forceinline__ u32 claim(u32* slot) const { return atomicCAS(slot, 0u, (u32)amount << 16 | (topic + 1)); }

    // Adds to a slot that was `found` to be this topic's. Returns whether the change has now been made.
    __device__ __forceinline__ bool settle(u32* slot, u32 found) const {
        const bool is_own = (found & 0xffff) == topic + 1;
        if (is_own) atomicAdd(slot, (u32)amount << 16);
        return is_own || !found;
    }
};

__device__ __forceinline__ void add_to_cell(u32* region, u32 bits, int K, u32 topic, int amount) {
    const u32 wrap = (1u << bits) - 1;
    if (wrap + 1 >= K) {
        atomicAdd(region + topic, (u32)amount);
        return;
    }
    const CellChange change = {topic, amount};
    for (u32 slot = topic & wrap; !change.settle(region + slot, change.claim(region + slot));) slot = (slot + 1) & wrap;
}

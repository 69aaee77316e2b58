// A document's own alpha, which a warp works out when it takes the document. cpu/alpha.py defines it.

constexpr float UNIT = 1.0f / 4294967296.0f;

// One document's alpha, and its running sums in units of 2^-32.
struct OwnAlpha {
    float* alpha;
    i64* running;
    int K;

    __device__ float sum() const { return (float)running[K - 1] * UNIT; }

    // The topic that 32 random bits choose, in proportion to alpha.
    __device__ u32 pick(u32 bits) const {
        int low = 0, high = K - 1;
        const i64 target = (double)running[high] * (bits * (double)UNIT);
        while (low < high) {
            const int middle = (low + high) >> 1;
            if (running[middle] > target) high = middle;
            else low = middle + 1;
        }
        return low;
    }
};

// Global memory with a slot for each document that a kernel works on at once.
struct Room {
    float* alpha;
    i64* running;
    i64 features;  // of each document

    __device__ OwnAlpha slot(i64 number, int K) const { return {alpha + number * K, running + number * K, K}; }
};

__device__ __forceinline__ i64 units_of(float alpha) { return alpha * 4294967296.0f; }

__device__ __forceinline__ float exp2_as_on_cpu(float power) {
    const float whole = rintf(power), x = (power - whole) * 0.69314718f;
    const float series = fmaf(fmaf(fmaf(x, (float)(1.0 / 120), (float)(1.0 / 24)), x, (float)(1.0 / 6)), x, 0.5f);
    return fmaf(fmaf(series, x, 1.0f), x, 1.0f) * __uint_as_float(((int)whole + 127) << 23);
}

__device__ __forceinline__ float project(const Link& link, const float* x, int features, int K, int k) {
    float sum = 0.0f;
#pragma unroll 4
    for (int f = 0; f < features; f++) sum = fmaf(__ldg(x + f), __ldg(link.weights + (i64)f * K + k), sum);
    return sum;
}

__device__ __forceinline__ void regress(const Link& link, const float* x, int features, int K, float* alpha) {
    for (int k = lane_id(); k < K; k += 32)
        alpha[k] = exp2_as_on_cpu(fminf(fmaxf(project(link, x, features, K, k), -17.0f), 7.0f));
}

__device__ __forceinline__ void softmax(const Link& link, const float* x, int features, int K, float* alpha) {
    float top = -3e38f;
    for (int k = lane_id(); k < K; k += 32) top = fmaxf(top, alpha[k] = project(link, x, features, K, k));
    for (int d = 16; d; d /= 2) top = fmaxf(top, __shfl_xor_sync(ALL, top, d));
    i64 total = 0;
    for (int k = lane_id(); k < K; k += 32) total += units_of(alpha[k] = exp2_as_on_cpu(fmaxf(alpha[k] - top, -40.0f)));
    const float scale = (float)K / ((float)warp_sum(total) * UNIT);
    for (int k = lane_id(); k < K; k += 32) alpha[k] = fmaf(link.alpha[k] * scale, alpha[k], 1e-4f);
}

__device__ __forceinline__ void keep_to_labels(const Link& link, const float* topics, int listed, int K, float* alpha) {
    const bool is_labelled = listed > 0 && topics[0] >= 0;
    for (int k = lane_id(); k < K; k += 32) alpha[k] = link.alpha[k] * (is_labelled ? link.weights[k] : 1.0f);
    __syncwarp();  // other lanes overwrite some
    for (int f = lane_id(); f < listed; f += 32)
        if (topics[f] >= 0) alpha[(int)topics[f]] = link.alpha[(int)topics[f]];
    __syncwarp();
}

// The whole warp fills in the alpha of document d. A barrier must follow.
__device__ __forceinline__ void fill_alpha(const Link& link, const float* features, i64 d, const Room& room, OwnAlpha own) {
    const float* x = features + d * room.features;
    if (link.kind == LABELS) keep_to_labels(link, x, room.features, own.K, own.alpha);
    else if (link.kind == REGRESSION) regress(link, x, room.features, own.K, own.alpha);
    else softmax(link, x, room.features, own.K, own.alpha);

    i64 before = 0;
    for (int base = 0; base < own.K; base += 32) {
        const int k = base + lane_id();
        i64 sum = k < own.K ? units_of(own.alpha[k]) : 0;
        for (int step = 1; step < 32; step *= 2) {
            const i64 lower = __shfl_up_sync(ALL, sum, step);
            if (lane_id() >= step) sum += lower;
        }
        if (k < own.K) own.running[k] = before + sum;
        before += __shfl_sync(ALL, sum, 31);
    }
}

// The alpha of document d, for a block that takes one document at a time.
__device__ __forceinline__ OwnAlpha block_alpha(const Link& link, const float* features, i64 d, int K, const Room& room) {
    const OwnAlpha own = room.slot(blockIdx.x, K);
    __syncthreads();  // the last document's is finished with
    if (threadIdx.x < 32) fill_alpha(link, features, d, room, own);
    __syncthreads();
    return own;
}

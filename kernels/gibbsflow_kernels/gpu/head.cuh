// Summing the heads of a warp's 32 tokens. Neighbouring lanes read one head together, a quad each, so that a
// head costs one memory transaction and not one for every quad.

// Among N neighbouring lanes, value i of lane j becomes value j of lane i.
template <int N>
__device__ __forceinline__ void transpose(float (&values)[N]) {
#pragma unroll
    for (int d = 1; d < N; d *= 2)
#pragma unroll
        for (int i = 0; i < N; i++) {
            if (i & d) continue;
            const bool upper = lane_id() & d;
            const float got = __shfl_xor_sync(ALL, upper ? values[i] : values[i | d], d);
            values[i] = upper ? got : values[i], values[i | d] = upper ? values[i | d] : got;
        }
}

// The running sums of a quad's weights, without the token's own topic.
template <typename Shares>
__device__ __forceinline__ float4 weigh(
    const Phi& phi, const Shares& shares, uint4 quad, float cut, u32 own, u32& own_entry) {
    const auto add = [&](float sum, u32 entry) {
        const u32 topic = entry & phi.mask;
        const u32 other = topic == own ? 0 : entry;
        own_entry |= entry ^ other;
        return fmaf(shares.of(phi, topic), __saturatef(__uint_as_float(other) - cut), sum);
    };
    const float one = add(0.0f, quad.x), two = add(one, quad.y), three = add(two, quad.z);
    return make_float4(one, two, three, add(three, quad.w));
}

// Fills in this lane's token, and returns the topic that it takes if the head wins. `shares_of` gives those of a
// lane's document, and `own_entries` is 32 words of shared memory. Every lane takes part, with any valid word.
template <int HEAD, int IN_FLIGHT, typename SharesOf>
__device__ __forceinline__ u32 read_heads(
    const Phi& phi, u64 key, float per_share, SharesOf shares_of, u32 word, Token& token, u32* own_entries) {
    constexpr int QUADS = HEAD / 4;
    const uint4* heads = (const uint4*)phi.rows.heads;
    const int lane = lane_id(), part = lane % QUADS, leader = lane - part;
    own_entries[lane] = 0;
    __syncwarp();  // cleared, then filled
    float through[QUADS];
    uint4 loaded[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
#pragma unroll
        for (int j = 0; j < IN_FLIGHT; j++)
            if (i % IN_FLIGHT == 0) loaded[j] = __ldg(heads + (__shfl_sync(ALL, word, i + j, QUADS) * QUADS + part));
        uint4 quad = loaded[i % IN_FLIGHT];
        const u32 cut_and_bits = __shfl_sync(ALL, quad.x, 0, QUADS), region = __shfl_sync(ALL, quad.y, 0, QUADS);
        if (part == i) token.cut_and_bits = cut_and_bits, token.region = region;
        if (part == 0) quad.x = quad.y = 0;
        u32 own = __shfl_sync(ALL, token.own, i, QUADS), own_entry = 0;
        through[i] = weigh(phi, shares_of(leader + i), quad, cut_of(cut_and_bits), own, own_entry).w;
        if (own_entry) own_entries[leader + i] = own_entry;
    }
    __syncwarp();  // filled, then read
    transpose(through);
#pragma unroll
    for (int j = 1; j < QUADS; j++) through[j] += through[j - 1];

    const auto shares = shares_of(lane);
    const float cut = cut_of(token.cut_and_bits);
    const float own_rise = __saturatef(without_own(phi, own_entries[lane], token.own) - cut);
    const float sum = fmaf(shares.of(phi, token.own, 1), own_rise, through[QUADS - 1]);
    token.span = (phi.floor + cut + sum * per_share) * UNIT;

    const float target = uniform(key, token.position, FOR_HEAD) * sum;
    if (target >= through[QUADS - 1]) return token.own;
    int winner = 0;
    float before = 0.0f;
#pragma unroll
    for (int j = 0; j < QUADS - 1; j++)
        if (target >= through[j]) winner = j + 1, before = through[j];
    uint4 quad = __ldg(heads + (word * QUADS + winner));
    if (winner == 0) quad.x = quad.y = 0;
    u32 unused = 0;
    const float4 sums = weigh(phi, shares, quad, cut, token.own, unused);
    const u32 early = target < before + sums.x ? quad.x : quad.y, late = target < before + sums.z ? quad.z : quad.w;
    return (target < before + sums.y ? early : late) & phi.mask;
}

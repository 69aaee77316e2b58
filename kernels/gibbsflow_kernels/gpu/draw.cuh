// One exact draw for each lane of a warp. cpu/draw.py defines the draw and docs/sampler.md derives it.
//
//   p(k) ~ (n_dk + alpha_k) * (entry_k + beta / D_k), with the token's own count removed throughout.
//
// The head's entries, as far as they rise above the cut, are summed. All that lies below the cut is
// drawn by rejection. Floats are added in the CPU's order, and fused only where it says fmaf.
#include "common.cuh"

constexpr int REJECTED = -1, IN_HEAD = -2;
constexpr u32 FOR_HEAD = 65535, FOR_FULL = 65534;  // which of a token's random numbers; trials count from 0
constexpr float UNIT = 1.0f / 4294967296.0f;

struct Model {
    Rows rows;
    const float* alpha;  // in shared memory where it fits, with a stride of 1; else within rows.scales
    int alpha_stride, K;
    u32 mask;
    float floor;
    bool counted;  // whether the rows include the tokens being drawn
};

struct Document {
    u64 key;
    i64 first;
    u32 others;     // tokens but one
    u32 prior_cut;  // alpha's share of the proposals
};

struct Token {
    u32 position, own, cut_and_bits, region;
    float span;  // the floor, the cut and the head's share, over 2^32
};

__device__ __forceinline__ float cut_of(const Token& token) { return __uint_as_float(token.cut_and_bits & ~255u); }

__device__ __forceinline__ float without_own(const Model& model, u32 entry, u32 own) {
    if (!model.counted || !entry) return __uint_as_float(entry);
    const float4 scale = __ldg(model.rows.scales + own);
    return (rintf(__uint_as_float(entry) * scale.z) - 1.0f) * scale.y;
}

__device__ __forceinline__ float smoothing(const Model& model, u32 topic, u32 own) {
    return model.rows.beta * __ldg(&model.rows.scales[topic].x + (model.counted && topic == own));
}

// The word's weight in a topic, or 0 if it is no more than `above`: the search stops at a smaller entry.
__device__ __forceinline__ float look_up(const Model& model, const Token& token, u32 topic, float above) {
    const u32* tail = model.rows.tails + (i64)token.region * SLOT_GROUP;
    const u32 wrap = (1u << (token.cut_and_bits & 15)) - 1;
    for (u32 slot = topic;; slot++) {
        const u32 entry = __ldg(tail + (slot & wrap));
        if (entry <= __float_as_uint(above)) return 0.0f;
        if ((entry & model.mask) == topic)
            return topic == token.own ? without_own(model, entry, topic) : __uint_as_float(entry);
    }
}

// Sums the head, fills in the token's header, and returns the topic that it takes if the head wins.
template <int HEAD, typename Count>
__device__ __forceinline__ u32 read_head(
    const Model& model, const Document& document, const Count* n_dk, int word, Token& token) {
    const uint4* quads = (const uint4*)(model.rows.heads + (i64)word * HEAD);
    const uint4 opening = __ldg(quads);
    token.cut_and_bits = opening.x;
    token.region = opening.y;
    const float cut = cut_of(token);

    u32 own_entry = 0;
    const auto add = [&](float sum, u32 entry) {
        const u32 topic = entry & model.mask;
        const float share = (float)n_dk[topic] + model.alpha[topic * model.alpha_stride];
        if (topic == token.own) own_entry |= entry;
        else sum = fmaf(share, __saturatef(__uint_as_float(entry) - cut), sum);
        return sum;
    };
    float through[HEAD / 4];
    through[0] = add(add(0.0f, opening.z), opening.w);
#pragma unroll
    for (int j = 1; j < HEAD / 4; j++) {
        const uint4 quad = __ldg(quads + j);
        through[j] = add(add(add(add(through[j - 1], quad.x), quad.y), quad.z), quad.w);
    }
    const float own_share = (float)(n_dk[token.own] - 1) + model.alpha[token.own * model.alpha_stride];
    const float own_rise = __saturatef(without_own(model, own_entry, token.own) - cut);
    const float sum = fmaf(own_share, own_rise, through[HEAD / 4 - 1]);
    token.span = (model.floor + cut + sum / ((float)document.others + model.rows.alpha_sum)) * UNIT;

    // Keeping every running sum would take too many registers, so the winning four are added again.
    const float target = (float)(u32)(random_bits(document.key, token.position, FOR_HEAD) >> 32) * UNIT * sum;
    if (target >= through[HEAD / 4 - 1]) return token.own;
    int winner = 0;
    float before = 0.0f;
#pragma unroll
    for (int j = 0; j < HEAD / 4 - 1; j++)
        if (target >= through[j]) winner = j + 1, before = through[j];
    uint4 quad = __ldg(quads + winner);
    if (winner == 0) quad.x = quad.y = 0;
    const float one = add(before, quad.x), two = add(one, quad.y), three = add(two, quad.z);
    return (target < two ? (target < one ? quad.x : quad.y) : (target < three ? quad.z : quad.w)) & model.mask;
}

// A topic in proportion to n_dk + alpha_k: that of another token, or one from the alias table.
__device__ __forceinline__ u32 propose(
    const Model& model, const Document& document, const u16* topics, u32 position, u32 bits) {
    const u32 spread = bits * 0x9E3779B1u;
    if (bits > document.prior_cut) {
        const u32 other = __umulhi(spread, document.others);
        return topics[document.first + other + (other >= position)];
    }
    const u32 column = __umulhi(spread, model.K);
    const uint2 alias = __ldg(model.rows.alias + column);
    return spread * model.K <= alias.x ? column : alias.y;
}

__device__ __forceinline__ int trial(
    const Model& model, const Document& document, const u16* topics, const Token& token, u32 number) {
    const u64 bits = random_bits(document.key, token.position, number);
    const float height = (float)(u32)(bits >> 32) * token.span;
    if (height >= model.floor + cut_of(token)) return IN_HEAD;
    const u32 topic = propose(model, document, topics, token.position, (u32)bits);
    if (height < model.floor) return height < smoothing(model, topic, token.own) ? (int)topic : REJECTED;
    const float above = height - model.floor;
    return above < look_up(model, token, topic, above) ? (int)topic : REJECTED;
}

template <typename T>
__device__ __forceinline__ T from_lane(const T& mine, int lane) {
    T theirs;
#pragma unroll
    for (int j = 0; j < sizeof(T) / 4; j++) {
        u32 word;
        memcpy(&word, (const char*)&mine + 4 * j, 4);
        word = __shfl_sync(ALL, word, lane);
        memcpy((char*)&theirs + 4 * j, &word, 4);
    }
    return theirs;
}

// Runs each waiting token's trials until one is accepted. Lanes that are done run later trials of the
// tokens that are not, and the first accepted one counts. `roster` is 32 bytes of shared memory.
template <bool ONE_DOCUMENT>
__device__ __forceinline__ int run_trials(
    const Model& model, const Document& document, const u16* topics, const Token& token, bool live, u8* roster) {
    const u32 limit = max(model.K, 64);
    int outcome = live ? trial(model, document, topics, token, 0) : IN_HEAD;
    u32 waiting, done = 1;
    while ((waiting = __ballot_sync(ALL, outcome == REJECTED)) && done < limit) {
        const int count = __popc(waiting), rank = __popc(waiting & lanes_below());
        const int shift = __clz(count - 1) - 27;  // 2^shift lanes for each waiting token
        if (outcome == REJECTED) roster[rank] = lane_id();
        __syncwarp();  // the roster is whole; the next ballot ends its use
        const int helped = lane_id() >> shift, owner = roster[min(helped, count - 1)];
        const u32 number = done + (lane_id() & ((1 << shift) - 1));
        const Token theirs = from_lane(token, owner);
        const Document home = ONE_DOCUMENT ? document : from_lane(document, owner);
        const int result = helped < count && number < limit ? trial(model, home, topics, theirs, number) : REJECTED;

        const int start = (rank << shift) & 31;
        const u32 accepted = __ballot_sync(ALL, result != REJECTED) >> start & (ALL >> (32 - (1 << shift)));
        const int first = __shfl_sync(ALL, result, start + __ffs(accepted) - 1);
        if (outcome == REJECTED && accepted) outcome = first;
        done += 1 << shift;
    }
    return outcome;
}

// For a token that ran out of trials, the whole warp weighs every topic. Lane l takes l, l + 32, ...
template <typename Count>
__device__ __forceinline__ u32 draw_in_full(const Model& model, u64 key, const Count* n_dk, const Token& token) {
    const auto weight = [&](u32 k) {
        const float share = (float)(n_dk[k] - (k == token.own)) + model.alpha[k * model.alpha_stride];
        return share * (look_up(model, token, k, 0.0f) + smoothing(model, k, token.own));
    };
    float column = 0.0f, before = 0.0f, sum = 0.0f;
#pragma unroll 1
    for (int k = lane_id(); k < model.K; k += 32) column += weight(k);
#pragma unroll 1
    for (int lane = 0; lane < 32; lane++) {
        if (lane == lane_id()) before = sum;
        sum += __shfl_sync(ALL, column, lane);
    }
    const float target = (float)(u32)(random_bits(key, token.position, FOR_FULL) >> 32) * UNIT * sum;
    const int winner = __ffs(__ballot_sync(ALL, target < before + column)) - 1;
    u32 chosen = token.own;
#pragma unroll 1
    for (int k = lane_id(); k < model.K && lane_id() == winner; k += 32) {
        before += weight(k);
        if (target < before) {
            chosen = k;
            break;
        }
    }
    return __shfl_sync(ALL, chosen, max(winner, 0));
}

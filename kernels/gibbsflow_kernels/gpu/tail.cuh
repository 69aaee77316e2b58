// Drawing by rejection from what lies below a word's cut.

__device__ __forceinline__ float smoothing(const Phi& phi, u32 topic, u32 own) {
    return phi.rows.beta * __ldg(&phi.rows.scales[topic].x + (phi.counted && topic == own));
}

__device__ __forceinline__ uint4 bucket_at(const Phi& phi, const Token& token, u32 topic, u32 past = 0) {
    const u32 bits = token.cut_and_bits & 15, slot = (home_slot(topic, phi.spread, bits) + past) & ((1u << bits) - 1);
    return __ldg((const uint4*)phi.rows.tails + (token.region + slot / SLOT_GROUP));
}

// The word's weight in a topic, if it is more than `above`: the search stops at a smaller entry. `bucket` is the
// topic's home.
__device__ __forceinline__ float look_up(const Phi& phi, const Token& token, u32 topic, float above, uint4 bucket) {
    const auto wanted = [&](u32 entry) { return (entry ^ topic) & phi.mask ? 0 : entry; };
    for (u32 past = 0;; bucket = bucket_at(phi, token, topic, past += SLOT_GROUP)) {
        const u32 entry = wanted(bucket.x) | wanted(bucket.y) | wanted(bucket.z) | wanted(bucket.w);
        if (entry || min(min(bucket.x, bucket.y), min(bucket.z, bucket.w)) <= __float_as_uint(above))
            return topic == token.own ? without_own(phi, entry, topic) : __uint_as_float(entry);
    }
}

// A topic in proportion to n_dk + alpha_k: that of another token, or one in proportion to alpha.
template <typename Shares>
__device__ __forceinline__ u32 propose(
    const Phi& phi, const Shares& shares, const Document& document, u32 position, u32 bits) {
    const bool from_prior = bits <= document.prior_cut;
    const u32 spread = bits * 0x9E3779B1u;
    u32 choice = __umulhi(spread, from_prior ? phi.K : document.others);
    if (!from_prior) choice = document.topics[choice + (choice >= position)];
    if (Shares::HAS_OWN_ALPHA) return from_prior ? shares.own.pick(spread) : choice;
    if (from_prior && !phi.rows.same_alpha) {
        const uint2 alias = __ldg(phi.rows.alias + choice);
        if (spread * phi.K > alias.x) choice = alias.y;
    }
    return choice;
}

// The first outcome among TRIES trials from `number` on, short of `limit`. Their loads are in flight together.
template <int TRIES, typename Shares>
__device__ __forceinline__ int try_some(
    const Phi& phi, const Shares& shares, const Document& document, const Token& token, u32 number, u32 limit) {
    float height[TRIES];
    u32 topic[TRIES];
    uint4 home[TRIES];
    bool in_tail[TRIES];
    int outcome = REJECTED;
#pragma unroll
    for (int t = 0; t < TRIES; t++) {
        const u64 bits = random_bits(document.key, token.position, number + t);
        height[t] = (float)(u32)(bits >> 32) * token.span;
        if (number + t < limit && height[t] >= phi.floor + cut_of(token.cut_and_bits)) outcome = IN_HEAD;
        in_tail[t] = number + t < limit && outcome == REJECTED;
        topic[t] = in_tail[t] ? propose(phi, shares, document, token.position, (u32)bits) : 0;
    }
#pragma unroll
    for (int t = 0; t < TRIES; t++) home[t] = in_tail[t] ? bucket_at(phi, token, topic[t]) : uint4{};
#pragma unroll
    for (int t = TRIES - 1; t >= 0; t--) {
        if (!in_tail[t]) continue;
        const float above = height[t] - phi.floor;
        if (height[t] < phi.floor ? height[t] < smoothing(phi, topic[t], token.own)
                                    : above < look_up(phi, token, topic[t], above, home[t]))
            outcome = topic[t];
    }
    return outcome;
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

// A lane's turn, when the warp is shared among some waiting tokens.
struct __align__(4) Turn {
    u8 lanes;   // for each waiting token
    u8 helped;  // which of them this lane works for
    u16 place;  // among that token's lanes; a spare lane's is beyond any limit on trials
};

// By the number of waiting tokens and the lane. Looking a turn up is quicker than two divisions.
struct Turns {
    Turn of[33][32];
};

__device__ constexpr Turns all_turns() {
    Turns turns = {};
    for (u8 waiting = 1; waiting <= 32; waiting++)
        for (u8 lane = 0, lanes = 32 / waiting; lane < 32; lane++) {
            const bool is_spare = lane >= lanes * waiting;
            turns.of[waiting][lane] = {lanes, u8(is_spare ? 0 : lane / lanes), u16(is_spare ? 0xffff : lane % lanes)};
        }
    return turns;
}

__device__ const Turns TURNS = all_turns();

// Runs each live token's trials until one is accepted. Lanes that are done run later trials of the tokens that
// are not, and the first accepted one counts. `roster` is 32 bytes of shared memory.
template <int TRIES, bool ONE_DOCUMENT, typename SharesOf>
__device__ __forceinline__ int run_trials(
    const Phi& phi, SharesOf shares_of, const Document& document, const Token& token, bool live, u8* roster) {
    const u32 limit = max(phi.K, 64);
    // Most tokens end in the head at once, and need not hold a lane while the others look topics up.
    const float height = (float)(u32)(random_bits(document.key, token.position, 0) >> 32) * token.span;
    int outcome = live && height < phi.floor + cut_of(token.cut_and_bits) ? REJECTED : IN_HEAD;
    u32 waiting, done = 0;
    while ((waiting = __ballot_sync(ALL, outcome == REJECTED)) && done < limit) {
        const Turn turn = TURNS.of[__popc(waiting)][lane_id()];
        const int lanes = turn.lanes, rank = __popc(waiting & lanes_below());
        if (outcome == REJECTED) roster[rank] = lane_id();
        __syncwarp();  // the roster is whole; the next ballot ends its use
        const int owner = roster[turn.helped];
        const u32 number = done + turn.place * TRIES;
        const Token theirs = from_lane(token, owner);
        const Document home = ONE_DOCUMENT ? document : from_lane(document, owner);
        const int result = try_some<TRIES>(phi, shares_of(owner), home, theirs, number, limit);

        const int start = rank * lanes & 31;
        const u32 accepted = __ballot_sync(ALL, result != REJECTED) >> start & (ALL >> (32 - lanes));
        const int first = __shfl_sync(ALL, result, start + __ffs(accepted) - 1);
        if (outcome == REJECTED && accepted) outcome = first;
        done += lanes * TRIES;
    }
    return outcome;
}

// For a token that ran out of trials, the whole warp weighs every topic. Lane l takes l, l + 32, ...
template <typename Shares>
__device__ __forceinline__ u32 draw_in_full(const Phi& phi, u64 key, const Shares& shares, const Token& token) {
    const auto weight = [&](u32 k) {
        const float entry = look_up(phi, token, k, 0.0f, bucket_at(phi, token, k));
        return shares.of(phi, k, k == token.own) * (entry + smoothing(phi, k, token.own));
    };
    float column = 0.0f, before = 0.0f, sum = 0.0f;
#pragma unroll 1
    for (int k = lane_id(); k < phi.K; k += 32) column += weight(k);
#pragma unroll 1
    for (int lane = 0; lane < 32; lane++) {
        if (lane == lane_id()) before = sum;
        sum += __shfl_sync(ALL, column, lane);
    }
    const float target = uniform(key, token.position, FOR_FULL) * sum;
    const int winner = __ffs(__ballot_sync(ALL, target < before + column)) - 1;
    u32 chosen = token.own;
#pragma unroll 1
    for (int k = lane_id(); k < phi.K && lane_id() == winner; k += 32) {
        before += weight(k);
        if (target < before) {
            chosen = k;
            break;
        }
    }
    return __shfl_sync(ALL, chosen, max(winner, 0));
}

// Drawing by rejection from what lies below a word's cut.

__device__ __forceinline__ float smoothing(const Phi& phi, u32 topic, u32 own) {
    const float2 scale = __ldg((const float2*)(phi.rows.scales + topic));
    return phi.rows.beta * (phi.counted && topic == own ? scale.y : scale.x);
}

// The search for a topic in a word's tail, and the bucket that it has come to.
struct Search {
    u32 topic, place;
    uint4 bucket;

    __device__ __forceinline__ void read(const Phi& phi, const Token& token) {
        const u32 wrap = (1u << (token.cut_and_bits & 15)) - 1;
        bucket = __ldg((const uint4*)phi.rows.tails + (token.region + (place & wrap) / SLOT_GROUP));
    }

    __device__ __forceinline__ void begin(const Phi& phi, const Token& token) {
        place = home_slot(topic, phi.spread, token.cut_and_bits & 15);
        read(phi, token);
    }

    // The word's weight in the topic, if it is more than `above`: the search stops at a smaller entry.
    __device__ __forceinline__ float finish(const Phi& phi, const Token& token, float above) {
        const auto wanted = [&](u32 entry) { return (entry ^ topic) & phi.mask ? 0 : entry; };
        for (;; place += SLOT_GROUP, read(phi, token)) {
            const u32 entry = wanted(bucket.x) | wanted(bucket.y) | wanted(bucket.z) | wanted(bucket.w);
            if (entry || min(min(bucket.x, bucket.y), min(bucket.z, bucket.w)) <= __float_as_uint(above))
                return topic == token.own ? without_own(phi, entry, topic) : __uint_as_float(entry);
        }
    }
};

// A topic in proportion to n_dk + alpha_k: that of another token, or one in proportion to alpha.
template <typename Shares>
__device__ __forceinline__ u32 propose(
    const Phi& phi, const Shares& shares, const Document& document, u32 position, u32 bits) {
    const bool from_prior = bits <= document.prior_cut;
    const u32 spread = bits * 0x9E3779B1u;
    u32 choice = __umulhi(spread, from_prior ? phi.K : document.others);
    if (!from_prior) choice = document.topics[choice + (choice >= position)];
    if (Shares::ALPHA == OWN) return from_prior ? shares.own.pick(spread) : choice;
    if (from_prior && Shares::ALPHA != SAME) {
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
    Search searches[TRIES];
#pragma unroll
    for (int t = 0; t < TRIES; t++) {
        const u64 bits = random_bits(document.key, token.position, number + t);
        height[t] = (float)(u32)(bits >> 32) * token.span;
        searches[t].topic = propose(phi, shares, document, token.position, (u32)bits);
    }
#pragma unroll
    for (int t = 0; t < TRIES; t++) searches[t].begin(phi, token);
    int outcome = REJECTED;
#pragma unroll
    for (int t = TRIES - 1; t >= 0; t--) {
        const u32 topic = searches[t].topic;
        const float above = height[t] - phi.floor;
        const bool in_head = height[t] >= phi.floor + cut_of(token.cut_and_bits);
        const bool is_under = height[t] < phi.floor ? height[t] < smoothing(phi, topic, token.own)
                                                    : above < searches[t].finish(phi, token, above);
        if (number + t < limit && (in_head || is_under)) outcome = in_head ? IN_HEAD : (int)topic;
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

// How the warp's lanes are shared among some waiting tokens.
struct Sharing {
    u32 lanes;       // for each token
    u32 reciprocal;  // of that, in units of 2^-16
};

// By the number of waiting tokens. Looking these up is quicker than dividing.
struct Sharings {
    Sharing among[33] = {};

    __device__ constexpr Sharings() {
        for (u32 tokens = 1; tokens <= 32; tokens++) among[tokens] = {32 / tokens, 65536 / (32 / tokens) + 1};
    }
};

__constant__ Sharings SHARINGS;

// Runs each live token's trials until one is accepted. Lanes that are done run later trials of the tokens that
// are not, and the first accepted one counts. `roster` is 32 bytes of shared memory.
template <int TRIES, bool ONE_DOCUMENT, typename SharesOf>
__device__ __forceinline__ int run_trials(
    const Phi& phi, SharesOf shares_of, const Document& document, const Token& token, bool live, u8* roster) {
    const u32 limit = max(phi.K, 64);
    // Most tokens end in the head at once, and need not hold a lane while the others look topics up.
    const float height = (float)(u32)(random_bits(document.key, token.position, 0) >> 32) * token.span;
    int outcome = live && height < phi.floor + cut_of(token.cut_and_bits) ? REJECTED : IN_HEAD;
    for (u32 waiting, done = 0; done < limit && (waiting = __ballot_sync(ALL, outcome == REJECTED));) {
        const auto [lanes, reciprocal] = SHARINGS.among[__popc(waiting)];
        const u32 rank = __popc(waiting & lanes_below()), helped = lane_id() * reciprocal >> 16;
        if (outcome == REJECTED) roster[rank] = lane_id();
        __syncwarp();  // the roster is whole; the next ballot ends its use
        // A spare lane finds a stale entry. Any value names some lane's token, and nobody looks at the result.
        const int owner = roster[helped];
        const u32 number = done + (lane_id() - helped * lanes) * TRIES;
        const Token theirs = from_lane(token, owner);
        const Document home = ONE_DOCUMENT ? document : from_lane(document, owner);
        const int result = try_some<TRIES>(phi, shares_of(owner), home, theirs, number, limit);

        const u32 start = rank * lanes, accepted = __ballot_sync(ALL, result != REJECTED);
        const u32 place = __clz(__brev(__funnelshift_r(accepted, 0, start)));
        const int first = __shfl_sync(ALL, result, start + place);
        if (outcome == REJECTED && place < lanes) outcome = first;
        done += lanes * TRIES;
    }
    return outcome;
}

// For a token that ran out of trials, the whole warp weighs every topic. Lane l takes l, l + 32, ...
template <typename Shares>
__device__ __forceinline__ u32 draw_in_full(const Phi& phi, u64 key, const Shares& shares, const Token& token) {
    const auto weight = [&](u32 k) {
        Search search = {k};
        search.begin(phi, token);
        const float entry = search.finish(phi, token, 0.0f);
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

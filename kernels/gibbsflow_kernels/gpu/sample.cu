// Sweeps over a chunk. A team of lanes takes a document and draws a token in each lane, round after
// round. The document's topic counts live in shared memory and take each round's changes before the next.
//
// All lanes must leave a loop together if it has atomics or shuffles in it. Otherwise the compiler no longer trusts
// the warp to be in step: it guards every shuffle, and gives each lane its own copy of what they all share.
#include "draw.cuh"
#include "head.cuh"
#include "tail.cuh"

enum Team { PART_OF_WARP, WARP, BLOCK };

template <Team TEAM>
__device__ __forceinline__ void sync_team() {
    if (TEAM == BLOCK) __syncthreads();
    else __syncwarp();
}

__device__ __forceinline__ u32 from_first_lane(u32 value) { return __shfl_sync(ALL, value, 0); }

// Shared memory has no narrow atomics. Counts never leave their range, so no carry reaches a neighbour.
template <typename Count>
__device__ __forceinline__ void add_to_count(Count* n_dk, u32 topic, int amount) {
    constexpr int PER_WORD = 4 / sizeof(Count);
    atomicAdd((u32*)n_dk + topic / PER_WORD, (u32)amount << (topic % PER_WORD * 8 * sizeof(Count)));
}

// Takes a token from one cell of its word to another, if it `moves`. The two searches are in flight together.
__device__ __forceinline__ void move_token(u32* changes, int K, const Token& token, u32 topic, bool moves) {
    u32* region = changes + (i64)token.region * SLOT_GROUP;
    const u32 wrap = (1u << (token.cut_and_bits >> 4 & 15)) - 1;
    const bool is_hashed = wrap + 1 < K;
    if (moves && !is_hashed) atomicSub(region + token.own, 1), atomicAdd(region + topic, 1);

    const CellChange out = {token.own, -1}, in = {topic, 1};
    bool leaving = moves && is_hashed, arriving = leaving;
    for (u32 past = 0; __any_sync(ALL, leaving || arriving); past++) {
        u32 *from = region + ((out.topic + past) & wrap), *to = region + ((in.topic + past) & wrap);
        const u32 at_from = leaving ? out.claim(from) : 0, at_to = arriving ? in.claim(to) : 0;
        leaving = !out.settle(from, at_from);
        arriving = !in.settle(to, at_to);
    }
}

template <Team TEAM>
__device__ __forceinline__ int claim_documents(int* next, int amount) {
    if (TEAM != BLOCK) return from_first_lane(lane_id() == 0 ? atomicAdd(next, amount) : 0);
    __shared__ int claimed;
    if (threadIdx.x == 0) claimed = atomicAdd(next, amount);
    __syncthreads();  // the barriers of the document that follows protect it from the next claim
    return claimed;
}

// Small blocks keep to so few registers that this many run on a multiprocessor.
__device__ constexpr int blocks_at_once(int threads, Team team) {
    return threads > 256 || __CUDA_ARCH__ < 800 ? 1 : team == WARP ? 6 : 5;
}

// Shared memory holds alpha (if ALPHA says so), then `together` documents' counts for each team, each `quads`
// times 16 bytes. `changes` is null when the rows do not include these tokens.
template <int HEAD, int TRIES, int THREADS, Team TEAM, typename Count, Alpha ALPHA>
__global__ void __launch_bounds__(THREADS, blocks_at_once(THREADS, TEAM)) sample(
    int documents, Chunk chunk, Rows rows, int K, u64 key, int sweeps, u32* changes, int together, int quads,
    int* next, Room room) {
    __shared__ u32 own_entries[THREADS / 32][32];
    __shared__ u8 rosters[THREADS / 32][32];
    constexpr int IN_FLIGHT = THREADS == 512 ? HEAD / 4 : 4;  // as registers allow
    float* alpha = (float*)shared_memory;
    for (int k = threadIdx.x; ALPHA == IN_SHARED_MEMORY && k < K; k += blockDim.x) alpha[k] = rows.scales[k].w;
    __syncthreads();
    const Phi phi = {rows, K, topic_mask(K), (1u << 31) / K, *rows.floor, changes != 0};

    const int width = TEAM == WARP ? 32 : chunk.width, warp = from_first_lane(threadIdx.x / 32);
    const int member = threadIdx.x & (width - 1), shift = __ffs(width) - 1;
    uint4* tables = shared_memory + (ALPHA == IN_SHARED_MEMORY ? (K + 3) / 4 : 0);
    if (TEAM != BLOCK) tables += warp * together * quads;
    const int first_slot = TEAM == BLOCK ? blockIdx.x : thread_id() / 32 * together;
    const auto shares_of = [&](int lane) {
        const int place = TEAM == PART_OF_WARP ? min(lane >> shift, together - 1) : 0;
        return Shares<Count, ALPHA>{(Count*)(tables + place * quads), room.slot(first_slot + place, K)};
    };
    Count* n_dk = shares_of(lane_id()).n_dk;
    const int which = TEAM == PART_OF_WARP ? lane_id() >> shift : 0;

    for (int claimed; (claimed = claim_documents<TEAM>(next, together)) < documents;) {
        const bool has_document = which < together && claimed + which < documents;
        const int d = has_document ? claimed + which : claimed;
        const i64 first = chunk.starts[d];
        const u32 length = has_document ? chunk.starts[d + 1] - first : 0;
        const u32 rounds = (length + width - 1) >> shift;
        // The longest document comes first, so lane 0 has the most rounds.
        const u32 most_rounds = from_first_lane(rounds);
        float alpha_sum = rows.alpha_sum;
        if (ALPHA == OWN) {
            for (int j = 0; j < min(together, documents - claimed) && (TEAM != BLOCK || warp == 0); j++)
                fill_alpha(rows.link, chunk.features, claimed + j, room, room.slot(first_slot + j, K));
            sync_team<TEAM>();  // filled, then read
            alpha_sum = shares_of(lane_id()).own.sum();
        }
        const float per_share = 1.0f / ((float)(length - 1) + alpha_sum);
        const u32 prior_cut = length > 1 ? __float2uint_rz(alpha_sum * per_share * 4294967296.0f) : ALL;
        Document document = {0, chunk.topics + first, length - 1, prior_cut};

        if (TEAM == BLOCK) for (int j = threadIdx.x; j < quads; j += width) tables[j] = uint4{};
        else for (int j = lane_id(); j < together * quads; j += 32) tables[j] = uint4{};
        sync_team<TEAM>();  // cleared, then counted
        for (u32 round = 0, i = member; round < most_rounds; round++, i += width)
            if (i < length) add_to_count(n_dk, document.topics[i], 1);
        sync_team<TEAM>();

        for (int sweep = 0; sweep < sweeps; sweep++) {
            document.key = document_key(key + sweep, chunk.numbers[d]);
            for (u32 round = 0; round < most_rounds; round++) {
                Token token = {member * rounds + round};
                const bool live = round < rounds && token.position < length;
                const u32 word = live ? chunk.words[first + token.position] : 0;
                token.own = live ? document.topics[token.position] : 0;
                u32 topic = read_heads<HEAD, IN_FLIGHT>(
                    phi, document.key, per_share, shares_of, word, token, own_entries[warp]);
                const int outcome =
                    run_trials<TRIES, TEAM != PART_OF_WARP>(phi, shares_of, document, token, live, rosters[warp]);
                if (outcome >= 0) topic = outcome;
                for (u32 stuck = __ballot_sync(ALL, outcome == REJECTED); stuck; stuck &= stuck - 1) {
                    const int owner = __ffs(stuck) - 1;
                    const u64 theirs = from_lane(document.key, owner);
                    const u32 drawn = draw_in_full(phi, theirs, shares_of(owner), from_lane(token, owner));
                    if (lane_id() == owner) topic = drawn;
                }

                sync_team<TEAM>();  // every draw of the round has seen the same document
                const bool moves = live && topic != token.own;
                if (moves) {
                    document.topics[token.position] = topic;
                    add_to_count(n_dk, token.own, -1);
                    add_to_count(n_dk, topic, 1);
                }
                if (changes) move_token(changes, K, token, topic, moves);
                sync_team<TEAM>();  // and the next round sees all of its changes
            }
        }
    }
}

// One sweep over a chunk. A team of lanes takes a document and draws a token in each lane, round after
// round. The document's topic counts live in shared memory and take each round's changes before the next.
#include "draw.cuh"

enum Team { PART_OF_WARP, WARP, BLOCK };

template <Team TEAM>
__device__ __forceinline__ void sync_team() {
    if (TEAM == BLOCK) __syncthreads();
    else __syncwarp();
}

// Shared memory has no narrow atomics. Counts never leave their range, so no carry reaches a neighbour.
template <typename Count>
__device__ __forceinline__ void add_to_count(Count* n_dk, u32 topic, int amount) {
    constexpr int PER_WORD = 4 / sizeof(Count);
    atomicAdd((u32*)n_dk + topic / PER_WORD, (u32)amount << (topic % PER_WORD * 8 * sizeof(Count)));
}

template <Team TEAM>
__device__ __forceinline__ int claim_documents(int* next, int amount) {
    if (TEAM != BLOCK) return __shfl_sync(ALL, lane_id() == 0 ? atomicAdd(next, amount) : 0, 0);
    __shared__ int claimed;
    if (threadIdx.x == 0) claimed = atomicAdd(next, amount);
    __syncthreads();  // the barriers of the document that follows protect it from the next claim
    return claimed;
}

// Shared memory holds alpha (if SHARE_ALPHA), then `together` documents' counts for each team, each
// `quads` times 16 bytes. `changes` is null when the rows do not include these tokens.
template <int HEAD, Team TEAM, typename Count, bool SHARE_ALPHA>
__global__ void __launch_bounds__(1024) sample(
    int documents, Chunk chunk, Rows rows, int K, u64 sweep_key, u32* changes, int together, int quads, int* next) {
    __shared__ u8 rosters[1024];
    float* alpha = (float*)shared_memory;
    for (int k = threadIdx.x; SHARE_ALPHA && k < K; k += blockDim.x) alpha[k] = rows.scales[k].w;
    __syncthreads();
    const Model model = {
        rows, SHARE_ALPHA ? alpha : &rows.scales->w, SHARE_ALPHA ? 1 : 4, K, topic_mask(K), *rows.floor, changes != 0};

    const int width = TEAM == WARP ? 32 : chunk.width;
    const int member = threadIdx.x & (width - 1), seat = TEAM == PART_OF_WARP ? lane_id() / width : 0;
    uint4* tables = shared_memory + (SHARE_ALPHA ? (K + 3) / 4 : 0);
    if (TEAM != BLOCK) tables += threadIdx.x / 32 * together * quads;
    Count* n_dk = (Count*)(tables + seat * quads);

    for (int claimed; (claimed = claim_documents<TEAM>(next, together)) < documents;) {
        const bool seated = seat < together && claimed + seat < documents;
        const int d = seated ? claimed + seat : claimed;
        const i64 first = chunk.starts[d];
        const u32 length = seated ? chunk.starts[d + 1] - first : 0;
        const u32 rounds = (length + width - 1) / width;
        const float prior_share = rows.alpha_sum / ((float)(length - 1) + rows.alpha_sum);
        const Document document = {
            document_key(sweep_key, chunk.numbers[d]), first, length - 1, __float2uint_rz(prior_share / UNIT)};

        if (TEAM == BLOCK) for (int j = threadIdx.x; j < quads; j += width) tables[j] = uint4{};
        else for (int j = lane_id(); j < together * quads; j += 32) tables[j] = uint4{};
        sync_team<TEAM>();  // cleared, then counted
        for (u32 i = member; i < length; i += width) add_to_count(n_dk, chunk.topics[first + i], 1);
        sync_team<TEAM>();

        // The longest document comes first, so lane 0 has the most rounds.
        const u32 most_rounds = TEAM == PART_OF_WARP ? __shfl_sync(ALL, rounds, 0) : rounds;
        for (u32 round = 0; round < most_rounds; round++) {
            Token token = {member * rounds + round};
            const bool live = round < rounds && token.position < length;
            u32 topic = 0;
            if (live) {
                token.own = chunk.topics[first + token.position];
                topic = read_head<HEAD>(model, document, n_dk, chunk.words[first + token.position], token);
            }
            u8* roster = rosters + threadIdx.x / 32 * 32;
            const int outcome = run_trials<TEAM != PART_OF_WARP>(model, document, chunk.topics, token, live, roster);
            if (outcome >= 0) topic = outcome;
            for (u32 stuck = __ballot_sync(ALL, outcome == REJECTED); stuck; stuck &= stuck - 1) {
                const int owner = __ffs(stuck) - 1;
                const Count* theirs = (const Count*)(tables + __shfl_sync(ALL, seat, owner) * quads);
                const u32 drawn = draw_in_full(model, from_lane(document.key, owner), theirs, from_lane(token, owner));
                if (lane_id() == owner) topic = drawn;
            }

            sync_team<TEAM>();  // every draw of the round has seen the same document
            if (topic != token.own) {
                chunk.topics[first + token.position] = topic;
                add_to_count(n_dk, token.own, -1);
                add_to_count(n_dk, topic, 1);
                if (changes) {
                    u32* region = changes + (i64)token.region * SLOT_GROUP;
                    add_to_cell(region, token.cut_and_bits >> 4 & 15, K, token.own, -1);
                    add_to_cell(region, token.cut_and_bits >> 4 & 15, K, topic, 1);
                }
            }
            sync_team<TEAM>();  // and the next round sees all of its changes
        }
    }
}

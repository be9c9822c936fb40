/* Following the packets of a counted chunk through the code.
 *
 * libipt parses the packets. Its block decoder is made for all that hardware may write, and takes several
 * times as long as this walk over basic blocks that know their successors. encoder.h has the grammar. */
#include "base/instruction_kinds.h"
#include "base/util.h"
#include "dump/pt/decoding.h"
#include "dump/pt/encoder.h"
#include "dump/pt/packets.h"

enum {
    LONGEST_BLOCK = 256, /* in instructions */
};

struct basic_block {
    uint64_t address, end;
    uint64_t target;     /* of a direct branch */
    uint32_t count;      /* 0 if there is no instruction at its address */
    uint32_t generation; /* in which it was read */
    /* The numbers of the blocks at `end` and at `target`, or 0 until they are needed. */
    uint32_t successors[2];
    uint8_t flow;
    bool is_read, never_changed, lacks_code;
};

struct follower {
    struct decoding *decoding;
    struct pt_packet_decoder *packets;
    int status;
    uint64_t last_address; /* from which the next is compressed */
    struct pt_packet_tnt branches;
    uint32_t callers[RETURN_STACK_DEPTH];
    unsigned caller_top, caller_count;
};

static struct basic_block *numbered(const struct follower *follower, uint32_t number)
{
    return &follower->decoding->blocks.items[number - 1];
}

/* What gives a block's number gives 0 on failure, with the status set. */
static uint32_t fail(struct follower *follower, int status)
{
    follower->status = follower->status ?: status;
    return 0;
}

static uint32_t block_at(struct follower *follower, uint64_t address)
{
    struct decoding *decoding = follower->decoding;
    uint32_t number = map_get(&decoding->block_at_address, address);
    if (number)
        return number;
    if (array_push(&decoding->blocks, (struct basic_block){address}) &&
        map_put(&decoding->block_at_address, address, decoding->blocks.count))
        return decoding->blocks.count;
    decoding->failed = !FAIL_NO_MEMORY(decoding->error);
    return fail(follower, -pte_nomem);
}

static void read_block(const struct decoding *decoding, struct basic_block *block)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    *block = (struct basic_block){block->address, block->address, .generation = decoding->generation};
    while (block->flow == FLOW_NEXT && block->count < LONGEST_BLOCK) {
        uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
        size_t size = dump_read_code(decoding->dump, decoding->generation, block->end, bytes, sizeof bytes);
        ZydisDecodedInstruction instruction;
        ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &instruction);
        block->lacks_code = status == ZYDIS_STATUS_NO_MORE_DATA;
        if (ZYAN_FAILED(status))
            break;
        block->count++;
        block->end += instruction.length;
        block->flow = flow_of(&instruction);
        block->target = block->end + instruction.raw.imm[0].value.s;
    }
    block->is_read = true;
    block->never_changed = block->count && !dump_has_old_code(decoding->dump, block->address, block->end);
}

static inline uint32_t successor(struct follower *follower, uint32_t number, bool is_taken)
{
    const struct basic_block *block = numbered(follower, number);
    if (block->successors[is_taken])
        return block->successors[is_taken];
    uint32_t next = block_at(follower, is_taken ? block->target : block->end);
    return numbered(follower, number)->successors[is_taken] = next;
}

/* The next that tells of the path. One that is damaged or missing has the type ppt_invalid. */
static struct pt_packet next_packet(struct follower *follower)
{
    for (struct pt_packet packet; pt_pkt_next(follower->packets, &packet, sizeof packet) >= 0;) {
        if (packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64)
            follower->branches = packet.payload.tnt;
        if (packet.type != ppt_psb && packet.type != ppt_tsc && packet.type != ppt_mode &&
            packet.type != ppt_psbend && packet.type != ppt_pad)
            return packet;
    }
    return (struct pt_packet){ppt_invalid};
}

static uint32_t block_of_packet(struct follower *follower, struct pt_packet packet, enum pt_packet_type type)
{
    static const uint8_t updated_bits[] = {[pt_ipc_update_16] = 16,
                                           [pt_ipc_update_32] = 32,
                                           [pt_ipc_update_48] = 48,
                                           [pt_ipc_sext_48] = 48,
                                           [pt_ipc_full] = 64};
    const struct pt_packet_ip *ip = &packet.payload.ip;
    if (packet.type != type || ip->ipc == pt_ipc_suppressed)
        return fail(follower, -pte_bad_query);
    uint64_t mask = low_bits(updated_bits[ip->ipc]);
    uint64_t high = ip->ipc == pt_ipc_sext_48 ? -(ip->ip >> 47 & 1) : follower->last_address;
    return block_at(follower, follower->last_address = (high & ~mask) | (ip->ip & mask));
}

/* No branch may be left over from before it. */
static uint32_t block_of_next_packet(struct follower *follower, enum pt_packet_type type)
{
    return follower->branches.bit_size ? fail(follower, -pte_bad_query)
                                       : block_of_packet(follower, next_packet(follower), type);
}

static bool take_branch(struct follower *follower)
{
    return follower->branches.payload >> --follower->branches.bit_size & 1;
}

static uint32_t follow_return(struct follower *follower)
{
    if (!follower->branches.bit_size) {
        struct pt_packet packet = next_packet(follower);
        if (!follower->branches.bit_size)
            return block_of_packet(follower, packet, ppt_tip);
    }
    if (!take_branch(follower) || !follower->caller_count)
        return fail(follower, -pte_bad_retcomp);
    follower->caller_count--;
    return successor(follower, follower->callers[--follower->caller_top % RETURN_STACK_DEPTH], false);
}

static uint32_t follow_block(struct follower *follower, uint32_t number)
{
    const struct basic_block *block = numbered(follower, number);
    if (block->flow == FLOW_CONDITIONAL) {
        if (!follower->branches.bit_size)
            next_packet(follower);
        return follower->branches.bit_size ? successor(follower, number, take_branch(follower))
                                           : fail(follower, -pte_bad_query);
    }
    if (block->flow == FLOW_INDIRECT_CALL || (block->flow == FLOW_CALL && block->target != block->end)) {
        follower->callers[follower->caller_top++ % RETURN_STACK_DEPTH] = number;
        follower->caller_count = MIN(follower->caller_count + 1, RETURN_STACK_DEPTH);
    }
    switch (block->flow) {
    case FLOW_RETURN:
        return follow_return(follower);
    case FLOW_INDIRECT_CALL:
    case FLOW_INDIRECT_JUMP:
        return block_of_next_packet(follower, ppt_tip);
    case FLOW_SYSTEM_CALL:
        return follower->branches.bit_size || next_packet(follower).type != ppt_tip_pgd
                   ? fail(follower, -pte_bad_query)
                   : block_of_next_packet(follower, ppt_tip_pge);
    default:
        return successor(follower, number, block->flow != FLOW_NEXT);
    }
}

static void follow(struct follower *follower, uint32_t left)
{
    struct decoding *decoding = follower->decoding;
    for (uint32_t number = block_of_next_packet(follower, ppt_fup); number && !decoding->failed;
         number = follow_block(follower, number)) {
        struct basic_block *block = numbered(follower, number);
        if (!block->never_changed && (!block->is_read || block->generation != decoding->generation))
            read_block(decoding, block);
        if (!block->count) {
            decoding->unreadable = block->address;
            fail(follower, block->lacks_code ? -pte_nomap : -pte_bad_insn);
            return;
        }
        path_add_block(decoding, block->address, MIN(block->count, left));
        if (left <= block->count)
            return;
        left -= block->count;
    }
}

int follow_counted_chunk(struct decoding *decoding, const struct chunk *chunk)
{
    uint8_t *trace = (uint8_t *)chunk->trace;
    if (!packets_start_with_sync_point(trace, chunk->note.trace_size))
        return -pte_nosync;
    struct pt_config config = {.size = sizeof config, .begin = trace, .end = trace + chunk->note.trace_size};
    struct follower follower = {decoding, pt_pkt_alloc_decoder(&config)};
    if (!follower.packets)
        decoding->failed = !FAIL_NO_MEMORY(decoding->error);
    else if ((follower.status = pt_pkt_sync_set(follower.packets, 0)) == 0)
        follow(&follower, chunk->note.instruction_count);
    pt_pkt_free_decoder(follower.packets);
    return follower.status;
}

#include "dump/pt/packets.h"

#include "base/util.h"
#include "dump/pt/tidy.h"

enum {
    CLOSING_SIZE = 16,
    LONGEST_PACKET = 16,
};

static struct pt_config config_over(const uint8_t *trace, size_t size)
{
    return (struct pt_config){
        .size = sizeof(struct pt_config), .begin = (uint8_t *)trace, .end = (uint8_t *)trace + size};
}

bool packets_have_sync_point(const uint8_t *trace, size_t size)
{
    struct pt_config config = config_over(trace, size);
    struct pt_packet_decoder *decoder = size ? pt_pkt_alloc_decoder(&config) : NULL;
    bool found = decoder && pt_pkt_sync_forward(decoder) >= 0;
    pt_pkt_free_decoder(decoder);
    return found;
}

bool packets_start_with_sync_point(const uint8_t *trace, size_t size)
{
    return size >= LONGEST_PACKET && trace[0] == 0x02 && trace[1] == 0x82 &&
           memcmp(trace, trace + 2, LONGEST_PACKET - 2) == 0;
}

bool packet_append(byte_array *trace, struct pt_packet packet)
{
    if (!array_reserve(trace, LONGEST_PACKET))
        return false;
    struct pt_config config = config_over(trace->items + trace->count, LONGEST_PACKET);
    struct pt_encoder *encoder = pt_alloc_encoder(&config);
    if (!encoder)
        return false;
    int size = pt_enc_next(encoder, &packet);
    trace->count += MAX(size, 0);
    pt_free_encoder(encoder);
    return true;
}

struct ending {
    uint64_t size;
    bool is_enabled;
    bool in_header;   /* between PSB and PSBEND */
    bool owes_fup;    /* the next FUP belongs to a packet before it */
    bool interrupted; /* a FUP awaits its TIP */
};

static void note_packet(struct ending *ending, const struct pt_packet *packet)
{
    switch (packet->type) {
    case ppt_psb:
        *ending = (struct ending){ending->size, .in_header = true};
        break;
    case ppt_psbend:
        ending->in_header = false;
        break;
    case ppt_fup:
        ending->interrupted = !ending->in_header && !ending->owes_fup;
        ending->is_enabled = true;
        ending->owes_fup = false;
        break;
    case ppt_tip:
    case ppt_tip_pge:
    case ppt_tip_pgd:
        *ending = (struct ending){ending->size, .is_enabled = packet->type != ppt_tip_pgd};
        break;
    case ppt_ovf:
        *ending = (struct ending){ending->size, .owes_fup = true};
        break;
    case ppt_mode:
        ending->owes_fup |= packet->payload.mode.leaf == pt_mol_tsx && !ending->in_header;
        break;
    case ppt_ptw:
        ending->owes_fup = packet->payload.ptw.ip;
        break;
    case ppt_exstop:
        ending->owes_fup = packet->payload.exstop.ip;
        break;
    default:
        break;
    }
}

/* Reads from the last PSB, or from the one before if the last one's header is cut. */
static struct ending find_ending(const uint8_t *trace, size_t size, bool may_go_back)
{
    struct ending ending = {size};
    struct pt_config config = config_over(trace, size);
    struct pt_packet_decoder *decoder = size ? pt_pkt_alloc_decoder(&config) : NULL;
    uint64_t sync = size;
    int status = decoder ? pt_pkt_sync_backward(decoder) : -pte_eos;
    if (status >= 0) {
        pt_pkt_get_sync_offset(decoder, &sync);
        ending.size = sync;
    }
    for (struct pt_packet packet;
         status >= 0 && (status = pt_pkt_next(decoder, &packet, sizeof packet)) >= 0;) {
        note_packet(&ending, &packet);
        ending.size += status;
    }
    pt_pkt_free_decoder(decoder);
    if (status != -pte_eos)
        return (struct ending){size};
    return ending.in_header && may_go_back ? find_ending(trace, sync, false) : ending;
}

uint8_t *packets_close(const uint8_t *trace, size_t size, const uint64_t *rip, size_t *closed_size)
{
    uint8_t *copy = malloc(size + CLOSING_SIZE);
    if (!copy)
        return NULL;
    tidy_packets(memcpy(copy, trace, size), size);
    struct ending ending = find_ending(copy, size, true);
    *closed_size = ending.size;
    struct pt_config config = config_over(copy + ending.size, CLOSING_SIZE);
    struct pt_encoder *encoder =
        ending.is_enabled && (rip || ending.interrupted) ? pt_alloc_encoder(&config) : NULL;
    if (encoder && !ending.interrupted)
        *closed_size += pt_enc_next(encoder, &(struct pt_packet){ppt_fup, .payload.ip = {pt_ipc_full, *rip}});
    if (encoder)
        *closed_size +=
            pt_enc_next(encoder, &(struct pt_packet){ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed});
    pt_free_encoder(encoder);
    return copy;
}

#include "dump/import/bursts.h"

#include "base/util.h"
#include "dump/pt/packets.h"
#include "dump/pt/tidy.h"
#include "dump/pt/trace_clock.h"

struct cutting {
    struct bursts *bursts;
    struct trace_clock clock;
    uint64_t time;
    size_t first_undated; /* the bursts from this one on await the next time */
    bool is_open;         /* the last burst is still growing */
    bool in_header, is_synced, after_overflow;
    uint64_t header_address; /* where the last PSB stood, until something else is known */
    uint64_t last_read, last_written;
    /* What damage takes us back to: the state at the last PSB. */
    size_t synced_count, synced_size;
    uint64_t synced_time;
    bool out_of_memory;
};

static bool is_user(uint64_t address)
{
    return (int64_t)address > 0;
}

static bool append_header(byte_array *trace, uint64_t time, uint64_t address)
{
    return packet_append(trace, (struct pt_packet){ppt_psb}) &&
           (!time || packet_append(trace, (struct pt_packet){ppt_tsc, .payload.tsc.tsc = time})) &&
           packet_append(trace,
                         (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}}) &&
           (!address ||
            packet_append(trace, (struct pt_packet){ppt_fup, .payload.ip = {pt_ipc_full, address}})) &&
           packet_append(trace, (struct pt_packet){ppt_psbend});
}

static void put(struct cutting *cutting, struct pt_packet packet)
{
    cutting->out_of_memory |= !packet_append(&cutting->bursts->bytes, packet);
}

/* An address of 0 is one that the trace leaves out. */
static void put_address(struct cutting *cutting, enum pt_packet_type type, uint64_t address)
{
    uint64_t changed = address ^ cutting->last_written;
    enum pt_ip_compression form = !address                               ? pt_ipc_suppressed
                                  : type == ppt_tip_pge || changed >> 32 ? pt_ipc_full
                                  : changed >> 16                        ? pt_ipc_update_32
                                                                         : pt_ipc_update_16;
    put(cutting, (struct pt_packet){type, .payload.ip = {form, address}});
    cutting->last_written = address ?: cutting->last_written;
}

static uint64_t read_address(struct cutting *cutting, struct pt_packet_ip packet)
{
    static const uint8_t widths[] = {[pt_ipc_update_16] = 16,
                                     [pt_ipc_update_32] = 32,
                                     [pt_ipc_sext_48] = 48,
                                     [pt_ipc_update_48] = 48,
                                     [pt_ipc_full] = 64};
    if (packet.ipc == pt_ipc_suppressed)
        return 0;
    uint64_t given = low_bits(widths[packet.ipc]);
    uint64_t rest = packet.ipc == pt_ipc_sext_48 ? -(packet.ip >> 47 & 1) : cutting->last_read;
    return cutting->last_read = (packet.ip & given) | (rest & ~given);
}

static void close_burst(struct cutting *cutting)
{
    struct bursts *bursts = cutting->bursts;
    if (cutting->is_open)
        array_last(&bursts->list).size = bursts->bytes.count - array_last(&bursts->list).offset;
    cutting->is_open = false;
    cutting->header_address = 0;
}

static bool add_burst(struct cutting *cutting, enum burst_kind kind)
{
    close_burst(cutting);
    struct burst burst = {
        cutting->bursts->bytes.count, 0, cutting->time, cutting->time, UINT64_MAX, kind, cutting->is_synced};
    cutting->out_of_memory |= !array_push(&cutting->bursts->list, burst);
    return !cutting->out_of_memory;
}

static void open_burst(struct cutting *cutting, uint64_t address)
{
    if (cutting->is_open)
        add_burst(cutting, BURST_LOST);
    if (is_user(address) && (cutting->is_open = add_burst(cutting, BURST_RUN))) {
        put_address(cutting, ppt_tip_pge, address);
        cutting->is_synced = false;
    }
    cutting->header_address = 0;
}

/* Some CPUs name an address in a PSB just before tracing starts, so it counts only once the trace goes on. */
static void resume_from_header(struct cutting *cutting)
{
    if (cutting->is_open || !is_user(cutting->header_address))
        return;
    open_burst(cutting, cutting->header_address);
    if (cutting->is_open && cutting->time)
        array_last(&cutting->bursts->list).latest = cutting->time;
}

static void read_time(struct cutting *cutting, const struct pt_packet *packet)
{
    trace_clock_read(&cutting->clock, packet);
    if (cutting->clock.time <= cutting->time)
        return;
    cutting->time = cutting->clock.time;
    struct bursts *bursts = cutting->bursts;
    for (; cutting->first_undated < bursts->list.count; cutting->first_undated++) {
        struct burst *burst = &bursts->list.items[cutting->first_undated];
        if (burst->latest != UINT64_MAX)
            continue;
        burst->latest = cutting->time;
        burst->precedes_start = packet->type == ppt_tsc && !cutting->is_open;
        if (cutting->is_open && burst == &array_last(&bursts->list))
            burst->earliest = cutting->time;
    }
    if (cutting->is_open && !cutting->in_header)
        put(cutting, (struct pt_packet){ppt_tsc, .payload.tsc.tsc = cutting->time});
}

static void end_header(struct cutting *cutting)
{
    struct bursts *bursts = cutting->bursts;
    cutting->in_header = cutting->after_overflow = false;
    if (cutting->is_open && !is_user(cutting->header_address))
        add_burst(cutting, BURST_LOST);
    cutting->synced_count = bursts->list.count;
    cutting->synced_size = bursts->bytes.count;
    cutting->synced_time = cutting->time;
    cutting->is_synced = !cutting->is_open;
    if (cutting->is_open) {
        array_last(&bursts->list).size = bursts->bytes.count - array_last(&bursts->list).offset;
        cutting->out_of_memory |= !append_header(&bursts->bytes, cutting->time, cutting->header_address);
        cutting->last_written = cutting->header_address;
    }
}

/* The packets since the last PSB may have been misread well before the damage showed. */
static void drop_damage(struct cutting *cutting)
{
    struct bursts *bursts = cutting->bursts;
    bursts->list.count = cutting->synced_count;
    bursts->bytes.count = cutting->synced_size;
    cutting->first_undated = MIN(cutting->first_undated, bursts->list.count);
    cutting->time = cutting->synced_time;
    struct burst *last = &array_last(&bursts->list);
    last->size = MIN(last->size, bursts->bytes.count - last->offset);
    cutting->is_open = false;
    add_burst(cutting, BURST_LOST);
}

static void read_branch(struct cutting *cutting, const struct pt_packet *packet)
{
    uint64_t address = read_address(cutting, packet->payload.ip);
    bool resumes = packet->type == ppt_tip_pge || (packet->type == ppt_fup && cutting->after_overflow);
    cutting->after_overflow = false;
    if (cutting->in_header) {
        cutting->header_address = address;
        return;
    }
    if (!resumes)
        resume_from_header(cutting);
    if (resumes || (packet->type == ppt_tip && !cutting->is_open)) {
        open_burst(cutting, address);
    } else if (cutting->is_open &&
               (packet->type == ppt_tip_pgd || (packet->type == ppt_tip && !is_user(address)))) {
        put_address(cutting, ppt_tip_pgd, is_user(address) ? address : 0);
        close_burst(cutting);
    } else if (cutting->is_open) {
        put_address(cutting, packet->type, address);
    }
}

static void read_packet(struct cutting *cutting, const struct pt_packet *packet)
{
    switch (packet->type) {
    case ppt_psb:
        resume_from_header(cutting);
        cutting->in_header = true;
        cutting->last_read = cutting->header_address = 0;
        break;
    case ppt_psbend:
        end_header(cutting);
        break;
    case ppt_ovf:
        add_burst(cutting, BURST_OVERFLOW);
        trace_clock_read(&cutting->clock, packet);
        cutting->in_header = false;
        cutting->after_overflow = cutting->is_synced = true;
        break;
    case ppt_tsc:
    case ppt_tma:
    case ppt_mtc:
        read_time(cutting, packet);
        break;
    case ppt_fup:
    case ppt_tip:
    case ppt_tip_pge:
    case ppt_tip_pgd:
        read_branch(cutting, packet);
        break;
    case ppt_mode:
    case ppt_tnt_8:
    case ppt_tnt_64:
    case ppt_ptw:
    case ppt_exstop:
        if (cutting->in_header || (packet->type == ppt_mode && packet->payload.mode.leaf == pt_mol_exec))
            break;
        resume_from_header(cutting);
        if (cutting->is_open)
            put(cutting, *packet);
        break;
    default:
        break;
    }
}

static bool visit_packet(void *context, const struct pt_packet *packet)
{
    struct cutting *cutting = context;
    if (packet)
        read_packet(cutting, packet);
    else
        drop_damage(cutting);
    return !cutting->out_of_memory;
}

bool find_bursts(const struct stream *stream, const struct note_cpu *cpu, struct bursts *bursts)
{
    struct cutting cutting = {bursts, {cpu}, .first_undated = bursts->list.count};
    uint8_t *bytes = stream->bytes.items;
    size_t start = 0;
    while (start < stream->bytes.count && !bytes[start])
        start++;
    /* A ring that has wrapped starts anywhere. */
    bool is_whole = start == stream->bytes.count ||
                    packets_start_with_sync_point(bytes + start, stream->bytes.count - start);
    for (size_t i = 0, end; stream->bytes.count && i <= stream->losses.count; i++, start = end) {
        end = MAX(start, i < stream->losses.count ? stream->losses.items[i] : stream->bytes.count);
        if (!add_burst(&cutting, is_whole && !i ? BURST_BEFORE : BURST_LOST))
            return false;
        cutting.synced_count = bursts->list.count;
        cutting.synced_size = bursts->bytes.count;
        cutting.synced_time = cutting.time;
        cutting.clock = (struct trace_clock){cpu};
        tidy_packets(bytes + start, end - start);
        if (!for_each_packet(bytes + start, end - start, visit_packet, &cutting))
            return false;
    }
    return add_burst(&cutting, BURST_AFTER);
}

bool append_burst(const struct bursts *bursts, const struct burst *burst, uint64_t time, byte_array *trace)
{
    if (burst->follows_sync || !trace->count
            ? !append_header(trace, time, 0)
            : time && !packet_append(trace, (struct pt_packet){ppt_tsc, .payload.tsc.tsc = time}))
        return false;
    return array_append(trace, bursts->bytes.items + burst->offset, burst->size);
}

void bursts_free(struct bursts *bursts)
{
    array_free(&bursts->list);
    array_free(&bursts->bytes);
}

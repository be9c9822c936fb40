#include "dump/pt/trace_clock.h"

#include "base/util.h"

/* An MTC packet has 8 bits of the crystal clock, and a TMA packet its lowest 16. */
static void read_crystal(struct trace_clock *clock, uint64_t bits)
{
    const struct note_cpu *cpu = clock->cpu;
    if (!clock->base || !cpu->cpuid_15_eax || cpu->mtc_frequency > 15)
        return;
    uint64_t crystal = bits << cpu->mtc_frequency;
    unsigned width = clock->crystal_ticks ? cpu->mtc_frequency + 8 : MIN(cpu->mtc_frequency + 8, 16);
    clock->crystal_ticks += (crystal - clock->crystal) & low_bits(width);
    clock->crystal = crystal;
    clock->time =
        MAX(clock->time, clock->base + clock->crystal_ticks * cpu->cpuid_15_ebx / cpu->cpuid_15_eax);
}

void trace_clock_read(struct trace_clock *clock, const struct pt_packet *packet)
{
    if (packet->type == ppt_tsc)
        *clock = (struct trace_clock){clock->cpu, packet->payload.tsc.tsc};
    else if (packet->type == ppt_tma && clock->time)
        *clock = (struct trace_clock){clock->cpu, clock->time, clock->time - packet->payload.tma.fc,
                                      packet->payload.tma.ctc};
    else if (packet->type == ppt_mtc)
        read_crystal(clock, packet->payload.mtc.ctc);
    else if (packet->type == ppt_ovf)
        clock->base = 0; /* the lost packets may have spanned a wrap */
}

static void free_decoder(struct pt_packet_decoder **decoder)
{
    pt_pkt_free_decoder(*decoder);
}

bool for_each_packet(const uint8_t *trace, size_t size,
                     bool (*visit)(void *context, const struct pt_packet *packet), void *context)
{
    for (uint64_t done = 0, read = 0; done < size; done += read + 1) {
        struct pt_config config = {
            .size = sizeof config, .begin = (uint8_t *)trace + done, .end = (uint8_t *)trace + size};
        CLEANUP(free_decoder) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
        if (!decoder || pt_pkt_sync_forward(decoder) < 0)
            return decoder;
        int status;
        for (struct pt_packet packet; (status = pt_pkt_next(decoder, &packet, sizeof packet)) >= 0;)
            if (!visit(context, &packet))
                return false;
        if (status == -pte_eos)
            break;
        if (!visit(context, NULL))
            return false;
        pt_pkt_get_offset(decoder, &read);
    }
    return true;
}

struct dating {
    struct trace_clock clock;
    code_change_array *changes;
    size_t next;
};

static bool date_changes(void *context, const struct pt_packet *packet)
{
    struct dating *dating = context;
    uint64_t before = dating->clock.time;
    if (packet)
        trace_clock_read(&dating->clock, packet);
    struct code_change *changes = dating->changes->items;
    for (; dating->next < dating->changes->count && changes[dating->next].time <= dating->clock.time;
         dating->next++)
        changes[dating->next].last_reading = before;
    return true;
}

bool find_code_changes(const struct dump *dump, const uint8_t *trace, size_t size, code_change_array *changes)
{
    array_for_each (mapping, &dump->mappings)
        if (mapping->note.end_time &&
            !array_push(changes,
                        (struct code_change){mapping->note.end_time, 0, mapping->note.last_generation + 1}))
            return false;
    array_sort(changes, compare_leading_numbers);
    struct dating dating = {{&dump->cpu}, changes};
    if (changes->count && !for_each_packet(trace, size, date_changes, &dating))
        return false;
    for (; dating.next < changes->count; dating.next++)
        changes->items[dating.next].last_reading = dating.clock.time;
    return true;
}

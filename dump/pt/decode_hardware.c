/* Decoding a trace as hardware leaves it. It shows only that user mode was left and entered again, so what
 * the kernel did in between is read off the two addresses. */
#include <errno.h>

#include "base/user_registers.h"
#include "base/util.h"
#include "dump/pt/decoding.h"
#include "dump/pt/packets.h"
#include "dump/pt/trace_clock.h"

enum {
    /* The decoder reads ahead and the CPU holds branches back, so a time may be this many blocks off. */
    TIME_SLACK = 128,
    MAX_NESTED_SIGNALS = 32,
    /* A loop with no conditional branch needs no packets, and would never end. */
    MAX_BLOCKS_WITHOUT_PACKETS = 1 << 12,
};

enum departure {
    NOT_LEFT,
    LEFT_AT_ADDRESS, /* an interrupt or a fault before `address` */
    LEFT_BY_CALL,    /* a system call at `address` */
    LEFT_UNSEEN,
};

struct follower {
    struct decoding *decoding;
    struct pt_block_decoder *decoder;
    struct pt_block last;
    code_change_array changes;
    enum departure departure;
    uint64_t address;
    bool sees_ptwrite;
    struct map silent_loops;                                /* 1 plus the answer of may_hide_rounds */
    size_t diversions[MAX_NESTED_SIGNALS], diversion_count; /* events that may yet prove to be signals */
    uint64_t diverted_from[MAX_NESTED_SIGNALS];
    uint64_t transaction_start, synced_at;
    uint64_t time, pending_start, offset;
    uint64_t recent_indices[TIME_SLACK];
    size_t block_count, pending_start_block, blocks_without_packets;
};

static bool is_signal_return(const struct follower *follower)
{
    /* mov $15, %eax or %rax, as every libc's trampoline has it. */
    uint8_t code[5];
    return dump_read_code(follower->decoding->dump, follower->decoding->generation,
                          follower->address - sizeof code, code, sizeof code) == sizeof code &&
           (code[0] == 0xb8 || code[0] == 0xc0) && memcmp(code + 1, "\x0f\0\0\0", 4) == 0;
}

/* Of `int3`, `int1` or `int n` at `address`, or 0. */
static unsigned interrupt_length(const struct follower *follower, uint64_t address)
{
    uint8_t opcode = 0;
    dump_read_code(follower->decoding->dump, follower->decoding->generation, address, &opcode, 1);
    return opcode == 0xcd ? 2 : opcode == 0xcc || opcode == 0xf1;
}

static uint64_t end_of_call(const struct follower *follower, uint64_t address)
{
    return address + (interrupt_length(follower, address) ?: SYSTEM_CALL_LENGTH);
}

/* A software interrupt is reported as if something had come before it. It ran if the thread has moved on. */
static void complete_interrupt(struct follower *follower, uint64_t next_address)
{
    if (follower->departure == LEFT_AT_ADDRESS && next_address != follower->address &&
        interrupt_length(follower, follower->address)) {
        path_add_block(follower->decoding, follower->address, 1);
        follower->departure = LEFT_BY_CALL;
    }
}

static void divert(struct follower *follower, uint64_t resume_address)
{
    if (follower->diversion_count == MAX_NESTED_SIGNALS)
        follower->diversion_count = 0;
    follower->diverted_from[follower->diversion_count] = follower->address;
    follower->diversions[follower->diversion_count++] = follower->decoding->path->events.count;
    path_add_event(follower->decoding, PATH_DIVERSION, resume_address, 0);
}

/* Coming back to where a diversion began proves that it was a signal. Going elsewhere may hide another. */
static void return_from_signal(struct follower *follower, uint64_t to)
{
    for (size_t i = follower->diversion_count; i-- && !follower->decoding->failed;) {
        struct path_event *event = &follower->decoding->path->events.items[follower->diversions[i]];
        if (to == follower->diverted_from[i] ||
            (!event->address && to == end_of_call(follower, follower->diverted_from[i]))) {
            event->kind = PATH_SIGNAL;
            follower->diversion_count = i;
            return;
        }
    }
    path_add_event(follower->decoding, PATH_DIVERSION, 0, 0);
}

static void enter_at(struct follower *follower, uint64_t address)
{
    struct path *path = follower->decoding->path;
    complete_interrupt(follower, address);
    if (follower->departure == LEFT_UNSEEN && address != follower->address)
        path_add_gap(follower->decoding, GAP_NOT_RECORDED);
    else if (follower->departure == LEFT_AT_ADDRESS && address != follower->address)
        divert(follower, follower->address);
    else if (follower->departure == LEFT_BY_CALL && is_signal_return(follower))
        return_from_signal(follower, address);
    else if (follower->departure == LEFT_BY_CALL && address == follower->address)
        path_truncate(path, path->instruction_count - 1); /* the kernel restarts the call */
    else if (follower->departure == LEFT_BY_CALL && address != end_of_call(follower, follower->address))
        divert(follower, 0);
    follower->departure = NOT_LEFT;
}

static void leave(struct follower *follower, enum departure departure, uint64_t address)
{
    follower->departure = departure;
    follower->address = address;
}

static void lose_track(struct follower *follower)
{
    follower->departure = NOT_LEFT;
    follower->last.ninsn = 0;
    follower->pending_start = 0;
}

/* Only a time that has just changed says anything: it came with a packet. */
static void note_time(struct follower *follower, uint64_t time, bool is_in_place)
{
    struct decoding *decoding = follower->decoding;
    uint64_t now = decoding->path->instruction_count;
    if (time <= follower->time)
        return;
    follower->time = time;
    uint64_t ended =
        is_in_place ? now : MIN(follower->recent_indices[follower->block_count % TIME_SLACK], now);
    path_add_time(decoding, (struct path_time){ended, false, time});
    if (is_in_place) {
        path_add_time(decoding, (struct path_time){now, true, time});
    } else if (!follower->pending_start) {
        follower->pending_start = time;
        follower->pending_start_block = follower->block_count + TIME_SLACK;
    }
}

/* The decoder stops where it first reaches the address of an interruption. */
static void note_hidden_rounds(struct follower *follower, uint64_t address)
{
    /* Code that has changed may give another answer each time. */
    uint32_t known = follower->changes.count ? 0 : map_get(&follower->silent_loops, address);
    bool hides = known ? known - 1 : may_hide_rounds(follower->decoding, address, follower->sees_ptwrite);
    if (!known && !map_put(&follower->silent_loops, address, 1 + hides))
        follower->decoding->failed = !FAIL_NO_MEMORY(follower->decoding->error);
    if (hides)
        path_add_gap(follower->decoding, GAP_NOT_RECORDED);
}

static void follow_event(struct follower *follower, const struct pt_event *event)
{
    struct decoding *decoding = follower->decoding;
    uint64_t count = decoding->path->instruction_count;
    if (event->status_update) {
        follower->synced_at = count;
        return;
    }
    follower->blocks_without_packets = 0;
    switch (event->type) {
    case ptev_enabled:
        enter_at(follower, event->variant.enabled.ip);
        note_time(follower, event->has_tsc ? event->tsc : 0, true);
        break;
    case ptev_disabled:
        if (follower->last.ninsn && follower->last.iclass == ptic_far_call)
            leave(follower, LEFT_BY_CALL, follower->last.end_ip);
        else
            leave(follower, LEFT_UNSEEN, event->ip_suppressed ? 0 : event->variant.disabled.ip);
        follower->last.ninsn = 0;
        break;
    case ptev_async_disabled:
        note_hidden_rounds(follower, event->variant.async_disabled.at);
        leave(follower, LEFT_AT_ADDRESS, event->variant.async_disabled.at);
        break;
    case ptev_async_branch:
    case ptev_overflow:
        path_add_gap(decoding, event->type == ptev_overflow ? GAP_OVERFLOW : GAP_NOT_RECORDED);
        lose_track(follower);
        break;
    case ptev_tsx:
        if (event->variant.tsx.speculative)
            follower->transaction_start = count;
        else if (event->variant.tsx.aborted)
            path_truncate(decoding->path, MIN(follower->transaction_start, count));
        break;
    case ptev_ptwrite:
        follower->sees_ptwrite = true;
        if (count)
            path_add_fact(decoding, (struct fact){event->variant.ptwrite.payload, count - 1,
                                                  .kind = FACT_LOADED, .size = event->variant.ptwrite.size});
        break;
    default:
        break;
    }
}

/* Or 0. */
static uint64_t decoder_time(const struct follower *follower)
{
    uint64_t time;
    uint32_t lost_mtc, lost_cyc; /* libipt 2.1 insists on them */
    return pt_blk_time(follower->decoder, &time, &lost_mtc, &lost_cyc) < 0 ? 0 : time;
}

static void find_generation(struct follower *follower)
{
    uint64_t time = decoder_time(follower);
    const struct code_change *changes = follower->changes.items;
    size_t surely = FIRST_WHERE(i, follower->changes.count, changes[i].time > time);
    size_t possibly = FIRST_WHERE(i, follower->changes.count, changes[i].last_reading > time);
    follower->decoding->generation = surely ? changes[surely - 1].generation : 0;
    follower->decoding->latest_generation = possibly ? changes[possibly - 1].generation : 0;
}

static int follow_block(struct follower *follower)
{
    struct decoding *decoding = follower->decoding;
    struct pt_block block;
    if (follower->changes.count)
        find_generation(follower);
    int status = next_block(decoding, follower->decoder, &block);
    if (!block.ninsn)
        return status < 0 || status & pts_event_pending ? status : -pte_eos;
    path_add_block(decoding, block.ip, block.ninsn);
    follower->last = block;
    follower->recent_indices[follower->block_count++ % TIME_SLACK] = decoding->path->instruction_count;
    if (follower->pending_start && follower->block_count == follower->pending_start_block) {
        path_add_time(decoding,
                      (struct path_time){decoding->path->instruction_count, true, follower->pending_start});
        follower->pending_start = 0;
    }
    if (!(status & pts_event_pending))
        note_time(follower, decoder_time(follower), false);
    if (block.iclass == ptic_cond_jump || block.iclass == ptic_return) {
        follower->blocks_without_packets = 0;
    } else if (++follower->blocks_without_packets % MAX_BLOCKS_WITHOUT_PACKETS == 0) {
        uint64_t offset = 0;
        pt_blk_get_offset(follower->decoder, &offset);
        if (offset == follower->offset && follower->blocks_without_packets > MAX_BLOCKS_WITHOUT_PACKETS)
            return -pte_bad_query;
        follower->offset = offset;
    }
    return status;
}

/* Returns the status that ended the stretch. */
static int follow_from_sync(struct follower *follower, int status)
{
    follower->synced_at = follower->decoding->path->instruction_count;
    while (status >= 0 && !follower->decoding->failed) {
        struct pt_event event;
        if (!(status & pts_event_pending))
            status = status & pts_eos ? -pte_eos : follow_block(follower);
        else if ((status = pt_blk_event(follower->decoder, &event, sizeof event)) >= 0 || status == -pte_eos)
            follow_event(follower, &event);
    }
    return status;
}

static void meet_core(struct follower *follower, const struct dump_thread *thread)
{
    struct path *path = follower->decoding->path;
    uint64_t rip = thread->registers[R_RIP];
    int64_t result = thread->registers[R_RAX];
    bool is_blocked = thread->system_call >= 0 && (is_restart_result(result) || result == -ENOSYS);
    complete_interrupt(follower, rip);
    if (follower->departure == LEFT_BY_CALL && is_blocked && rip == follower->address + SYSTEM_CALL_LENGTH) {
        path_truncate(path, path->instruction_count - 1);
        path->in_system_call = true;
        rip = follower->address;
    } else if (follower->departure == NOT_LEFT) {
        path_add_gap(follower->decoding, GAP_NOT_RECORDED);
    } else if (follower->departure != LEFT_UNSEEN || follower->address) {
        size_t events = path->events.count;
        enter_at(follower, rip);
        /* With no instruction after it, a diversion is as likely a trace that does not belong here. */
        if (path->events.count > events && !follower->decoding->failed)
            array_last(&path->events) =
                (struct path_event){path->instruction_count, PATH_GAP, 0, GAP_NOT_RECORDED};
    }
    path->next_address = rip;
}

static void end_without_core(struct follower *follower)
{
    follower->decoding->path->next_address = follower->departure == LEFT_BY_CALL
                                                 ? end_of_call(follower, follower->address)
                                             : follower->departure == NOT_LEFT ? 0
                                                                               : follower->address;
}

void decode_hardware_chunk(struct decoding *decoding, const struct chunk *chunk,
                           const struct dump_thread *thread)
{
    size_t size;
    AUTO_FREE uint8_t *trace =
        packets_close(chunk->trace, chunk->note.trace_size, thread ? &thread->registers[R_RIP] : NULL, &size);
    if (!trace) {
        decoding->failed = !FAIL_NO_MEMORY(decoding->error);
        return;
    }
    struct follower follower = {decoding, open_block_decoder(decoding, trace, size)};
    if (!find_code_changes(decoding->dump, trace, size, &follower.changes))
        decoding->failed = !FAIL_NO_MEMORY(decoding->error);
    for (int status; !decoding->failed && (status = pt_blk_sync_forward(follower.decoder)) != -pte_eos;) {
        if ((status = follow_from_sync(&follower, status)) == -pte_eos)
            break;
        /* Damage may have led the decoder astray well before it noticed. */
        if (status != -pte_nomap)
            path_truncate(decoding->path, MIN(follower.synced_at, decoding->path->instruction_count));
        if (decoding->path->instruction_count || decoding->path->from_thread_start || status == -pte_nomap)
            path_add_failure(decoding, status);
        lose_track(&follower);
    }
    if (thread && !decoding->failed)
        meet_core(&follower, thread);
    else if (!decoding->failed)
        end_without_core(&follower);
    array_free(&follower.changes);
    map_free(&follower.silent_loops);
    pt_blk_free_decoder(follower.decoder);
}

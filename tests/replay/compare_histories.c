/* Compares a dump's replayed history with its ring, at every step that the ring has: the replay must know all
 * that the ring knows exactly, and agree. Prints how many steps, signals and accesses it compared. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libreverse/reverse.h"

enum {
    SLOW_PERIOD = 211, /* of the questions that take the replayer to their step */
    STACK_DEPTH = 64,
};

static rv_history *ring, *replay;
static rv_position at;
static unsigned long signals, accesses;

#define EXPECT(condition)                                                                                    \
    ((condition) ? (void)0 : (fprintf(stderr, "position %ld: not so that %s\n", at, #condition), exit(1)))

static bool agrees(rv_value of_ring, rv_value replayed)
{
    return !(of_ring.exact & ((of_ring.bits ^ replayed.bits) | ~replayed.exact));
}

static void compare_registers(int tid, unsigned count)
{
    for (unsigned reg = 0; reg < count; reg++) {
        rv_value replayed = rv_read_register(replay, at, tid, reg);
        EXPECT(reg > RV_GS_BASE || replayed.exact == UINT64_MAX);
        rv_value of_ring = rv_read_register(ring, at, tid, reg);
        if (!agrees(of_ring, replayed))
            fprintf(stderr, "register %u is %lx, and not %lx\n", reg, replayed.bits, of_ring.bits);
        EXPECT(agrees(of_ring, replayed));
    }
}

static void compare_accesses(void)
{
    rv_access ours, theirs, found;
    size_t index = 0;
    for (; rv_get_access(ring, at, index, &theirs); index++, accesses++) {
        if (theirs.trust != RV_EXACT)
            return;
        EXPECT(rv_get_access(replay, at, index, &ours) && ours.trust == RV_EXACT && ours.kind == theirs.kind);
        EXPECT(ours.address == theirs.address && ours.size == theirs.size &&
               agrees(theirs.value, ours.value));
        EXPECT(agrees(rv_read_value(ring, at, ours.address, 8), rv_read_value(replay, at, ours.address, 8)));
        /* The step before it that last wrote there, however far back. */
        rv_range range = {ours.address, ours.address + 1};
        rv_step writer;
        if (at % 8 == 0 && rv_find_access(ring, at, INT64_MIN, range, RV_WRITE, &theirs) &&
            rv_get_step(ring, theirs.position, &writer) && writer.kind < RV_STEP_SYSTEM_CALL)
            EXPECT(rv_find_access(replay, at, INT64_MIN, range, RV_WRITE, &found) &&
                   found.position == theirs.position);
    }
    EXPECT(!rv_get_access(replay, at, index, &ours));
}

static void compare_places(int tid)
{
    char ours[160] = "", theirs[160] = "";
    EXPECT(rv_disassemble(replay, at, ours, sizeof ours) == rv_disassemble(ring, at, theirs, sizeof theirs));
    EXPECT(strcmp(ours, theirs) == 0);
    EXPECT(strcmp(rv_locate_step(replay, at).function ?: "", rv_locate_step(ring, at).function ?: "") == 0);
    rv_frame our_frames[STACK_DEPTH], their_frames[STACK_DEPTH];
    size_t count = rv_get_stack(replay, at, tid, our_frames, STACK_DEPTH);
    size_t their_count = rv_get_stack(ring, at, tid, their_frames, STACK_DEPTH);
    for (size_t i = 0; i < their_count && their_frames[i].trust == RV_EXACT; i++)
        EXPECT(i < count && our_frames[i].pc == their_frames[i].pc && our_frames[i].trust == RV_EXACT &&
               agrees(their_frames[i].frame_address, our_frames[i].frame_address));
}

int main(int argc, char **argv)
{
    rv_error error = {"usage: compare_histories DUMP [LAST]"};
    if (argc < 2 ||
        !(ring = rv_open(argv[1], &(rv_options){sizeof(rv_options), .no_replay = true}, &error)) ||
        !(replay = rv_open(argv[1], NULL, &error)) || !rv_use_replay(replay, NULL, 0, &error))
        return fprintf(stderr, "%s\n", error.message), 1;
    rv_position first = rv_get_process(ring)->start, dense = argc > 2 ? -strtol(argv[2], NULL, 10) : 0;
    rv_step ours, theirs;
    for (at = first; rv_get_step(ring, at, &theirs); at++) {
        EXPECT(rv_get_step(replay, at, &ours) && ours.tid == theirs.tid && ours.pc == theirs.pc);
        EXPECT(ours.kind == theirs.kind && ours.length == theirs.length && ours.signal == theirs.signal);
        EXPECT(rv_frame_depth(replay, at, ours.tid) == rv_frame_depth(ring, at, ours.tid));
        signals += ours.kind == RV_STEP_SIGNAL;
        bool is_slow = at % SLOW_PERIOD == 0 || at >= dense;
        compare_registers(ours.tid, is_slow ? RV_ST0 + 16 : RV_RFLAGS + 1);
        if (is_slow)
            compare_places(ours.tid);
        /* The ring has only bounds on what the kernel wrote, and on a half-done `rep`. */
        if (is_slow && ours.kind < RV_STEP_SYSTEM_CALL && at < -1)
            compare_accesses();
    }
    if (!rv_check(ring, &error) || !rv_check(replay, &error))
        return fprintf(stderr, "%s\n", error.message), 1;
    printf("%ld %lu %lu\n", -first, signals, accesses);
    rv_close(ring);
    rv_close(replay);
}

#include "bench/baseline.h"

#include <Zydis/Zydis.h>
#include <time.h>

#include "base/util.h"
#include "dump/pt/decoding.h"

double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static uint64_t decode_instructions(struct decoding *decoding, const struct chunk *chunk)
{
    struct pt_config config = {sizeof config, (uint8_t *)chunk->trace,
                               (uint8_t *)chunk->trace + chunk->note.trace_size};
    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
    uint64_t count = 0;
    pt_insn_set_image(decoder, decoding->image);
    for (int status = pt_insn_sync_forward(decoder); status >= 0 && count < chunk->note.instruction_count;) {
        struct pt_event event;
        struct pt_insn instruction;
        count += !(status & pts_event_pending);
        status = status & pts_event_pending ? pt_insn_event(decoder, &event, sizeof event)
                                            : pt_insn_next(decoder, &instruction, sizeof instruction);
    }
    pt_insn_free_decoder(decoder);
    return count;
}

double instruction_decoder_rate(const char *path)
{
    struct error error;
    struct path warm_up = {0};
    struct decoding decoding = {dump_open(path, NULL, &error), &warm_up, &error};
    uint64_t count = 0;
    double seconds = 0;
    for (size_t i = 0; decoding.dump && i < decoding.dump->threads.count && (i || decoding_start(&decoding));
         i++) {
        array_for_each (chunk, &decoding.dump->traces.items[i].chunks) {
            /* Our own decoding gives libipt the code as sections, which is its fast way. */
            decoding.generation = chunk->note.generation;
            decode_counted_chunk(&decoding, chunk);
            double start = cpu_seconds();
            count += decode_instructions(&decoding, chunk);
            seconds += cpu_seconds() - start;
        }
    }
    path_free(&warm_up);
    if (decoding.dump)
        decoding_end(&decoding);
    dump_close(decoding.dump);
    return seconds ? count / seconds : 0;
}

unsigned call_length(const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    bool is_call = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &instruction)) &&
                   instruction.mnemonic == ZYDIS_MNEMONIC_CALL;
    return is_call ? instruction.length : 0;
}

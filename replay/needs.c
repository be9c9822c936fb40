/* What the replayer cannot do for itself. */
#include "base/util.h"
#include "dump/log/log.h"
#include "replay/process.h"
#include "translator/decoded.h"

#define LARGEST_SURVEY (UINT64_C(4) << 30)

static bool serve_chunk(struct replayer *replayer, struct message *message)
{
    const struct log_start *start = replayer->start;
    uint64_t stream = message->arguments[0], number = message->arguments[1];
    if (stream >= start->streams.count || number >= start->streams.items[stream].chunks.count)
        return replayer_distrust(replayer, NULL);
    const struct log_chunk *chunk = &start->streams.items[stream].chunks.items[number];
    /* A decoder trusts what it has written. */
    AUTO_FREE uint8_t *events = malloc(chunk->length + 1);
    if (!events)
        return replayer_fail(replayer, "memory ran out");
    if (!log_unpack_chunk(chunk, events) || !log_check_events(events, chunk->length))
        return replayer_fail(replayer, "its event log is damaged; get another copy of the dump");
    memcpy(replayer->payload, events, chunk->length);
    dump_pass_over(replayer->dump, chunk->frame.left);
    *message = (struct message){ANSWER, chunk->length};
    return true;
}

static bool serve_file(struct replayer *replayer, struct message *message)
{
    uint64_t size = message->arguments[2];
    enum log_reading reading =
        log_read_file(replayer->dump, message->arguments[0], message->arguments[1], replayer->payload, &size);
    *message = (struct message){ANSWER, reading == FILE_READ ? size : 0, {size}};
    return reading != FILE_DAMAGED ||
           replayer_fail(replayer, "its copy of a mapped file is damaged; get another copy of the dump");
}

static bool serve_forms(struct replayer *replayer, struct message *message)
{
    uint8_t code[DESCRIBED_BYTES];
    memcpy(code, replayer->payload, sizeof code);
    struct form *form = (struct form *)replayer->payload;
    struct decoded decoded;
    for (size_t done = 0; done < sizeof code && decode_instruction(code + done, sizeof code - done, &decoded);
         done += decoded.instruction.length) {
        struct form described = describe_form(&decoded);
        /* It has no use for our addresses. */
        described.refusal = described.refusal ? (const char *)1 : NULL;
        *form++ = described;
    }
    *message = (struct message){ANSWER, (uint8_t *)form - replayer->payload};
    return true;
}

static bool take_list(struct replayer *replayer, struct message *message)
{
    struct survey *survey = &replayer->survey;
    uint64_t list = message->arguments[0], size = message->size;
    *message = (struct message){ANSWER};
    if ((replayer->survey_size += size) > LARGEST_SURVEY)
        return replayer_fail(replayer, "the outline of its run outgrows the limit of 4 GiB");
    if (survey->step_count || list > LIST_TEXT)
        return replayer_distrust(replayer, NULL);
#define TAKES(which, name)                                                                                   \
    (list != (which) || array_append(&survey->name, replayer->payload, size / sizeof *survey->name.items))
    return (TAKES(LIST_THREADS, threads) && TAKES(LIST_RUNS, runs) && TAKES(LIST_SIGNALS, signals) &&
            TAKES(LIST_FRAME_EVENTS, frame_events) && TAKES(LIST_MAPPINGS, mappings) &&
            TAKES(LIST_OUTPUTS, outputs) && TAKES(LIST_TEXT, text)) ||
           replayer_fail(replayer, "memory ran out");
}

/* Of those that the recording machine had. */
static const char *missing_feature(const struct setup *setup)
{
    return setup->recorded_components & ~setup->components & 0xe0 ? "AVX-512" : NULL;
}

static bool take_failure(struct replayer *replayer, const struct message *message)
{
    uint64_t step = message->arguments[1], address = message->arguments[2];
    const char *feature = missing_feature(&replayer->setup);
    switch (message->arguments[0]) {
    case FAILURE_SANDBOX:
        return replayer_fail(replayer, "no sandbox could be set up for its code: %s", strerror((int)address));
    case FAILURE_MEMORY:
        return replayer_fail(replayer, "the replayer was stopped by the cap on its memory, after %lu steps",
                             step);
    case FAILURE_LOG:
        return replayer_fail(replayer, "its event log makes no sense after %lu steps", step);
    case FAILURE_ADDRESS:
        return replayer_fail(replayer, "it had memory at %#lx, where the replayer lies", address);
    case FAILURE_INSTRUCTION:
        return replayer_fail(replayer, "this processor lacks the instruction at %#lx%s%s", address,
                             feature ? "; replay it on one with " : "", feature ?: "");
    case FAILURE_FAULT:
        return replayer_fail(replayer, "the replay diverged after %lu steps: it faulted near %#lx", step,
                             address);
    case FAILURE_PATH:
        return replayer_fail(replayer,
                             "the replay diverged after %lu steps: at %#lx it had left the recorded path",
                             step, address);
    case FAILURE_REGISTERS:
        return replayer_fail(
            replayer, "the replay diverged after %lu steps: the system call at %#lx had other arguments",
            step, address);
    default:
        return replayer_distrust(replayer, NULL);
    }
}

bool serve_need(struct replayer *replayer, struct message *message)
{
    switch (message->kind) {
    case NEED_CHUNK:
        return serve_chunk(replayer, message);
    case NEED_FILE:
        return serve_file(replayer, message);
    case NEED_FORMS:
        return serve_forms(replayer, message);
    case TELL_LIST:
        return take_list(replayer, message);
    case TELL_FAILURE:
        return take_failure(replayer, message);
    default:
        return replayer_distrust(replayer, NULL);
    }
}

/* Source frames and variables. */
#include "libreverse/handle.h"

enum {
    MAX_FRAME = 1 << 20
};

struct held_variable {
    rv_variable shown;
    struct object object;
    const struct history *history;
};

rv_source_frame shown_frame(rv_history *handle, const struct source_frame *frame)
{
    return (rv_source_frame){frame->pc,
                             location_of(handle, frame->location),
                             frame->call == NO_INDEX ? 0 : position_of(handle, frame->call),
                             frame->is_exact ? RV_EXACT : RV_INFERRED,
                             frame->is_inlined,
                             frame->is_tail_caller,
                             is_own_frame(&handle->query, frame)};
}

/* To be freed. */
static struct source_frame *find_frames(rv_history *handle, rv_position position, int tid, size_t *count)
{
    uint32_t thread;
    struct source_frame *frames = *count <= MAX_FRAME ? calloc(*count + 1, sizeof *frames) : NULL;
    bool exists = frames && is_position(handle, position) && find_thread(handle, tid, &thread);
    *count = exists ? source_stack(&handle->query, thread, step_at(handle, position), frames, *count) : 0;
    return frames;
}

size_t rv_get_source_stack(rv_history *handle, rv_position position, int tid, rv_source_frame *frames,
                           size_t capacity)
{
    size_t count = MIN(capacity, MAX_FRAME);
    AUTO_FREE struct source_frame *found = find_frames(handle, position, tid, &count);
    for (size_t i = 0; i < count; i++)
        frames[i] = shown_frame(handle, &found[i]);
    return count;
}

bool rv_find_failure(rv_history *handle, rv_position *position)
{
    const rv_process *process = &handle->process;
    step_id end = step_at(handle, 0);
    const struct call *call =
        process->noticer && timeline_of(handle)->threads.count
            ? library_call_around(&handle->query, 0, end) ?: call_around(&handle->query, 0, end)
            : NULL;
    *position = call ? position_of(handle, call->step) : 0;
    return process->noticer || process->ending == RV_ENDED_SIGNAL || process->exit_status;
}

bool rv_get_own_frame(rv_history *handle, rv_position position, int tid, rv_source_frame *frame)
{
    uint32_t thread;
    struct source_frame own;
    if (!is_position(handle, position) || !find_thread(handle, tid, &thread) ||
        !own_frame_at(&handle->query, thread, step_at(handle, position), &own))
        return false;
    *frame = shown_frame(handle, &own);
    return true;
}

static rv_kind kind_of(const struct type *type)
{
    static const rv_kind kinds[] = {[TYPE_INTEGER] = RV_KIND_INTEGER, [TYPE_BOOLEAN] = RV_KIND_BOOLEAN,
                                    [TYPE_FLOAT] = RV_KIND_FLOAT,     [TYPE_ENUM] = RV_KIND_ENUM,
                                    [TYPE_POINTER] = RV_KIND_POINTER, [TYPE_REFERENCE] = RV_KIND_POINTER,
                                    [TYPE_ARRAY] = RV_KIND_ARRAY,     [TYPE_STRUCT] = RV_KIND_STRUCT,
                                    [TYPE_UNION] = RV_KIND_STRUCT,    [TYPE_OTHER] = RV_KIND_OTHER};
    return kinds[type->kind];
}

rv_variable *variable_of(rv_history *handle, const struct object *object)
{
    struct held_variable *held = malloc(sizeof *held);
    if (!held)
        return NULL;
    held->object = *object;
    held->history = handle->history;
    held->shown = (rv_variable){
        .name = object->name,
        .type_name = object->type->name,
        .kind = kind_of(object->type),
        .size = object->type->size,
        .child_count = object_child_count(object),
        .position = position_of(handle, object->step),
        .address =
            value_of(handle, object->residence == IN_MEMORY ? object->address : (struct partial_value){0}),
        .value = value_of(handle, object_value(&handle->query, object)),
        .is_signed = object->type->is_signed,
        .is_argument = object->is_parameter,
        .is_optimised_out = object->residence == OPTIMISED_OUT,
        .is_x87 = object->type->is_x87 && !object->type->is_complex,
        .bit_size = object->bit_size,
        .bit_offset = object->bit_offset,
        .bits_address = value_of(handle, object->bit_size ? object->address : (struct partial_value){0}),
        .register_count = object->register_count,
        .registers = {object->registers[0], object->registers[1]},
    };
    return &held->shown;
}

const struct object *object_behind(const rv_history *handle, const rv_variable *variable)
{
    const struct held_variable *held = (const struct held_variable *)variable;
    return held->history == handle->history ? &held->object : NULL;
}

void rv_free_variable(rv_variable *variable)
{
    free(variable);
}

rv_variable *rv_get_variable(rv_history *handle, rv_position position, int tid, size_t frame, size_t index)
{
    size_t count = frame + 1;
    AUTO_FREE struct source_frame *frames = find_frames(handle, position, tid, &count);
    const struct variable *variable = frame < count ? frame_variable(&frames[frame], index) : NULL;
    if (!variable)
        return NULL;
    struct frame_registers registers = frame_registers_of(&handle->query, frames, frame);
    struct object object = object_of_variable(&handle->query, &registers, variable);
    return variable_of(handle, &object);
}

rv_variable *rv_evaluate(rv_history *handle, rv_position position, int tid, size_t frame,
                         const char *expression, rv_error *error)
{
    size_t count = frame + 1;
    AUTO_FREE struct source_frame *frames = find_frames(handle, position, tid, &count);
    struct error cause = {"out of memory"};
    struct object object;
    rv_variable *variable = NULL;
    if (frame >= count) {
        error_set(&cause, "thread %d has no known frame %zu at position %ld", tid, frame, position);
    } else {
        struct frame_registers registers = frame_registers_of(&handle->query, frames, frame);
        if (object_of_expression(&handle->query, &registers, expression, &object, &cause))
            variable = variable_of(handle, &object);
    }
    if (!variable)
        pass_error(error, &cause);
    return variable;
}

rv_variable *rv_get_child(rv_history *handle, const rv_variable *variable, size_t index)
{
    const struct object *object = object_behind(handle, variable);
    bool is_open_ended = variable->kind == RV_KIND_POINTER
                             ? variable->child_count
                             : variable->kind == RV_KIND_ARRAY && !variable->size;
    if (!object || (index >= variable->child_count && !is_open_ended))
        return NULL;
    struct object child = object_child(&handle->query, object, index);
    return variable_of(handle, &child);
}

rv_variable *rv_get_member(rv_history *handle, const rv_variable *variable, const char *name)
{
    if (!object_behind(handle, variable))
        return NULL;
    struct object whole = *object_behind(handle, variable), member;
    if (variable->kind == RV_KIND_POINTER && variable->child_count)
        whole = object_child(&handle->query, &whole, 0);
    return object_member(&handle->query, &whole, name, &member) ? variable_of(handle, &member) : NULL;
}

rv_value rv_read_variable(rv_history *handle, const rv_variable *variable, uint64_t offset, unsigned size)
{
    const struct object *object = object_behind(handle, variable);
    if (!object || size - 1 >= 8 || offset > variable->size || size > variable->size - offset)
        return (rv_value){0};
    return value_of(handle, object_bits(&handle->query, object, 8 * offset, 8 * size));
}

bool rv_format_variable(rv_history *handle, const rv_variable *variable, char *text, size_t size)
{
    CLEANUP(close_text) FILE *stream = open_text(text, size);
    const struct object *object = object_behind(handle, variable);
    if (stream && object)
        object_print(&handle->query, object, stream);
    else if (stream)
        fputs("<unknown>", stream);
    return stream;
}

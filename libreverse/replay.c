/* How far a history reaches, and going over from the ring to the replay. */
#include "base/util.h"
#include "libreverse/handle.h"

const rv_replay *rv_get_replay(rv_history *handle)
{
    handle->replay = (rv_replay){RV_REPLAY_NONE, 0, -1, "this build has no replayer"};
    return &handle->replay;
}

bool rv_use_replay(rv_history *handle, rv_position *positions UNUSED, size_t count UNUSED, rv_error *error)
{
    struct error cause;
    error_set(&cause, "the run cannot be replayed, since %s", rv_get_replay(handle)->problem);
    return pass_error(error, &cause);
}

bool rv_get_output(const rv_history *handle UNUSED, size_t index UNUSED, rv_output *output UNUSED)
{
    return false;
}

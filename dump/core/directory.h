/* A directory stands before a run of chunk notes, and repeats what opening a dump needs of them. A reader can
 * then pass over the run, which for a file that is not in memory saves reading all of it. */
#pragma once

#include "base/cursor.h"
#include "dump/core/writer.h"

struct directory {
    struct cursor entries;
    struct cursor chunks; /* their notes */
};

/* From the body of its note, and the notes that follow. It takes its chunks from those. False, having taken
 * nothing, if it does not fit them, as when a tool has rewritten the notes. */
bool directory_open(struct directory *directory, struct cursor body, struct cursor *following);
/* False after the last. The chunk's index is the directory's copy. */
bool directory_next(struct directory *directory, struct chunk *chunk);

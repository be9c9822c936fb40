#include <string.h>

#include "recorder/recorder.h"

const struct backend *const recorder_backends[] = {&pt_backend, &translate_backend, &step_backend, NULL};

const struct backend *choose_backend(const char *name)
{
    for (const struct backend *const *backend = recorder_backends; *backend; backend++)
        if (strcmp((*backend)->name, name) == 0)
            return *backend;
    return &translate_backend;
}

/* For a build without Z3. */
#include "solver/terms/smt.h"

struct smt *smt_open(struct error *error)
{
    error_set(error, "this build has no solver; install Z3 (libz3-dev) and build again");
    return NULL;
}

void smt_close(struct smt *smt UNUSED)
{
}

void smt_solve(struct smt *smt UNUSED, const struct terms *terms UNUSED, const struct budget *budget UNUSED,
               struct query *queries UNUSED, size_t count UNUSED)
{
}

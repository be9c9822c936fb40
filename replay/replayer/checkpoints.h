/* Checkpoints, by which the run can go to any step. The first replay leaves lasting ones at intervals of
 * time. Going to a step leaves a few more just before it, since the next question is usually about an earlier
 * one nearby. When memory runs short, those go first, and then the lasting ones are thinned. */
#pragma once

#include "replay/replayer/run.h"

/* At the present step. */
void save_checkpoint(bool is_lasting);
/* Whether the first replay should save one. */
bool is_checkpoint_due(void);

/* False if the client stopped it on the way. */
bool seek(uint64_t step);

/* The step of the latest that is not after `step`; and that of the first that is, or UINT64_MAX. */
uint64_t checkpoint_until(uint64_t step);
uint64_t checkpoint_after(uint64_t step);

/* A rank and the launcher that started it. All calls are local. */
#ifndef LK_COMM_LAUNCH_H
#define LK_COMM_LAUNCH_H

#include <stdbool.h>

#include "lockstep/comm.h"

/* How many ranks the launcher that started this process says there are; 0 without a launcher.
 * 1 also stands for a launcher that does not say. */
int lk_launched_ranks(void);

/* Whether the library was built with Open MPI, whose mpiexec has its own options. */
bool lk_built_with_open_mpi(void);

/* For a rank whose launcher prints the job's failure, so that no rank need wait for another to
 * speak. Once `job_is_ending` says so, a stalled wait fails at once and says what it waited for. */
void lk_comm_give_up_when(lk_comm *comm, bool (*job_is_ending)(void));

/* Whether another rank has called lk_comm_abort. A failure here is then only a consequence. */
bool lk_comm_aborted_elsewhere(lk_comm *comm);

#endif

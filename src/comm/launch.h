/* What can be known about the job before MPI starts. All calls are local. */
#ifndef LK_COMM_LAUNCH_H
#define LK_COMM_LAUNCH_H

#include <stdbool.h>

/* How many ranks the launcher that started this process says there are; 0 without a launcher.
 * 1 also stands for a launcher that does not say. */
int lk_launched_ranks(void);

/* Whether the library was built with Open MPI, whose mpiexec has its own options. */
bool lk_built_with_open_mpi(void);

#endif

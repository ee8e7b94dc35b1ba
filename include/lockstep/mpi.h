/* For programs that use MPI themselves. No other Lockstep header includes mpi.h. */
#ifndef LOCKSTEP_MPI_H
#define LOCKSTEP_MPI_H

/* MPI's old C++ bindings need a library of their own. To have them, include mpi.h first. */
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include "lockstep/comm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over `communicator`, which is duplicated, so the caller's own messages never meet
 * the library's. MPI stays the caller's to initialize and finalize. */
lk_status lk_comm_from_mpi(MPI_Comm communicator, lk_comm **comm);

#ifdef __cplusplus
}
#endif
#endif

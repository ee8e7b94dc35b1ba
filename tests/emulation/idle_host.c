/* A GPU goes on with its exchanges while the host waits for a message, and another rank may need
 * them before it sends that message. MPI's profiling interface lets the emulation see such a wait.
 */
#include <mpi.h>

#include "streams.h"

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status) {
    int error = PMPI_Test(request, flag, status);
    if (!*flag) emulated_host_is_idle();
    return error;
}

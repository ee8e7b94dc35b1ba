target_sources(lockstep PRIVATE collectives.c comm.c mpi_transport.c queue.c watchdog.c)

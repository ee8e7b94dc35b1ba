target_sources(lockstep PRIVATE attach.c collectives.c comm.c mpi_transport.c queue.c watchdog.c)

/* Runs a group once its stream has reached it. Its inputs are read at the start and its outputs are
 * written at the end. All messages have one tag, so they match by their order alone. */
#include <stdlib.h>
#include <string.h>

#include "emulated_nccl.h"

static size_t parcel_bytes(const nccl_call *call) {
    return sizeof call->envelope + call->bytes;
}

/* Those that come in, by rank, and then those that go out. */
static char *parcel_of(const nccl_call *call, int index) {
    return call->parcels + (size_t)index * parcel_bytes(call);
}

static bool sends_to(const nccl_call *call, int rank) {
    size_t kind = call->envelope.kind;
    return call->from && (kind == REDUCE_SCATTER || kind == ALL_REDUCE || rank == call->peer);
}

static bool receives_from(const nccl_call *call, int rank) {
    return call->to && (call->envelope.kind != SEND_OR_RECEIVE || rank == call->peer);
}

static void start(ncclComm_t comm, nccl_call *call) {
    int world = comm->world;
    call->parcels = nccl_new(2 * (size_t)world, parcel_bytes(call));
    call->requests = nccl_new(2 * (size_t)world, sizeof(MPI_Request));
    for (int rank = 0; rank < world; rank++) {
        call->requests[rank] = call->requests[world + rank] = MPI_REQUEST_NULL;
        if (receives_from(call, rank))
            MPI_Irecv(parcel_of(call, rank), (int)parcel_bytes(call), MPI_BYTE, rank, 0, comm->mpi,
                      &call->requests[rank]);
        if (!sends_to(call, rank)) continue;
        char *parcel = parcel_of(call, world + rank);
        size_t offset = call->envelope.kind == REDUCE_SCATTER ? (size_t)rank * call->bytes : 0;
        memcpy(parcel, &call->envelope, sizeof call->envelope);
        memcpy(parcel + sizeof call->envelope,
               emulated_reach(call->from + offset, call->bytes, "NCCL"), call->bytes);
        MPI_Issend(parcel, (int)parcel_bytes(call), MPI_BYTE, rank, 0, comm->mpi,
                   &call->requests[world + rank]);
    }
}

static bool is_through(ncclComm_t comm, nccl_call *call) {
    for (int index = 0; index < 2 * comm->world; index++) {
        int done = 0;
        int too_long = PMPI_Test(&call->requests[index], &done, MPI_STATUS_IGNORE);
        bool received = done && index < comm->world && receives_from(call, index);
        if (too_long || (received && memcmp(parcel_of(call, index), &call->envelope,
                                            sizeof call->envelope) != 0))
            nccl_fail(comm, ncclInvalidUsage,
                      "the calls of ranks %d and %d differ in their order or size", comm->rank,
                      index % comm->world);
        if (!done || comm->error) return false;
    }
    return true;
}

static const void *payload_of(const nccl_call *call, int rank) {
    return parcel_of(call, rank) + sizeof call->envelope;
}

/* NCCL promises no order of addition, so this one is the reverse of the project's. */
static void write_result(ncclComm_t comm, const nccl_call *call) {
    void *to = emulated_reach(call->to, call->bytes, "NCCL");
    bool sums = call->envelope.kind != SEND_OR_RECEIVE;
    memcpy(to, payload_of(call, sums ? comm->world - 1 : call->peer), call->bytes);
    for (int rank = comm->world - 2; sums && rank >= 0; rank--)
        for (size_t i = 0; i < call->envelope.count; i++)
            ((float *)to)[i] += ((const float *)payload_of(call, rank))[i];
}

void nccl_free_group(nccl_group *group) {
    while (group->first) {
        nccl_call *call = group->first;
        group->first = call->next;
        free(call->parcels);
        free(call->requests);
        free(call);
    }
    free(group);
}

bool nccl_run_group(void *context) {
    nccl_group *group = context;
    ncclComm_t comm = group->comm;
    if (comm->gone) return true; /* the group stays, since MPI may still use its parcels */
    bool faulty = comm->faulty_group > 0 && group->number >= comm->faulty_group;
    if (faulty && comm->fault_is_reported) nccl_fail(comm, ncclRemoteError, "an injected error");
    if (faulty || comm->error) return false;

    for (nccl_call *call = group->first; call && !group->started; call = call->next)
        start(comm, call);
    group->started = true;
    bool through = true;
    for (nccl_call *call = group->first; call; call = call->next)
        through &= is_through(comm, call);
    if (!through) return false;
    for (const nccl_call *call = group->first; call; call = call->next)
        if (call->to) write_result(comm, call);
    comm->groups_running--;
    nccl_free_group(group);
    return true;
}

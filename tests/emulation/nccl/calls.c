/* Checks calls and collects them in groups. */
#include "emulated_nccl.h"

static int depth;
static nccl_group *open_group;
static ncclResult_t group_error;

ncclResult_t ncclGroupStart(void) {
    depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    if (depth == 0) return nccl_fail(NULL, ncclInvalidUsage, "ncclGroupEnd: not in a group");
    if (--depth > 0) return ncclSuccess;
    nccl_group *group = open_group;
    ncclResult_t error = group_error;
    open_group = NULL;
    group_error = ncclSuccess;
    if (error && group) nccl_free_group(group);
    if (error || !group) return error;
    group->number = ++group->comm->groups;
    group->comm->launching = group;
    group->comm->phase = LAUNCHING;
    return ncclInProgress;
}

/* The real library sets up its buffers at the first use of each peer and kind of collective. */
static void connect_lazily(ncclComm_t comm, const nccl_call *call) {
    bool *connected = call->envelope.kind == SEND_OR_RECEIVE
                          ? &comm->connected[(call->from ? comm->world : 0) + call->peer]
                          : &comm->connected[2 * (size_t)comm->world + call->envelope.kind];
    emulated_counts()->allocations += !*connected;
    *connected = true;
}

/* Buffers may overlap only in the one way that counts as in place. */
static ncclResult_t check_sum(ncclComm_t comm, const nccl_call *call, const char *name) {
    bool scatters = call->envelope.kind == REDUCE_SCATTER;
    const char *end = call->from + call->bytes * (scatters ? (size_t)comm->world : 1);
    const char *in_place = call->from + call->bytes * (scatters ? (size_t)comm->rank : 0);
    emulated_reach(call->from, (size_t)(end - call->from), name);
    if (call->to && call->to != in_place && call->to < end && call->to + call->bytes > call->from)
        return nccl_fail(comm, ncclInvalidUsage, "%s has buffers that overlap, not in place", name);
    if (call->envelope.type == ncclFloat32) return ncclSuccess;
    return nccl_fail(comm, ncclInvalidUsage, "%s is emulated only for floats", name);
}

static ncclResult_t check_call(ncclComm_t comm, cudaStream_t stream, const nccl_call *call,
                               const char *name) {
    ncclResult_t result = nccl_check_ready(comm, name);
    if (result) return result;
    if (open_group && (open_group->comm != comm || open_group->stream != stream))
        return nccl_fail(comm, ncclInvalidUsage, "%s has another stream than its group", name);
    bool between_two = call->envelope.kind == SEND_OR_RECEIVE;
    if (call->peer < 0 || call->peer >= comm->world || (between_two && call->peer == comm->rank))
        return nccl_fail(comm, ncclInvalidUsage, "%s names rank %d", name, call->peer);
    if (call->to) emulated_reach(call->to, call->bytes, name);
    if (!between_two) return check_sum(comm, call, name);
    if (!call->to) emulated_reach(call->from, call->bytes, name);
    return ncclSuccess;
}

static ncclResult_t add(ncclComm_t comm, cudaStream_t stream, nccl_call call, const char *name) {
    call.bytes = call.envelope.count * (call.envelope.type == ncclFloat32 ? sizeof(float) : 1);
    ncclGroupStart();
    ncclResult_t result = check_call(comm, stream, &call, name);
    if (result) {
        group_error = result;
        ncclGroupEnd();
        return result;
    }
    emulated_nccl_counts()->calls[call.envelope.kind]++;
    connect_lazily(comm, &call);
    if (!open_group) {
        open_group = nccl_new(1, sizeof *open_group);
        *open_group = (nccl_group){.comm = comm, .stream = stream};
    }
    nccl_call *copy = nccl_new(1, sizeof *copy);
    *copy = call;
    *(open_group->first ? &open_group->last->next : &open_group->first) = copy;
    open_group->last = copy;
    return ncclGroupEnd();
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    nccl_call call = {.envelope = {SEND_OR_RECEIVE, count, type, 0}, .from = from, .peer = peer};
    return add(comm, stream, call, __func__);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    nccl_call call = {.envelope = {SEND_OR_RECEIVE, count, type, 0}, .to = to, .peer = peer};
    return add(comm, stream, call, __func__);
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
    (void)op;
    nccl_call call = {.envelope = {REDUCE, count, type, (size_t)root},
                      .from = from,
                      .to = root == comm->rank ? to : NULL,
                      .peer = root};
    return add(comm, stream, call, __func__);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    (void)op;
    nccl_call call = {.envelope = {REDUCE_SCATTER, count, type, 0}, .from = from, .to = to};
    return add(comm, stream, call, __func__);
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    (void)op;
    nccl_call call = {.envelope = {ALL_REDUCE, count, type, 0}, .from = from, .to = to};
    return add(comm, stream, call, __func__);
}

/* What a transport does for comm: non-blocking messages between two ranks, matched in the order
 * in which they were started. A single rank sends nothing and has no transport. */
#ifndef LK_COMM_TRANSPORT_H
#define LK_COMM_TRANSPORT_H

#include <stdbool.h>

#include "lockstep/comm.h"

typedef struct lk_message {
    int peer;
    bool outgoing;
    void *data;
    int64_t bytes;
    int tag; /* the same at both ends, and below 32000 */
} lk_message;

/* Empty messages beside the ordered ones, used only in a long wait or before an abort. */
typedef enum lk_signal {
    LK_NO_SIGNAL,
    LK_ARE_YOU_THERE,
    LK_WORKING,
    LK_WAITING,
    LK_ABORTING
} lk_signal;

typedef struct lk_transport lk_transport;
struct lk_transport {
    int rank, world;
    /* Makes slots [0, count) usable. Called only while no message is in flight. */
    lk_status (*reserve)(lk_transport *, int64_t count);
    lk_status (*start)(lk_transport *, int64_t slot, const lk_message *);
    /* Also moves all other messages along. */
    lk_status (*test)(lk_transport *, int64_t slot, bool *done);
    void (*send_signal)(lk_transport *, int peer, lk_signal);
    lk_signal (*next_signal)(lk_transport *, int *peer);
    void (*abort)(lk_transport *, int exit_status);
    /* After a failure the other ranks may never come, so nothing collective is attempted. */
    void (*destroy)(lk_transport *, bool failed);
};

/* Takes over the transport, also on failure. NULL makes a single rank. */
lk_status lk_comm_create(lk_transport *transport, lk_comm **comm);

#endif

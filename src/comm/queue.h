/* The queue behind every collective; private to src/comm.
 *
 * Ranks start the collectives that they share in the same order, and each sees them complete in
 * that order. A rank waits only for what it has started, so the earliest unfinished collective can
 * always be completed: there is no deadlock. */
#ifndef LK_COMM_QUEUE_H
#define LK_COMM_QUEUE_H

#include "comm/collectives.h"
#include "comm/transport.h"
#include "comm/watchdog.h"

enum { LK_QUEUE_LENGTH = 1024 };

typedef struct lk_queued {
    lk_ledger_entry entry;
    int64_t messages_begin, messages_end;
} lk_queued;

struct lk_comm {
    lk_transport *transport;
    lk_device *device; /* NULL unless one is attached */
    int rank, world;
    int64_t message_limit, step;
    lk_status failure;
    lk_watchdog watchdog;
    bool *failed_ranks; /* [world], for lk_coll_agree */

    lk_queued queue[LK_QUEUE_LENGTH]; /* ticket t is at (t - 1) % LK_QUEUE_LENGTH */
    lk_ticket started, finished;
    int *sequences;         /* [world][2]: messages from and to each rank so far, for the tags */
    lk_ticket released;     /* the sends of later collectives are still held back */
    int64_t released_bytes; /* of those released and not finished */
    lk_message *messages;   /* [slots]; message m is in slot m % slots */
    int64_t slots, messages_started, messages_finished;

    lk_traffic traffic[LK_PURPOSE_COUNT];
    double last_end; /* of a collective, so that time in flight is counted once */
    void (*record)(void *context, const lk_ledger_entry *);
    void *record_context;
};

/* A collective is one open, its transfers, and one close. Opening waits for room in the queue. */
void lk_queue_open(lk_comm *comm, lk_label label, int64_t most_transfers, int64_t most_bytes);
void lk_queue_transfer(lk_comm *comm, lk_message transfer);
lk_ticket lk_queue_close(lk_comm *comm);

#endif

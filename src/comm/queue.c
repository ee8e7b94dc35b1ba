#include "comm/queue.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/integers.h"

static lk_queued *queued(lk_comm *comm, lk_ticket ticket) {
    return &comm->queue[(ticket - 1) % LK_QUEUE_LENGTH];
}

static void start_messages(lk_comm *comm, const lk_queued *collective, bool outgoing) {
    for (int64_t m = collective->messages_begin; m < collective->messages_end; m++) {
        const lk_message *message = &comm->messages[m % comm->slots];
        if (message->outgoing != outgoing || lk_comm_failed(comm)) continue;
        lk_status status = comm->transport->start(comm->transport, m % comm->slots, message);
        if (status.code) comm->failure = status;
    }
}

/* MPI sends a long message only once the receiver has answered, and that answer queues behind all
 * that the receiver is sending. With every bucket under way at once, the first would arrive with
 * the last. So only a few collectives send at a time, which is enough to keep a link busy. */
static void release_sends(lk_comm *comm) {
    enum { LEAST_COLLECTIVES = 2, LEAST_BYTES = 1 << 20 };
    while (comm->released < comm->started && (comm->released - comm->finished < LEAST_COLLECTIVES ||
                                              comm->released_bytes < LEAST_BYTES)) {
        const lk_queued *next = queued(comm, ++comm->released);
        comm->released_bytes += next->entry.bytes_sent;
        start_messages(comm, next, true);
    }
}

static void finish_oldest(lk_comm *comm) {
    lk_ledger_entry *entry = &queued(comm, ++comm->finished)->entry;
    comm->released_bytes -= entry->bytes_sent;
    release_sends(comm);
    entry->end = lk_clock_seconds();
    double since = entry->start > comm->last_end ? entry->start : comm->last_end;
    double hidden = entry->end - since - entry->waited;
    comm->last_end = entry->end;
    comm->traffic[entry->purpose].hidden_seconds += hidden > 0 ? hidden : 0;
    comm->traffic[entry->purpose].exposed_seconds += entry->waited;
    if (comm->record) comm->record(comm->record_context, entry);
}

/* Whether all of the collective's messages are through. It must be the oldest. */
static bool test_messages(lk_comm *comm, const lk_queued *oldest) {
    while (comm->messages_finished < oldest->messages_end) {
        bool done = false;
        lk_status status =
            comm->transport->test(comm->transport, comm->messages_finished % comm->slots, &done);
        if (status.code) comm->failure = status;
        if (status.code || !done) return false;
        comm->messages_finished++;
    }
    return true;
}

void lk_comm_poll(lk_comm *comm) {
    while (!lk_comm_failed(comm) && comm->finished < comm->started) {
        lk_queued *oldest = queued(comm, comm->finished + 1);
        if (!test_messages(comm, oldest)) break;
        finish_oldest(comm);
    }
    if (comm->transport && !lk_comm_failed(comm))
        lk_watchdog_answer(&comm->watchdog, comm->transport, LK_WORKING);
}

/* A short wait spins for latency; a long one must not take a core from a rank that computes. */
static void pause_after(double idle_seconds) {
    if (idle_seconds < 2e-3)
        sched_yield();
    else
        lk_sleep(idle_seconds < 0.2 ? 5e-5 : 1e-3);
}

static void wait_for_oldest(lk_comm *comm) {
    lk_queued *oldest = queued(comm, comm->finished + 1);
    double began = lk_clock_seconds();
    double progressed = began;
    int64_t seen = comm->messages_finished;
    lk_watchdog_reset(&comm->watchdog, began);
    while (!test_messages(comm, oldest) && !lk_comm_failed(comm)) {
        double now = lk_clock_seconds();
        if (seen != comm->messages_finished) {
            seen = comm->messages_finished;
            progressed = now;
            lk_watchdog_reset(&comm->watchdog, now);
        }
        if (lk_watchdog_expired(&comm->watchdog, comm->transport, now))
            comm->failure = lk_watchdog_verdict(&comm->watchdog, comm->transport, &oldest->entry,
                                                comm->messages[seen % comm->slots].peer);
        pause_after(now - progressed);
    }
    if (lk_comm_failed(comm)) return;
    oldest->entry.waited += lk_clock_seconds() - began;
    finish_oldest(comm);
}

bool lk_comm_done(const lk_comm *comm, lk_ticket ticket) {
    return ticket <= comm->finished;
}

void lk_comm_wait(lk_comm *comm, lk_ticket ticket) {
    while (!lk_comm_failed(comm) && !lk_comm_done(comm, ticket))
        wait_for_oldest(comm);
}

void lk_comm_wait_all(lk_comm *comm) {
    lk_comm_wait(comm, comm->started);
}

lk_ticket lk_comm_oldest(const lk_comm *comm) {
    return comm->finished < comm->started ? comm->finished + 1 : 0;
}

static int64_t most_messages(const lk_comm *comm, int64_t transfers, int64_t bytes) {
    return transfers + bytes / comm->message_limit;
}

void lk_comm_reserve(lk_comm *comm, int64_t most_transfers, int64_t most_bytes) {
    int64_t needed = most_messages(comm, most_transfers, most_bytes);
    if (!comm->transport || needed <= comm->slots) return;
    lk_comm_wait_all(comm);
    if (lk_comm_failed(comm)) return;
    int64_t slots = lk_max(4096, 8 * needed);
    free(comm->messages);
    comm->messages = calloc((size_t)slots, sizeof *comm->messages);
    comm->slots = slots;
    lk_status status =
        comm->messages ? comm->transport->reserve(comm->transport, slots) : lk_out_of_memory();
    /* The other ranks cannot be told, so this is as final as a lost connection. */
    if (status.code) comm->failure = lk_fail(LK_COMM_FAILED, "%s", status.message);
}

void lk_queue_open(lk_comm *comm, lk_label label, int64_t most_transfers, int64_t most_bytes) {
    if (!comm->transport) return;
    lk_comm_reserve(comm, most_transfers, most_bytes);
    int64_t needed = most_messages(comm, most_transfers, most_bytes);
    while (!lk_comm_failed(comm) &&
           (lk_comm_in_flight(comm) == LK_QUEUE_LENGTH ||
            comm->messages_started - comm->messages_finished + needed > comm->slots))
        wait_for_oldest(comm);
    queued(comm, comm->started + 1)->messages_begin = comm->messages_started;
    queued(comm, comm->started + 1)->entry = (lk_ledger_entry){.purpose = label.purpose,
                                                               .first_tensor = label.first_tensor,
                                                               .tensor_count = label.tensor_count,
                                                               .bucket = label.bucket,
                                                               .step = comm->step,
                                                               .start = lk_clock_seconds()};
}

void lk_queue_transfer(lk_comm *comm, lk_message transfer) {
    lk_ledger_entry *entry = &queued(comm, comm->started + 1)->entry;
    *(transfer.outgoing ? &entry->bytes_sent : &entry->bytes_received) += transfer.bytes;
    for (int64_t done = 0; done < transfer.bytes && !lk_comm_failed(comm);) {
        lk_message message = transfer;
        message.data = (char *)transfer.data + done;
        message.bytes = lk_min(transfer.bytes - done, comm->message_limit);
        int64_t slot = comm->messages_started++ % comm->slots;

        /* Ranks that disagree on what comes next stall and are named; they never swap data. */
        int *sequence = &comm->sequences[2 * message.peer + message.outgoing];
        *sequence = (*sequence + 1) % 2000;
        message.tag = *sequence * LK_PURPOSE_COUNT + (int)entry->purpose;
        comm->messages[slot] = message;

        done += message.bytes;
    }
}

lk_ticket lk_queue_close(lk_comm *comm) {
    if (!comm->transport || lk_comm_failed(comm)) return 0;
    lk_queued *newest = queued(comm, ++comm->started);
    newest->messages_end = comm->messages_started;
    comm->traffic[newest->entry.purpose].collectives++;
    comm->traffic[newest->entry.purpose].bytes_sent += newest->entry.bytes_sent;
    /* Sends first. A rank that came late would otherwise answer before it had asked, and the
     * answer to it would queue behind the other's data: the link would run one way at a time. */
    release_sends(comm);
    start_messages(comm, newest, false);
    return comm->started;
}

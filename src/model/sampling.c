#include "model/sampling.h"

#include <math.h>
#include <stdlib.h>

#include "base/elementary.h"

/* A weight below e^-60 of the largest is lost in a sum of doubles, even 2^24 times over. */
static const double negligible_exponent = -60;

static int32_t likeliest_token(const float *logits, int32_t vocabulary) {
    int32_t best = 0;
    for (int32_t token = 0; token < vocabulary; token++) {
        if (isnan(logits[token])) return -1;
        if (logits[token] > logits[best]) best = token;
    }
    return isfinite(logits[best]) ? best : -1;
}

static int compare_heaviest_first(const void *a, const void *b) {
    const lk_candidate *first = a, *second = b;
    if (first->weight != second->weight) return first->weight > second->weight ? -1 : 1;
    return first->token - second->token;
}

/* Moves the nucleus to the front, and returns its size. `total` becomes its weight. */
static int32_t keep_nucleus(lk_candidate *candidates, int32_t count, double top_p, double *total) {
    /* Those under the floor weigh less than 1 - top_p together, so they need no sorting. */
    double floor = (1 - top_p) * *total / count / 2;
    int32_t heavy = 0;
    for (int32_t i = 0; i < count; i++)
        if (candidates[i].weight >= floor) candidates[heavy++] = candidates[i];
    qsort(candidates, (size_t)heavy, sizeof *candidates, compare_heaviest_first);
    double wanted = top_p * *total;
    int32_t kept = 0;
    for (*total = 0; kept < heavy && (kept == 0 || *total < wanted); kept++)
        *total += candidates[kept].weight;
    return kept;
}

int32_t lk_sample_token(const lk_sampling *sampling, const float *logits, int32_t vocabulary,
                        double draw, lk_candidate *scratch) {
    int32_t best = likeliest_token(logits, vocabulary);
    if (best < 0 || sampling->temperature == 0) return best;
    int32_t count = 0;
    double total = 0;
    for (int32_t token = 0; token < vocabulary; token++) {
        double exponent = ((double)logits[token] - logits[best]) / sampling->temperature;
        if (exponent < negligible_exponent) continue;
        scratch[count] = (lk_candidate){lk_exp(exponent), token};
        total += scratch[count++].weight;
    }
    if (sampling->top_p < 1) count = keep_nucleus(scratch, count, sampling->top_p, &total);
    double left = draw * total;
    int32_t chosen = 0;
    while (chosen < count - 1 && left >= scratch[chosen].weight)
        left -= scratch[chosen++].weight;
    return scratch[chosen].token;
}

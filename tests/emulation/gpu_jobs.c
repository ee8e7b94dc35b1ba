#include "gpu_jobs.h"

#include <unistd.h>

int set_up_gpu_jobs(void **state) {
    if (set_up_jobs(state) != 0) return -1;
    /* Four micro-batches leave two of three ranks idle in the last round. */
    const char *steps = formatted("data_path: text.txt\nseq_length: 9\nmicro_batch_size: 1\n"
                                  "global_batch_size: 4\ntrain_iters: %d\nlr_warmup_iters: 1\n"
                                  "eval_iters: 1\n",
                                  STEPS);
    write_text("tuning.yaml", formatted("%slr: 0.001\ntokenizer: bytes\n", steps));
    write_text("tiny.yaml", formatted("%slr: 0.01\nnum_layers: 2\nhidden_size: 12\n"
                                      "num_attention_heads: 1\nffn_hidden_size: 37\n",
                                      steps));
    return symlink(LOCKSTEP_BUILD_DIR "/tests/emulation", "emulated");
}

static void assert_close_metric(const char *run, const char *expected, int step, const char *key,
                                double tolerance) {
    double wanted = metric(expected, step, key);
    assert_near(metric(run, step, key), wanted, tolerance * wanted);
}

void assert_close_run(const char *run, const char *expected, double tolerance) {
    for (int step = 1; step <= STEPS; step++) {
        assert_close_metric(run, expected, step, "loss", tolerance);
        assert_close_metric(run, expected, step, "grad_norm", 5 * tolerance);
    }
    assert_close_metric(run, expected, STEPS, "valid_loss", tolerance);
}

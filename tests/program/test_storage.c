/* Damaged checkpoints, a full disk and a kill in the middle of a save lose nothing. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "runs.h"

enum { TRUNCATED, MISSING, FLIPPED_EARLY, FLIPPED_LATE, DAMAGES };

static void damage(const char *path, int kind) {
    lk_blob file = {0};
    assert_ok(lk_read_file(test_arena(), path, INT32_MAX, &file));
    char *bytes = (char *)file.bytes;
    if (kind == FLIPPED_EARLY) bytes[20] ^= 1;
    if (kind == FLIPPED_LATE) bytes[file.size - 9] ^= 1;
    write_bytes(path, bytes, kind == TRUNCATED ? file.size / 2 : file.size);
    if (kind == MISSING) assert_int_equal(unlink(path), 0);
}

static void a_damaged_file_is_named_and_the_checkpoint_before_is_used(void **state) {
    (void)state;
    static const char *const files[] = {"model.safetensors", "optimizer.safetensors",
                                        "checkpoint.json",   "recipe.yaml",
                                        "progress.json",     "tokenizer.json"};
    enum { CASES = LENGTH(files) * DAMAGES };
    job *started[CASES];
    run(TRAIN "--save unbroken");
    run(TRAIN "--save stopped --save-interval 3 --exit-interval 6");
    for (int i = 0; i < CASES; i++) {
        copy_folder("stopped", formatted("run-%d", i));
        damage(formatted("run-%d/checkpoints/step-6/%s", i, files[i / DAMAGES]), i % DAMAGES);
        started[i] = start(TRAIN "--save run-%d --world-size %d", i, i == 3 ? 2 : 1);
    }
    for (int i = 0; i < CASES; i++) {
        const char *log = succeeds(started[i])->log;
        assert_contains(log,
                        formatted("warning: run-%d/checkpoints/step-6/%s", i, files[i / DAMAGES]));
        assert_contains(log, formatted("resuming from run-%d/checkpoints/step-3", i));
        assert_same_run(formatted("run-%d", i), "unbroken");
    }
}

static void with_no_whole_checkpoint_the_run_does_not_start_over(void **state) {
    (void)state;
    run(TRAIN "--save run --save-interval 3 --exit-interval 6");
    damage("run/checkpoints/step-6/optimizer.safetensors", FLIPPED_LATE);
    damage("run/checkpoints/step-3/checkpoint.json", MISSING);
    uint64_t before = folder_digest("run");
    refused("none is whole", TRAIN "--save run");
    refused("none is whole", TRAIN "--save run --world-size 2");
    assert_int_equal(folder_digest("run"), before);
}

static void a_lost_export_is_written_again(void **state) {
    (void)state;
    run(TRAIN "--save unbroken");
    copy_folder("unbroken", "run");
    damage("run/model/model.safetensors", TRUNCATED);
    run(TRAIN "--save run");
    assert_same_run("run", "unbroken");
}

typedef struct full_disk {
    const char *call, *file, *flags;
} full_disk;

#define ON_RANK_1 "FAULT_RANK=1 --world-size 2 --ckpt-writers all"

static void a_full_disk_is_reported_with_the_path_and_loses_nothing(void **state) {
    (void)state;
    static const full_disk cases[] = {
        {"write", "optimizer.safetensors", ON_RANK_1},
        {"sync", "model.safetensors", ON_RANK_1},
        {"close", "optimizer.safetensors", ON_RANK_1},
        {"write", "model.safetensors", "FAULT_SKIP=3 --world-size 3 --zero-stage 3"},
        {"write", "metrics.jsonl", CHECK_LEAKS "--world-size 2"},
        {"sync", "metrics.jsonl", ""},
        {"write", "events.out", "FAULT_SKIP=2"},
        {"sync", "events.out", ""},
        {"write", "job.json", ""},
        {"write", "checkpoint.json", ""},
        {"sync", "recipe.yaml", ""},
        {"close", "model.safetensors", ""},
        {"write", "model/model.safetensors", ""},
        {"close", "model/config.json", ""}};
    job *started[LENGTH(cases)];
    run(TRAIN "--save unbroken");
    run(TRAIN "--save stopped --exit-interval 3");
    for (int i = 0; i < LENGTH(cases); i++) {
        copy_folder("stopped", formatted("run-%d", i));
        started[i] =
            start(TRAIN "--save run-%d --keep-checkpoints 1 FAULT=full_at_%s FAULT_FILE=%s %s", i,
                  cases[i].call, cases[i].file, cases[i].flags);
    }
    for (int i = 0; i < LENGTH(cases); i++) {
        const char *folder = formatted("run-%d", i);
        assert_contains(fails(started[i], 1, cases[i].file)->log, "No space left");
        bool in_export = strchr(cases[i].file, '/') != NULL;
        assert_string_equal(checkpoints_of(folder), in_export ? "step-8 " : "step-3 ");
        run(TRAIN "--save %s", folder);
        assert_same_run(folder, "unbroken");
    }
}

/* Before each flush, rename and removal in turn, from the resume to the end of the export. */
static void a_kill_at_any_point_of_saving_loses_nothing(void **state) {
    (void)state;
    run(TRAIN "--save unbroken");
    run(TRAIN "--save stopped --exit-interval 7");
    int points = 0;
    for (;; points++) {
        const char *folder = formatted("run-%d", points);
        const char *train = formatted(TRAIN "--save %s --keep-checkpoints 1 --threads 1", folder);
        copy_folder("stopped", folder);
        job *killed = finish(start("%s FAULT=kill_in_save FAULT_SKIP=%d", train, points));
        if (killed->status == 0) break;
        assert_int_equal(killed->status, 128 + SIGKILL);
        const char *log = run("%s", train)->log;
        assert_null(strstr(log, "warning"));
        assert_true(strstr(log, "resuming from") || strstr(log, "already finished"));
        assert_same_run(folder, "unbroken");
        assert_null(strstr(checkpoints_of(folder), ".partial"));
    }
    assert_true(points > 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        program_test(a_damaged_file_is_named_and_the_checkpoint_before_is_used),
        program_test(with_no_whole_checkpoint_the_run_does_not_start_over),
        program_test(a_lost_export_is_written_again),
        program_test(a_full_disk_is_reported_with_the_path_and_loses_nothing),
        program_test(a_kill_at_any_point_of_saving_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

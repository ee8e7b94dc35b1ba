#include "fixtures.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/integers.h"

/* Also gives the path of the first. */
static size_t count_entries(lk_path *first) {
    glob_t found = {0};
    size_t count = glob(".cache/lockstep/*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    if (count > 0 && first) *first = lk_path_format("%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static void set_time(const char *path, time_t seconds) {
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{seconds, 0}, {seconds, 0}}, 0),
                     0);
}

static void text_is_tokenized_once_wherever_it_lies(void **state) {
    fixture *test = *state;
    write_text("a.txt", "some words");
    write_text("moved.txt", "some words");
    assert_string_equal(text_of(test, "a.txt"), "some words");
    assert_true(test->tokenizing_reports > 0);
    test->config.sequence_length = 4;
    assert_ok(open_data(test, "moved.txt"));
    assert_int_equal(test->tokenizing_reports, 0);
    assert_int_equal(count_entries(NULL), 1);
    test->config.vocabulary = 119;
    assert_fails(open_data(test, "a.txt"), LK_BAD_INPUT, "a.txt: token 119 at position 5");
}

static void whatever_changes_the_tokens_misses_the_cache(void **state) {
    fixture *test = *state;
    for (int i = 0; i < 2; i++) {
        write_text("one/a.txt", i ? "ab é\r\n" : "ba é\r\n");
        set_time("one/a.txt", 1000);
        assert_string_equal(text_of(test, "one/a.txt"), i ? "ab é\n" : "ba é\n");
    }
    assert_string_equal(text_of(test, "one"), "ab é\n<|endoftext|>");
    test->config.keep_line_endings = true;
    assert_string_equal(text_of(test, "one/a.txt"), "ab é\r\n");
    test->config.encoding = "latin1";
    assert_string_equal(text_of(test, "one/a.txt"), "ab Ã©\r\n");
    write_tokenizer("merging.json", (tokenizer_parts){0});
    use_tokenizer(test, "merging.json");
    assert_ok(open_data(test, "one/a.txt"));
    assert_int_equal(lk_dataset_tokens(test->dataset), 8);
}

static void damage_to_any_byte_of_an_entry_is_repaired(void **state) {
    fixture *test = *state;
    write_json("a.jsonl", "{`prompt`:`ab`,`completion`:`cd`}");
    test->config.sequence_length = 8;
    uint64_t fingerprint = fingerprint_of(test, "a.jsonl");
    lk_path entry;
    lk_arena arena = {0};
    lk_blob intact;
    assert_int_equal(count_entries(&entry), 1);
    assert_ok(lk_read_file(&arena, entry.text, 1000, &intact));
    for (int64_t i = 0; i < 2 * intact.size; i++) {
        char *damaged = lk_arena_copy(&arena, intact.bytes, intact.size, 1);
        if (i % 2) damaged[i / 2] ^= 1;
        write_bytes(entry.text, damaged, i % 2 ? intact.size : i / 2);
        assert_int_equal(fingerprint_of(test, "a.jsonl"), fingerprint);
        assert_contains(test->notes, "damaged");
    }
    assert_ok(open_data(test, "a.jsonl"));
    assert_int_equal(test->tokenizing_reports, 0);
    lk_arena_free(&arena);
}

static void training_works_without_a_cache(void **state) {
    fixture *test = *state;
    write_text("a.txt", "some words");
    write_text(".cache", "a file in the folder's place");
    assert_string_equal(text_of(test, "a.txt"), "some words");
    assert_contains(test->notes, "not cached");
}

static void a_failure_leaves_nothing_behind(void **state) {
    fixture *test = *state;
    write_text("a.txt", "some \xff words");
    assert_fails(open_data(test, "a.txt"), LK_BAD_INPUT, "offset 5");
    write_text("a.txt", "some words");
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){60, limit.rlim_max});
    lk_status status = open_data(test, "a.txt");
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_fails(status, LK_IO_FAILED, "cannot write");
    assert_int_equal(count_entries(NULL), 0);
}

static void edit_while_tokenizing(void *context, const char *task, long long done,
                                  long long total) {
    (void)done, (void)total;
    if (!strcmp(task, "tokenizing")) write_text(context, "other words");
}

static void a_file_that_changes_meanwhile_is_not_cached(void **state) {
    fixture *test = *state;
    write_text("a.txt", "first words");
    set_time("a.txt", 1000);
    test->reporter = (lk_reporter){.context = "a.txt", .progress = edit_while_tokenizing};
    assert_fails(open_data(test, "a.txt"), LK_BAD_INPUT, "a.txt changed while it was read");
    assert_int_equal(count_entries(NULL), 0);
}

static void measure_lag(void *context, const char *task, long long done, long long total) {
    (void)total;
    lk_path partial;
    struct stat info;
    int64_t *most = context;
    if (!strcmp(task, "tokenizing") && count_entries(&partial) == 1 &&
        stat(partial.text, &info) == 0)
        *most = lk_max(*most, done - info.st_size / 2);
}

static void tokens_are_written_as_the_text_is_read(void **state) {
    fixture *test = *state;
    const int64_t size = 24 << 20;
    write_bytes("a.txt", memset(lk_buffer_reserve(&test->text, size), 'a', (size_t)size), size);
    int64_t most_waiting = 0;
    test->reporter = (lk_reporter){.context = &most_waiting, .progress = measure_lag};
    test->config.threads = 1;
    assert_ok(open_data(test, "a.txt"));
    assert_in_range(most_waiting, 1 << 20, 5 << 19); /* a batch is 2 MiB */
}

static void jobs_may_fill_the_cache_at_once(void **state) {
    fixture *test = *state;
    const int64_t size = 2000000;
    write_bytes("a.txt", memset(lk_buffer_reserve(&test->text, size), 'a', (size_t)size), size);
    pid_t jobs[3];
    for (int i = 0; i < 3; i++)
        if ((jobs[i] = fork()) == 0)
            _exit(open_data(test, "a.txt").code || test->notes[0] ||
                  lk_dataset_tokens(test->dataset) != size);
    for (int i = 0; i < 3; i++) {
        int status;
        assert_true(waitpid(jobs[i], &status, 0) == jobs[i] && status == 0);
    }
    assert_int_equal(count_entries(NULL), 1);
    assert_ok(open_data(test, "a.txt"));
    assert_int_equal(test->tokenizing_reports, 0);
}

static void only_old_entries_are_removed(void **state) {
    fixture *test = *state;
    const struct {
        const char *path;
        int days;
        bool kept;
    } files[] = {{".cache/lockstep/a.tokens", 31, false},
                 {".cache/lockstep/b.tokens", 29, true},
                 {".cache/lockstep/c.tokens.partial-abcdef", 2, false},
                 {".cache/lockstep/d.tokens.partial-abcdef", 0, true},
                 {".cache/lockstep/notes.txt", 31, true}};
    for (int i = 0; i < 5; i++) {
        write_text(files[i].path, "x");
        set_time(files[i].path, time(NULL) - files[i].days * 86400L);
    }
    write_text("a.txt", "some words");
    assert_ok(open_data(test, "a.txt"));
    for (int i = 0; i < 5; i++)
        assert_int_equal(lk_is_file(files[i].path), files[i].kept);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(text_is_tokenized_once_wherever_it_lies),
        data_test(whatever_changes_the_tokens_misses_the_cache),
        data_test(damage_to_any_byte_of_an_entry_is_repaired),
        data_test(training_works_without_a_cache),
        data_test(a_failure_leaves_nothing_behind),
        data_test(a_file_that_changes_meanwhile_is_not_cached),
        data_test(tokens_are_written_as_the_text_is_read),
        data_test(jobs_may_fill_the_cache_at_once),
        data_test(only_old_entries_are_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* From the JSON of a run's files to its records; private to records.c. A failure changes nothing,
 * and its message lacks the file's name. */
#ifndef LK_REPORT_RECORD_FILES_H
#define LK_REPORT_RECORD_FILES_H

#include <jansson.h>

#include "report/records.h"

lk_status lk_take_job_record(json_t *object, lk_records *records);
lk_status lk_take_snapshot_record(json_t *object, lk_records *records);

/* snapshot.json and summary.json both have them. */
lk_status lk_take_peaks(json_t *object, lk_records *records);

#endif

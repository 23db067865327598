/* How a launch is followed. It does not say what it reads or writes, so the addresses among its parameters
 * are found (kernels.c), the memory there is copied before and after (sampling.c) and compared (changes.c),
 * and only what that shows beyond doubt is noted (launches.c). */
#ifndef TRACER_LAUNCHES_H
#define TRACER_LAUNCHES_H

#include "shared.h"

enum { MOST_POINTERS = 24 };

/* Eight aligned bytes of a kernel's parameters. */
typedef struct {
    bool is_trusted;  /* an address here is in use. Deep in a struct, it may be left over from earlier */
    bool is_input, is_output; /* by the kernel's known layout */
    bool was_written; /* a launch changed the memory at its address */
    bool was_kept;    /* a launch changed other memory, and not that */
} Word;

typedef struct {
    size_t offset, size;
} Parameter;

/* Indexes of words. */
typedef struct {
    size_t first, count, output;
} Operands;

/* Rows of addresses. All tensors of a row are used alike, so its first Word stands for them. */
typedef struct {
    size_t rows, columns, table_at;
} Lists;

typedef struct {
    uint64_t handle;
    size_t size, parameter_count;
    Parameter *parameters;
    Word *words;
    unsigned measurements, skipped; /* new launches since the last measurement */
    Operands operands;
    Lists lists;
    bool has_known_operands;
    bool is_elementwise; /* it is known to touch the very address of each of its pointers */
    bool adds_offsets;   /* it has written far from a pointer, so it may read far from one too */
    bool is_contiguous, is_reduction, is_concatenation; /* PyTorch's */
    bool is_cub_reduction;
    bool waits_for_host; /* it spins until the host has queued more work, so nothing may wait for it */
    bool has_doubtful_words, outlasts_patience;
} Kernel;

typedef struct {
    size_t word;
    uintptr_t address;
    size_t room;      /* the bytes before the next pointer or the end of the allocation; 0 for a repeat */
    size_t read_size; /* how much it reads, if it reads */
    bool is_pinned, is_repeated, is_input;
} Pointer;

typedef struct {
    uint64_t key; /* equal for launches that do the same */
    size_t count;
    Pointer pointers[MOST_POINTERS]; /* by address */
} Launch;

/* kernels.c */

/* Kernels are valid for as long as this stays the same. */
extern uint64_t kernel_era;

/* NULL if the driver does not give its parameters. It gives up the lock for a while. */
Kernel *kernel_for(Handle function, const char *name);
bool read_launch(Launch *launch, Kernel *kernel, const LaunchConfig *config, void **values, void **extra);

/* frameworks.c */

/* Returns whether it found the kernel's `operands`, in which case no other word is to be trusted. */
bool recognize(Kernel *kernel, const char *name);
void trust_operands(Kernel *kernel);
bool is_known_input(const Kernel *kernel, size_t word, const uint64_t *words, const LaunchConfig *config);
/* Whether a parameter may be the base of an array whose first element is not read. */
bool may_be_table(const char *name, size_t parameter);
/* Trusts the operands if a launch's parameters show that the layout is the expected one. */
void confirm_layout(Kernel *kernel, const uint64_t *words);
bool has_known_reads(const Kernel *kernel);
/* Whether such a kernel goes through `count` different elements from the address in this word on. */
bool reads_elements(const Kernel *kernel, size_t word, const uint64_t *words, size_t count);

/* tensor_lists.c */

void recognize_lists(Kernel *kernel, const char *name);
bool is_in_lists(const Lists *lists, size_t word, const uint64_t *words, const LaunchConfig *config);

/* products.c */

void mark_operands_of_product(Kernel *kernel, const char *name);

/* changes.c */

/* The first bytes at a pointer, then rows that lie ever further apart. */
enum { HEAD_BYTES = 1 << 16, LEVELS = 4, ROWS = 256, ROW_BYTES = 8 };

typedef struct {
    uint8_t head[HEAD_BYTES], rows[LEVELS][ROWS][ROW_BYTES];
} Sample;

size_t row_pitch(int level);
size_t rows_within(size_t room, int level);
/* Memory that was certainly written. It is empty if nothing changed. */
Span changed_span(uintptr_t address, size_t room, const Sample *before, const Sample *after);

/* sampling.c */

/* Waits for the device and samples. If that succeeds, `end_measuring` or `stop_measuring` must follow. */
bool begin_measuring(const Launch *launch, Handle context);
/* Gives a span for each pointer, unless the device stalled or another thread's work got in between. */
bool end_measuring(const Launch *launch, Handle context, Span *changes, bool *has_stalled);
void stop_measuring(void);

#endif
